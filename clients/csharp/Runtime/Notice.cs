#nullable enable
using System;
using System.Collections.Generic;

namespace Relayd
{
    public enum NoticeKind : byte
    {
        Joined = 1, Left, Offline, Online, Leader, Paused, Unpaused, Ready, Loaded,
        Started = 32, Command, Desync, RequestRefused, InputMissed, OptionsIgnored,
    }

    public enum Request : byte
    {
        Unknown, Command, Report, Ready, Start, Loaded, Pause, Unpause, Kick, HandOver, End,
    }

    /// <summary>Something that happened, told at once. For the interface, never for the simulation.</summary>
    public readonly struct Notice
    {
        readonly string? data;
        readonly string[]? names;

        internal Notice(NoticeKind kind, uint player = 0, Reason reason = 0, string? data = null) : this() =>
            (Kind, Player, Reason, this.data) = (kind, player, reason, data);

        internal Notice(Command command) : this(NoticeKind.Command, command.Player) => Command = command;
        internal Notice(Desync desync) : this(NoticeKind.Desync) => (Desync, Tick) = (desync, desync.Tick);
        internal Notice(long missedTick) : this(NoticeKind.InputMissed) => Tick = missedTick;
        internal Notice(string[] ignored) : this(NoticeKind.OptionsIgnored) => names = ignored;

        internal Notice(Request request, ErrorCode code) : this(NoticeKind.RequestRefused) =>
            (Request, Code) = (request, code);

        public NoticeKind Kind { get; }

        /// <summary>For the seat events, from Joined to Loaded, and for Command.</summary>
        public uint Player { get; }

        /// <summary>For the seat events.</summary>
        public Reason Reason { get; }

        /// <summary>For Joined: the <c>data</c> of the player's ticket.</summary>
        public string Data => data ?? "";

        /// <summary>For Command.</summary>
        public Command Command { get; }

        /// <summary>For Desync and InputMissed.</summary>
        public long Tick { get; }

        /// <summary>For Desync.</summary>
        public Desync? Desync { get; }

        /// <summary>For RequestRefused.</summary>
        public Request Request { get; }

        /// <summary>For RequestRefused.</summary>
        public ErrorCode Code { get; }

        /// <summary>For OptionsIgnored: the RoomOptions that the room has other values for.</summary>
        public IReadOnlyList<string> Names => names ?? Array.Empty<string>();
    }
}
