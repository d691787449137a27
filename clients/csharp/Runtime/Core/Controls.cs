#nullable enable
using System;
using System.Buffers.Binary;
using System.Collections.Generic;
using Relayd.Protocol;

namespace Relayd.Core
{
    /// <summary>
    /// The player's controls now, and the inputs stamped from them whose frames are still to come.
    /// </summary>
    internal sealed class Controls
    {
        /// <summary>How far beyond the next frame to read a tick can be stamped.</summary>
        public const int Reach = 512;

        public const int MostExtraBytes = byte.MaxValue - Wire.InputBytes;
        const int MostPresses = 256;

        readonly byte[] extra = new byte[MostExtraBytes];
        readonly List<ushort> presses = new List<ushort>(MostPresses + Reach);

        // By tick: whether it is stamped, the press that it carries, and its bytes.
        readonly (bool Held, ushort Press)[] stamps = new (bool, ushort)[Reach];
        byte[] stamped = Array.Empty<byte>();
        short moveX, moveY;
        ushort action;
        uint player;

        // The presses on their way all have the same bits.
        int pressesInFlight;
        ushort bitsInFlight;

        /// <summary>0 until the room is known.</summary>
        public int InputBytes { get; private set; }

        public int ExtraLength { get; private set; }
        public bool HasPresses => presses.Count + pressesInFlight > 0;
        public long Stamped { get; private set; }
        public long Missed { get; private set; }

        public void Prepare(uint player, int extraBytes)
        {
            (this.player, InputBytes) = (player, Wire.InputBytes + extraBytes);
            stamped = new byte[Reach * InputBytes];
        }

        public void Set(short moveX, short moveY, ushort action, ReadOnlySpan<byte> extra)
        {
            (this.moveX, this.moveY, this.action, ExtraLength) = (moveX, moveY, action, extra.Length);
            Array.Clear(this.extra, 0, this.extra.Length);
            extra.CopyTo(this.extra);
        }

        public void Press(ushort bits)
        {
            if (presses.Count >= MostPresses)
                throw new InvalidOperationException($"The queue of presses is full: it holds {MostPresses}.");
            presses.Add(bits);
        }

        /// <summary>The input for a tick: fixed the first time, and the same bytes ever after.</summary>
        public Span<byte> Stamp(long tick)
        {
            Span<byte> input = stamped.AsSpan(StartOf(tick), InputBytes);
            if (stamps[tick % Reach].Held)
                return input;
            ushort press = MayPress ? TakePress() : (ushort)0;
            BinaryPrimitives.WriteUInt32BigEndian(input, player);
            BinaryPrimitives.WriteInt16BigEndian(input.Slice(4), moveX);
            BinaryPrimitives.WriteInt16BigEndian(input.Slice(6), moveY);
            BinaryPrimitives.WriteUInt16BigEndian(input.Slice(8), (ushort)(action | press));
            extra.AsSpan(0, InputBytes - Wire.InputBytes).CopyTo(input.Slice(Wire.InputBytes));
            stamps[tick % Reach] = (true, press);
            Stamped++;
            return input;
        }

        public FrameInput? StampedFor(long tick) =>
            stamps[tick % Reach].Held ? new FrameInput(stamped, StartOf(tick), InputBytes) : null;

        /// <summary>Forgets the frame's stamp. True if there was one and it missed.</summary>
        public bool TakeFrame(Frame frame)
        {
            if (StampedFor(frame.Tick) is not FrameInput sent)
                return false;
            ushort press = stamps[frame.Tick % Reach].Press;
            stamps[frame.Tick % Reach] = default;
            if (press != 0)
                pressesInFlight--;
            if (frame.Input(player) is FrameInput committed && committed.Equals(sent))
                return false;
            if (press != 0)
                presses.Insert(0, press);
            Missed++;
            return true;
        }

        // A press on its way may yet miss and go again, so one with other bits waits for its frame.
        bool MayPress => presses.Count > 0 && (pressesInFlight == 0 || presses[0] == bitsInFlight);

        ushort TakePress()
        {
            bitsInFlight = presses[0];
            presses.RemoveAt(0);
            pressesInFlight++;
            return bitsInFlight;
        }

        int StartOf(long tick) => (int)(tick % Reach) * InputBytes;
    }
}
