#nullable enable
using System;
using System.Security.Cryptography;

namespace Relayd.Protocol
{
    /// <summary>HMAC-SHA256 under one key, and with it suite 1. Once made, it allocates nothing.</summary>
    internal sealed class Hmac : ISealer
    {
        readonly uint[] inner, outer;

        public Hmac(ReadOnlySpan<byte> key)
        {
            if (key.Length > Sha256.BlockSize)
                key = Sha256.Hash(key);
            inner = Keyed(key, 0x36);
            outer = Keyed(key, 0x5c);
        }

        public byte[] Of(ReadOnlySpan<byte> data)
        {
            var tag = new byte[Sha256.Size];
            Sign(data, tag);
            return tag;
        }

        public void Seal(Span<byte> datagram) => Sign(Wire.Untagged(datagram), Wire.TagOf(datagram));

        public bool Open(Span<byte> datagram)
        {
            if (datagram.Length < Wire.TagBytes)
                return false;
            Span<byte> expected = stackalloc byte[Wire.TagBytes];
            Sign(Wire.Untagged(datagram), expected);
            return CryptographicOperations.FixedTimeEquals(expected, Wire.TagOf(datagram));
        }

        // Writes as much of the MAC as the tag holds.
        void Sign(ReadOnlySpan<byte> data, Span<byte> tag)
        {
            Span<byte> hash = stackalloc byte[Sha256.Size];
            Sha256.Finish(inner, Sha256.BlockSize, data, hash);
            Sha256.Finish(outer, Sha256.BlockSize, hash, hash);
            hash.Slice(0, tag.Length).CopyTo(tag);
        }

        static uint[] Keyed(ReadOnlySpan<byte> key, byte pad)
        {
            var block = new byte[Sha256.BlockSize];
            key.CopyTo(block);
            for (int at = 0; at < block.Length; at++)
                block[at] ^= pad;
            return Sha256.Begin(block);
        }
    }
}
