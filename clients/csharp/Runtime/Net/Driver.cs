#nullable enable
using System.Collections.Generic;
using System.Threading;
using Relayd.Core;
using Relayd.Protocol;

namespace Relayd.Net
{
    /// <summary>Runs a session on a transport. Whoever touches the session locks it first.</summary>
    internal sealed class Driver
    {
        // One more than a datagram may have, so that an oversized one shows.
        const int BufferBytes = Wire.DatagramBytes + 1;

        // A flood must not keep a game from drawing.
        const int MostDatagramsPerRun = 1024;

        const long TakeOverUs = 80 * Us.Ms;
        const int WatchMs = 10;

        public readonly Session Session;
        readonly ITransport transport;
        readonly byte[] buffer = new byte[BufferBytes];
        long polledAt;

        public Driver(ITransport transport, Address address, ClientOptions options)
        {
            this.transport = transport;
            Session = new Session(transport, address, options, transport.NowUs);
            Pump();
            if (options.KeepAlive)
                new Thread(KeepAlive) { Name = "relayd keep-alive", IsBackground = true }.Start();
        }

        /// <summary>Does the work that is due, for the game. Returns the time.</summary>
        public long Pump() => polledAt = Run();

        /// <summary>Gives the seat up, and returns when the session has stopped.</summary>
        public void Leave()
        {
            for (; ; transport.Wait())
                lock (Session)
                {
                    Session.Leave();
                    Pump();
                    if (Session.Stopped)
                        return;
                }
        }

        public static IReadOnlyList<RoomListing> ListRooms(ITransport transport, Address address, int limit)
        {
            var buffer = new byte[BufferBytes];
            using var listing = new Listing(transport, address, limit, transport.NowUs);
            while (!listing.Complete)
            {
                listing.Step(transport.NowUs);
                if (listing.Failure != null)
                    throw listing.Failure;
                if (transport.Receive(buffer, out int length) is IRoute route)
                    listing.Receive(route, buffer, length, transport.NowUs);
                else
                    transport.Wait();
            }
            return listing.Rooms;
        }

        long Run()
        {
            long now = transport.NowUs;
            Session.Wake(now);
            for (int count = 0; count < MostDatagramsPerRun; count++)
            {
                if (transport.Receive(buffer, out int length) is not IRoute route)
                    break;
                Session.Receive(route, buffer, length, now);
            }
            // Reading a backlog takes time, and an UP must tell when it really left.
            Session.Step(transport.NowUs);
            return now;
        }

        void KeepAlive()
        {
            for (; ; Thread.Sleep(WatchMs))
                lock (Session)
                {
                    if (Session.Stopped)
                        return;
                    if (transport.NowUs - polledAt > TakeOverUs)
                        Run();
                }
        }
    }
}
