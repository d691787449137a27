#nullable enable
using System;
using System.Net;
using System.Net.Sockets;
using Relayd.Core;
using Relayd.Protocol;

namespace Relayd.Net
{
    /// <summary>
    /// A socket that replaces itself when it breaks, as after an app was in the background. It is connected,
    /// because receiving with a source address allocates.
    /// </summary>
    internal sealed class UdpRoute : IRoute
    {
        const long FirstBackOffUs = 50 * Us.Ms, LongestBackOffUs = Us.Second;
        const int ReceiveBufferBytes = 1 << 19;

        readonly UdpTransport transport;
        readonly IPEndPoint target;
        Socket? socket;
        long reopenAt, backOffUs = FirstBackOffUs;

        public UdpRoute(UdpTransport transport, Address path) =>
            (this.transport, Path, target) =
                (transport, path, new IPEndPoint(IPAddress.Parse(path.Host), path.Port));

        public Address Path { get; }

        public void Send(Writer datagram)
        {
            if (socket == null && transport.NowUs >= reopenAt)
                Reopen();
            if (socket == null)
                return;
            socket.Send(datagram.Buffer, 0, datagram.Length, SocketFlags.None, out SocketError error);
            Judge(error);
        }

        public bool Receive(byte[] buffer, out int length)
        {
            length = 0;
            if (socket == null)
                return false;
            length = socket.Receive(buffer, 0, buffer.Length, SocketFlags.None, out SocketError error);
            Judge(error);
            if (error == SocketError.Success)
                backOffUs = FirstBackOffUs;
            return error == SocketError.Success;
        }

        public void Dispose()
        {
            socket?.Dispose();
            transport.Forget(this);
        }

        void Reopen()
        {
            try
            {
                socket = new Socket(target.AddressFamily, SocketType.Dgram, ProtocolType.Udp);
                socket.ReceiveBufferSize = ReceiveBufferBytes;
                socket.Connect(target);
                socket.Blocking = false;
            }
            catch (SocketException error)
            {
                Break(error.Message);
            }
        }

        void Judge(SocketError error)
        {
            switch (error)
            {
                case SocketError.Success or SocketError.WouldBlock or SocketError.Interrupted:
                case SocketError.NoBufferSpaceAvailable or SocketError.MessageSize:
                    break;
                // An ICMP error, as while the relay restarts.
                case SocketError.ConnectionRefused or SocketError.ConnectionReset:
                    transport.Trouble = "nothing listens on that port";
                    break;
                default:
                    Break(new SocketException((int)error).Message);
                    break;
            }
        }

        void Break(string trouble)
        {
            socket?.Dispose();
            (socket, transport.Trouble, reopenAt) = (null, trouble, transport.NowUs + backOffUs);
            backOffUs = Math.Min(2 * backOffUs, LongestBackOffUs);
        }
    }
}
