#nullable enable
using System;

namespace Relayd.Protocol
{
    /// <summary>The IEEE CRC-32, as in zlib.</summary>
    internal static class Crc32
    {
        static readonly uint[] Table = MakeTable();

        /// <summary>With <paramref name="start"/>, goes on from the CRC of what came before.</summary>
        public static uint Of(Span<byte> data, uint start = 0)
        {
            uint crc = ~start;
            foreach (byte next in data)
                crc = Table[(byte)(crc ^ next)] ^ (crc >> 8);
            return ~crc;
        }

        static uint[] MakeTable()
        {
            var table = new uint[256];
            for (uint index = 0; index < table.Length; index++)
            {
                uint crc = index;
                for (int bit = 0; bit < 8; bit++)
                    crc = (crc >> 1) ^ ((crc & 1) * 0xEDB88320);
                table[index] = crc;
            }
            return table;
        }
    }
}
