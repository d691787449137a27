#nullable enable
using System;
using System.Globalization;
using System.Linq;

namespace Relayd.Protocol
{
    /// <summary>HOST:PORT, or [HOST]:PORT for IPv6.</summary>
    internal sealed class Address
    {
        const int HostChars = 253;

        public readonly string Host;
        public readonly ushort Port;

        public Address(string host, ushort port) => (Host, Port) = (host, port);

        public static Address Parse(string address) =>
            TryParse(address?.Trim() ?? throw new ArgumentNullException(nameof(address)))
            ?? throw new ArgumentException(
                $"'{address}' is not HOST:PORT, as in 127.0.0.1:7777 or [::1]:7777.", nameof(address));

        public static Address? TryParse(string text)
        {
            int colon = text.LastIndexOf(':');
            string host = text.Substring(0, Math.Max(colon, 0)), digits = text.Substring(colon + 1);
            bool bracketed = host.Length > 1 && host[0] == '[' && host[host.Length - 1] == ']';
            if (bracketed)
                host = host.Substring(1, host.Length - 2);
            string signs = bracketed ? ":.%-_" : ".-_";
            bool valid = host.Length is > 0 and <= HostChars && bracketed == host.Contains(':')
                && host.All(each => (each < 128 && char.IsLetterOrDigit(each)) || signs.Contains(each));
            ushort.TryParse(digits, NumberStyles.None, CultureInfo.InvariantCulture, out ushort port);
            return valid && port > 0 ? new Address(host, port) : null;
        }

        public override bool Equals(object? other) =>
            other is Address its && (its.Host, its.Port) == (Host, Port);

        public override int GetHashCode() => (Host, Port).GetHashCode();
        public override string ToString() => Host.IndexOf(':') >= 0 ? $"[{Host}]:{Port}" : $"{Host}:{Port}";
    }
}
