#nullable enable
using System;
using System.Buffers.Binary;
using System.Text;

namespace Relayd.Protocol
{
    /// <summary>The one exception that decoding throws. It never reaches the game.</summary>
    internal sealed class MalformedException : Exception
    {
        public MalformedException(string message) : base(message) { }
    }

    /// <summary>Takes big-endian fields off the front of some bytes. A copy reads on by itself.</summary>
    internal struct Reader
    {
        readonly byte[] data;
        readonly int end;
        int at;

        public Reader(byte[] data) : this(data, 0, data.Length) { }

        public Reader(byte[] data, int start, int length) =>
            (this.data, at, end) = (data, start, start + length);

        public int Left => end - at;
        public bool More => at < end;

        /// <summary>What is left, without taking it.</summary>
        public Span<byte> Rest => data.AsSpan(at, Left);

        public byte U8() => Bytes(1)[0];
        public ushort U16() => BinaryPrimitives.ReadUInt16BigEndian(Bytes(2));
        public uint U32() => BinaryPrimitives.ReadUInt32BigEndian(Bytes(4));
        public ulong U64() => BinaryPrimitives.ReadUInt64BigEndian(Bytes(8));
        public long I64() => (long)U64();
        public bool Flag() => U8() != 0;
        public Span<byte> Bytes(int count) => Take(count).Rest;
        public Reader Sized8() => Take(U8());
        public Reader Sized16() => Take(U16());

        /// <summary>The body of the next item.</summary>
        public Reader Item(out byte kind)
        {
            kind = U8();
            return Sized16();
        }

        public Reader Take(int count)
        {
            if (count > Left)
                throw new MalformedException("the data is too short for its fields");
            at += count;
            return new Reader(data, at - count, count);
        }

        /// <summary>All that is left, as text.</summary>
        public string Text()
        {
            try
            {
                return Wire.Utf8.GetString(data, at, Left);
            }
            catch (DecoderFallbackException)
            {
                throw new MalformedException("the text is not UTF-8");
            }
        }
    }
}
