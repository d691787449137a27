#nullable enable
using System;
using System.Linq;

namespace Relayd.Protocol
{
    /// <summary>The two keys of one handshake, and where its sequence numbers start.</summary>
    internal sealed class Keys
    {
        public readonly Hmac Up, Down;
        public readonly uint UpBase, DownBase;

        public Keys(byte[] secret, byte[] clientNonce, byte[] serverNonce)
        {
            byte[] salt = clientNonce.Concat(serverNonce).ToArray();
            Up = new Hmac(Derive(secret, salt, "relayd 1 up"));
            Down = new Hmac(Derive(secret, salt, "relayd 1 down"));
            UpBase = new Reader(clientNonce).U32();
            DownBase = new Reader(serverNonce).U32();
        }

        public static byte[] ResumeKey(byte[] secret, byte[] instance) =>
            Derive(secret, instance, "relayd 1 resume");

        /// <summary>Whether the datagram ends in the relay's tag.</summary>
        public bool Signed(byte[] datagram, int length)
        {
            int body = length - Wire.TagBytes;
            return body >= 0 && Down.Verifies(datagram.AsSpan(0, body), datagram.AsSpan(body, Wire.TagBytes));
        }

        // HKDF (RFC 5869), for one block of output.
        static byte[] Derive(byte[] secret, byte[] salt, string label) =>
            new Hmac(new Hmac(salt).Of(secret)).Of(Wire.Utf8.GetBytes(label + "\u0001"));
    }
}
