#nullable enable
using System;
using System.Security.Cryptography;
using static System.Buffers.Binary.BinaryPrimitives;

namespace Relayd.Protocol
{
    /// <summary>
    /// Suite 2: RFC 8439's ChaCha20-Poly1305, which Unity and Mono lack. Once made, it allocates nothing.
    /// </summary>
    internal sealed class ChaChaPoly : ISealer
    {
        const int BlockBytes = 64, Words = 16, KeyAt = 4, CounterAt = 12, NonceAt = 13;

        readonly uint[] state = new uint[Words], mixed = new uint[Words];
        readonly byte[] block = new byte[BlockBytes];

        public ChaChaPoly(ReadOnlySpan<byte> key)
        {
            Load(Wire.Utf8.GetBytes("expand 32-byte k"), 0);
            Load(key, KeyAt);
        }

        // A datagram's first 12 bytes stay clear, and are its nonce.
        public void Seal(Span<byte> datagram) => Encrypt(
            datagram.Slice(0, Wire.ClearBytes), default, TextOf(datagram), Wire.TagOf(datagram));

        public bool Open(Span<byte> datagram) => datagram.Length >= Wire.ClearBytes + Wire.TagBytes
            && Decrypt(datagram.Slice(0, Wire.ClearBytes), default, TextOf(datagram), Wire.TagOf(datagram));

        public void Encrypt(
            ReadOnlySpan<byte> nonce, ReadOnlySpan<byte> associated, Span<byte> text, Span<byte> tag)
        {
            Load(nonce, NonceAt);
            ApplyKeyStream(text);
            Authenticate(associated, text, tag);
        }

        /// <summary>The text changes only if the tag is right.</summary>
        public bool Decrypt(
            ReadOnlySpan<byte> nonce, ReadOnlySpan<byte> associated, Span<byte> text, ReadOnlySpan<byte> tag)
        {
            Span<byte> expected = stackalloc byte[Wire.TagBytes];
            Load(nonce, NonceAt);
            Authenticate(associated, text, expected);
            if (!CryptographicOperations.FixedTimeEquals(expected, tag))
                return false;
            ApplyKeyStream(text);
            return true;
        }

        static Span<byte> TextOf(Span<byte> datagram) => Wire.Untagged(datagram).Slice(Wire.ClearBytes);

        void Load(ReadOnlySpan<byte> bytes, int first)
        {
            for (int at = 0; at < bytes.Length; at += 4)
                state[first + at / 4] = ReadUInt32LittleEndian(bytes.Slice(at));
        }

        // Block 0 is the authenticator's key, and the text takes the blocks after it.
        void Authenticate(ReadOnlySpan<byte> associated, ReadOnlySpan<byte> text, Span<byte> tag)
        {
            MakeBlock(0);
            var mac = new Poly1305(block);
            mac.Add(associated);
            mac.Add(text);
            mac.AddBlock((ulong)associated.Length, (ulong)text.Length);
            mac.Finish(tag);
        }

        void ApplyKeyStream(Span<byte> text)
        {
            for (int at = 0; at < text.Length; at++)
            {
                if (at % BlockBytes == 0)
                    MakeBlock((uint)(1 + at / BlockBytes));
                text[at] ^= block[at % BlockBytes];
            }
        }

        void MakeBlock(uint counter)
        {
            state[CounterAt] = counter;
            state.CopyTo(mixed, 0);
            for (int round = 0; round < 20; round++)
            {
                // Columns and diagonals take turns.
                int slant = round % 2;
                for (int at = 0; at < 4; at++)
                    QuarterRound(
                        ref mixed[at], ref mixed[4 + (at + slant) % 4],
                        ref mixed[8 + (at + 2 * slant) % 4], ref mixed[12 + (at + 3 * slant) % 4]);
            }
            for (int at = 0; at < Words; at++)
                WriteUInt32LittleEndian(block.AsSpan(4 * at), mixed[at] + state[at]);
        }

        static void QuarterRound(ref uint a, ref uint b, ref uint c, ref uint d)
        {
            d = RotateLeft(d ^ (a += b), 16);
            b = RotateLeft(b ^ (c += d), 12);
            d = RotateLeft(d ^ (a += b), 8);
            b = RotateLeft(b ^ (c += d), 7);
        }

        static uint RotateLeft(uint word, int bits) => word << bits | word >> 32 - bits;
    }
}
