#nullable enable
using System;
using System.Collections.Generic;
using System.Diagnostics;
using System.Linq;
using System.Net;
using System.Security.Cryptography;
using System.Threading;
using System.Threading.Tasks;
using Relayd.Core;
using Relayd.Protocol;

namespace Relayd.Net
{
    /// <summary>The real network and clock.</summary>
    internal sealed class UdpTransport : ITransport
    {
        readonly Stopwatch clock = Stopwatch.StartNew();
        readonly List<UdpRoute> routes = new List<UdpRoute>();
        readonly Dictionary<string, Task<IPAddress[]>> lookups = new Dictionary<string, Task<IPAddress[]>>();

        public long NowUs => clock.Elapsed.Ticks / 10;
        public string Trouble { get; set; } = "";

        public void Wait() => Thread.Sleep(2);

        public byte[] Random(int count)
        {
            var bytes = new byte[count];
            RandomNumberGenerator.Fill(bytes);
            return bytes;
        }

        public IRoute[]? Open(Address address)
        {
            UdpRoute[]? opened = LookUp(address.Host)
                ?.Select(ip => new UdpRoute(this, address, new IPEndPoint(ip, address.Port))).ToArray();
            routes.AddRange(opened ?? Array.Empty<UdpRoute>());
            return opened;
        }

        public IRoute? Receive(byte[] buffer, out int length)
        {
            foreach (UdpRoute route in routes)
                if (route.Receive(buffer, out length))
                    return route;
            length = 0;
            return null;
        }

        public void Forget(UdpRoute route) => routes.Remove(route);

        IEnumerable<IPAddress>? LookUp(string host)
        {
            if (IPAddress.TryParse(host, out IPAddress? literal))
                return new[] { literal };
            if (!lookups.TryGetValue(host, out Task<IPAddress[]>? lookup))
                lookup = lookups[host] = Task.Run(() => Dns.GetHostAddresses(host));
            if (!lookup.IsCompleted)
                return null;
            lookups.Remove(host);
            if (lookup.Exception == null)
                return lookup.Result.Distinct();
            Trouble = lookup.Exception.GetBaseException().Message;
            return Array.Empty<IPAddress>();
        }
    }
}
