#nullable enable
using System;
using System.Collections.Generic;
using Relayd.Protocol;

namespace Relayd.Core
{
    /// <summary>State hashes, repeated until the relay has counted them.</summary>
    internal sealed class HashQueue
    {
        const int MostHashes = 8192, MostInFlight = 32, HashBytes = 16;

        readonly Queue<(long Tick, ulong Value)> queue = new Queue<(long, ulong)>(8 * MostInFlight);
        ushort first;
        int inFlight, beforeEnding;

        public bool IsEmpty => queue.Count == 0;

        /// <summary>Whether a message that may end the match would overtake hashes if it went now.</summary>
        public bool HoldsBackMessages => beforeEnding > MostInFlight;

        public void NoteEnding() => beforeEnding = queue.Count;
        public void ReleaseMessages() => beforeEnding = 0;

        /// <summary>
        /// A full queue holds over a minute of ticks, and the relay compares no older ones.
        /// </summary>
        public void Add(long tick, ulong value)
        {
            if (queue.Count < MostHashes)
                queue.Enqueue((tick, value));
        }

        /// <summary>Each connection counts from 0.</summary>
        public void Recount() => (first, inFlight) = (0, 0);

        public void Acknowledge(ushort counted)
        {
            ushort count = (ushort)(counted - first);
            if (count > inFlight)
                return;
            (first, inFlight) = (counted, inFlight - count);
            beforeEnding = Math.Max(0, beforeEnding - count);
            while (count-- > 0)
                queue.Dequeue();
        }

        public void Write(Writer up)
        {
            int fit = (up.Space - Wire.ItemHeadBytes - 2) / HashBytes;
            int count = Math.Min(Math.Min(queue.Count, MostInFlight), fit);
            if (count <= 0)
                return;
            inFlight = Math.Max(inFlight, count);
            int item = up.BeginItem(UpItem.Hashes);
            up.U16(first);
            foreach ((long tick, ulong value) in queue)
            {
                up.I64(tick).U64(value);
                if (--count == 0)
                    break;
            }
            up.EndItem(item);
        }
    }
}
