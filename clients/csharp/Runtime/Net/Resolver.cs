#nullable enable
using System;
using System.Collections.Generic;
using System.Linq;
using System.Net;
using System.Net.Sockets;
using System.Threading.Tasks;
using Relayd.Core;
using Relayd.Protocol;

namespace Relayd.Net
{
    /// <summary>
    /// Keeps one HOST:PORT resolved, for as long as it is asked. It looks up in the background, since that
    /// may take seconds and a game's loop cannot wait.
    /// </summary>
    internal sealed class Resolver
    {
        const long FreshUs = Us.Second;

        readonly Address address;
        readonly Func<string, IPAddress[]> dns;
        readonly IPAddress? literal;
        Address[] paths = Array.Empty<Address>();
        Task<IPAddress[]>? lookup;
        long staleAt;

        public Resolver(Address address, Func<string, IPAddress[]> dns)
        {
            (this.address, this.dns) = (address, dns);
            if (IPAddress.TryParse(address.Host, out literal))
                paths = PathsTo(new[] { literal });
        }

        public string Trouble { get; private set; } = "";

        /// <summary>A literal is its own path at once, and is looked up too, for NAT64's sake.</summary>
        public Address[] Paths(long now)
        {
            if (lookup?.IsCompleted == true)
            {
                if (lookup.Exception == null)
                    paths = PathsTo(lookup.Result);
                else
                    Trouble = lookup.Exception.GetBaseException().Message;
                (lookup, staleAt) = (null, now + FreshUs);
            }
            // On a thread of its own, since a game may keep the pool busy.
            if (now >= staleAt)
                lookup ??= Task.Factory.StartNew(
                    LookUp, default, TaskCreationOptions.LongRunning, TaskScheduler.Default);
            return paths;
        }

        IPAddress[] LookUp()
        {
            if (literal == null)
                return dns(address.Host);
            if (literal.AddressFamily != AddressFamily.InterNetwork || IPAddress.IsLoopback(literal))
                return new[] { literal };
            // Dns hands a literal back unasked, so the network's prefix is found as in RFC 7050.
            IPAddress[] samples = dns("ipv4only.arpa");
            return samples.SelectMany(sample => Embed(literal, sample)).Prepend(literal).ToArray();
        }

        // Puts the address where the sample holds 192.0.0.170. RFC 6052 has six places, which skip byte 8.
        static IEnumerable<IPAddress> Embed(IPAddress ipv4, IPAddress sample)
        {
            byte[] bytes = sample.GetAddressBytes(), wellKnown = { 192, 0, 0, 170 };
            if (sample.AddressFamily != AddressFamily.InterNetworkV6 || sample.IsIPv4MappedToIPv6)
                yield break;
            foreach (int start in new[] { 12, 8, 7, 6, 5, 4 })
            {
                int[] places = Enumerable.Range(start, 5).Where(at => at != 8).Take(4).ToArray();
                if (!places.Select(at => bytes[at]).SequenceEqual(wellKnown))
                    continue;
                for (int index = 0; index < places.Length; index++)
                    bytes[places[index]] = ipv4.GetAddressBytes()[index];
                yield return new IPAddress(bytes);
                yield break;
            }
        }

        Address[] PathsTo(IPAddress[] found) =>
            found.Distinct().Select(ip => new Address(ip.ToString(), address.Port)).ToArray();
    }
}
