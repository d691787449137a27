#nullable enable
using System;
using Relayd.Protocol;

namespace Relayd.Core
{
    /// <summary>All that the core asks of its caller. Datagrams and the time are handed to it.</summary>
    internal interface INetwork
    {
        /// <summary>What last went wrong on the network, for an error's message. It may be empty.</summary>
        string Trouble { get; }

        /// <summary>From a cryptographic generator.</summary>
        byte[] Random(int count);

        /// <summary>
        /// A new route to each IP address of the name. Null while it is looked up: ask again.
        /// </summary>
        IRoute[]? Open(Address address);
    }

    /// <summary>A way to one IP address and port. What cannot be sent is lost.</summary>
    internal interface IRoute : IDisposable
    {
        Address Address { get; }

        void Send(Writer datagram);
    }

    /// <summary>The core counts time in microseconds of a monotonic clock.</summary>
    internal static class Us
    {
        public const long Ms = 1000, Second = 1000 * Ms;
    }
}
