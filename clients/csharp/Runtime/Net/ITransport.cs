#nullable enable
using Relayd.Core;

namespace Relayd.Net
{
    /// <summary>The network and the clock. Tests put simulated ones here.</summary>
    internal interface ITransport : INetwork
    {
        long NowUs { get; }

        /// <summary>The next datagram of any open route, or null if none waits. It never blocks.</summary>
        IRoute? Receive(byte[] buffer, out int length);

        /// <summary>Lets a moment pass, in a call that blocks.</summary>
        void Wait();
    }
}
