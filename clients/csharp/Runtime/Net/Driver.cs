#nullable enable
using System.Threading;
using Relayd.Core;
using Relayd.Protocol;

namespace Relayd.Net
{
    /// <summary>Runs a session on a transport. Whoever touches the session locks it first.</summary>
    internal sealed class Driver
    {
        /// <summary>One more than a datagram may have, so that an oversized one shows.</summary>
        public const int BufferBytes = Wire.DatagramBytes + 1;

        /// <summary>A flood must not keep a game from drawing.</summary>
        public const int MostDatagramsPerRun = 1024;

        const long TakeOverUs = 80 * Us.Ms;
        const int WatchMs = 10;

        public readonly Session Session;
        readonly ITransport transport;
        readonly byte[] buffer = new byte[BufferBytes];

        public Driver(ITransport transport, Addresses addresses, ClientOptions options)
        {
            this.transport = transport;
            Session = new Session(transport, addresses, options, transport.NowUs);
            Pump();
            if (options.KeepAlive)
                new Thread(KeepAlive) { Name = "relayd keep-alive", IsBackground = true }.Start();
        }

        public long NowUs => transport.NowUs;
        public long PumpedAt { get; private set; }

        /// <summary>Does the work that is due, for the game.</summary>
        public void Pump() => PumpedAt = Run(unattended: false);

        /// <summary>Gives the seat up, and returns when the session has stopped.</summary>
        public void Leave()
        {
            for (; ; transport.Wait())
                lock (Session)
                {
                    Session.Leave();
                    Run(unattended: true);
                    if (Session.Stopped)
                        return;
                }
        }

        long Run(bool unattended)
        {
            Session.Replica.Inputs.Unattended = unattended;
            long now = transport.NowUs;
            Session.Wake(now);
            for (int count = 0; count < MostDatagramsPerRun; count++)
            {
                if (transport.Receive(buffer, out int length) is not IRoute route)
                    break;
                Session.Receive(route, buffer, length, now);
            }
            Session.Replica.Read();
            // Reading a backlog takes time, and an UP must tell when it really left.
            Session.HandleTimer(transport.NowUs);
            return now;
        }

        void KeepAlive()
        {
            for (; ; Thread.Sleep(WatchMs))
                lock (Session)
                {
                    if (Session.Stopped)
                        return;
                    if (transport.NowUs - PumpedAt > TakeOverUs)
                        Run(unattended: true);
                }
        }
    }
}
