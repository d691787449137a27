#nullable enable
using System.Collections.Generic;

namespace Relayd.Protocol
{
    /// <summary>What the log says of one seat.</summary>
    internal sealed class SeatState
    {
        public readonly uint Player, Number;
        public readonly string Data;
        public uint Messages;
        public bool Online = true, Ready, Loaded;
        public List<byte>? Unfinished;
        public byte[]? Report;

        /// <summary>Why the seat was given up, once it is.</summary>
        public Reason? Left;

        public SeatState(uint player, uint number, string data) =>
            (Player, Number, Data) = (player, number, data);

        /// <summary>Returns the whole command or report, with its last piece.</summary>
        public byte[]? Append(byte flags, Reader piece)
        {
            if ((flags & Wire.FirstPiece) != 0)
                Unfinished = new List<byte>();
            if (Unfinished == null || Unfinished.Count + piece.Left > Wire.CommandBytes)
                throw new MalformedException("a piece continues nothing, or makes its command too long");
            Unfinished.AddRange(piece.Rest.ToArray());
            if ((flags & Wire.LastPiece) == 0)
                return null;
            byte[] whole = Unfinished.ToArray();
            Unfinished = null;
            return whole;
        }
    }
}
