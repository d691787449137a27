#nullable enable
using System;
using static System.Buffers.Binary.BinaryPrimitives;

namespace Relayd.Protocol
{
    /// <summary>
    /// RFC 8439's one-time authenticator, over whole blocks. Numbers modulo 2^130 - 5 are five limbs of 26
    /// bits, so that products fit in 64. No branch depends on a secret.
    /// </summary>
    internal ref struct Poly1305
    {
        public const int BlockBytes = 16;
        const int LimbBits = 26;
        const ulong Limb = (1 << LimbBits) - 1;

        readonly ulong r0, r1, r2, r3, r4, padLow, padHigh;
        ulong h0, h1, h2, h3, h4;

        public Poly1305(ReadOnlySpan<byte> key) : this()
        {
            ulong low = ReadUInt64LittleEndian(key) & 0x0ffffffc0fffffff;
            ulong high = ReadUInt64LittleEndian(key.Slice(8)) & 0x0ffffffc0ffffffc;
            (r0, r1, r2, r3, r4) = Limbs(low, high);
            padLow = ReadUInt64LittleEndian(key.Slice(16));
            padHigh = ReadUInt64LittleEndian(key.Slice(24));
        }

        /// <summary>Takes the data, padded with zeros to whole blocks.</summary>
        public void Add(ReadOnlySpan<byte> data)
        {
            for (; data.Length >= BlockBytes; data = data.Slice(BlockBytes))
                AddBlock(ReadUInt64LittleEndian(data), ReadUInt64LittleEndian(data.Slice(8)));
            if (data.IsEmpty)
                return;
            Span<byte> last = stackalloc byte[BlockBytes];
            last.Clear();
            data.CopyTo(last);
            AddBlock(ReadUInt64LittleEndian(last), ReadUInt64LittleEndian(last.Slice(8)));
        }

        public void AddBlock(ulong low, ulong high)
        {
            (ulong a0, ulong a1, ulong a2, ulong a3, ulong a4) = Limbs(low, high);
            (a0, a1, a2, a3, a4) = (a0 + h0, a1 + h1, a2 + h2, a3 + h3, a4 + h4 + (1 << 24));

            // What passes 2^130 comes back five times, since 2^130 is 5 modulo the prime.
            h0 = a0 * r0 + 5 * (a1 * r4 + a2 * r3 + a3 * r2 + a4 * r1);
            h1 = a0 * r1 + a1 * r0 + 5 * (a2 * r4 + a3 * r3 + a4 * r2);
            h2 = a0 * r2 + a1 * r1 + a2 * r0 + 5 * (a3 * r4 + a4 * r3);
            h3 = a0 * r3 + a1 * r2 + a2 * r1 + a3 * r0 + 5 * a4 * r4;
            h4 = a0 * r4 + a1 * r3 + a2 * r2 + a3 * r1 + a4 * r0;
            Reduce();
        }

        public void Finish(Span<byte> tag)
        {
            // The sum is below twice the prime. If adding 5 carries out, that also takes the prime off.
            Poly1305 trial = this;
            Carry(5 * trial.Carry(5));

            ulong low = h0 | h1 << 26 | h2 << 52, high = h2 >> 12 | h3 << 14 | h4 << 40;
            ulong carry = ((low >> 1) + (padLow >> 1) + (low & padLow & 1)) >> 63;
            WriteUInt64LittleEndian(tag, low + padLow);
            WriteUInt64LittleEndian(tag.Slice(8), high + padHigh + carry);
        }

        void Reduce()
        {
            ulong over = Carry(0);
            h0 += 5 * over;
        }

        // Adds a number, brings each limb back to 26 bits, and returns what passes 2^130.
        ulong Carry(ulong added)
        {
            h0 += added;
            h1 += h0 >> LimbBits;
            h2 += h1 >> LimbBits;
            h3 += h2 >> LimbBits;
            h4 += h3 >> LimbBits;
            ulong over = h4 >> LimbBits;
            (h0, h1, h2, h3, h4) = (h0 & Limb, h1 & Limb, h2 & Limb, h3 & Limb, h4 & Limb);
            return over;
        }

        static (ulong, ulong, ulong, ulong, ulong) Limbs(ulong low, ulong high) =>
            (low & Limb, low >> 26 & Limb, (low >> 52 | high << 12) & Limb, high >> 14 & Limb, high >> 40);
    }
}
