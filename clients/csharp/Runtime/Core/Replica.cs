#nullable enable
using System;
using System.Collections.Generic;
using Relayd.Protocol;

namespace Relayd.Core
{
    /// <summary>
    /// The client's copy of the room: records in, frames and notices out. It outlives connections.
    /// </summary>
    internal sealed class Replica
    {
        // Beyond these the log waits at the relay, and the oldest notices go.
        const int MostFrames = 4096, MostNotices = 4096;
        const int HashWindowS = 60;

        public readonly Inbox Inbox = new Inbox();
        public readonly MessageQueue Messages = new MessageQueue();
        public readonly HashQueue Hashes = new HashQueue();
        public readonly Controls Controls = new Controls();
        public readonly Playback Playback = new Playback();
        readonly Queue<Frame> frames = new Queue<Frame>(Pool<Frame>.Initial);
        readonly Queue<Notice> notices = new Queue<Notice>(4 * Pool<Frame>.Initial);
        readonly Dictionary<uint, LinkQuality> quality = new Dictionary<uint, LinkQuality>(64);
        readonly Pacer pacer = new Pacer();
        readonly long fromTick;
        Pool<Frame>? spareFrames;
        long? ownDesyncTick;

        public Replica(long fromTick)
        {
            this.fromTick = fromTick;
            State.Happened += OnHappened;
            State.Answered += OnAnswered;
        }

        public RoomState State => Playback.State;
        public Welcome? Welcome { get; private set; }
        public RoomOptions? AskedOptions { get; set; }

        /// <summary>What is wrong with the log, once something is. Nothing more is read.</summary>
        public RelayError? Fault { get; private set; }

        public double Alpha { get; private set; }
        public bool Seated =>
            Welcome != null && State.SeatOf(Welcome.Player) is SeatState seat && IsOwn(seat);

        /// <summary>Whether the client has caught up with its own arrival in the room.</summary>
        public bool Entered =>
            Welcome != null && (Welcome.Role == Role.Spectator || State.Joins > Welcome.Seat);

        public bool HasFrames => frames.Count > 0;
        public bool AllAcknowledged => Messages.IsEmpty && Hashes.IsEmpty;

        /// <summary>An estimate, since some of the unread records may have no frame.</summary>
        public long TicksHeardOf => State.Tick + Inbox.Head - State.Records;

        public long FramesBehind =>
            Playback.Match == null ? 0 : Math.Max(0, TicksHeardOf - NextTick);

        /// <summary>
        /// What to acknowledge. It leaves out the game's backlog, which the relay then shows to the others.
        /// </summary>
        public long Acked => Math.Min(Inbox.Received, State.Records - frames.Count + UsualBacklog);

        /// <summary>The tick of the first frame that the game has not had.</summary>
        public long NextTick => HasFrames ? frames.Peek().Tick : Math.Max(State.Tick, fromTick);

        // A paced game that polls rarely has up to half a second waiting, and is not behind.
        int UsualBacklog => ((State.Opened?.Options.TickRate ?? 0) + 1) / 2;

        public void OnWelcome(Welcome welcome)
        {
            if (Welcome?.Seat != welcome.Seat)
                Messages.First = welcome.Messages;
            Welcome = welcome;
            Inbox.ForgetUnread();
            Hashes.Recount();
            // What a spectator asked before it knew its role is refused now.
            while (welcome.Role == Role.Spectator && !Messages.IsEmpty)
                if (Messages.Acknowledge(Messages.First, ErrorCode.InvalidPayload) is Notice refusal)
                    Tell(refusal);
        }

        public void OnDown(in Down down)
        {
            Hashes.Acknowledge(down.Hashes);
            if (down.NowUs != null)
                ReadQuality(down.Links);
            // A spectator is told of its own desync again and again.
            if (down.Desync != null && down.Desync.Tick != ownDesyncTick)
            {
                ownDesyncTick = down.Desync.Tick;
                Tell(new Notice(down.Desync));
            }
            Inbox.Add(down);
            Read();
        }

        /// <summary>Takes back the frames in the list, and puts the next ones in it.</summary>
        public void HandOut(List<Frame> handed, int most, bool paced, long now)
        {
            foreach (Frame frame in handed)
                spareFrames!.Return(frame);
            handed.Clear();
            int count = Math.Min(most, frames.Count);
            if (paced && State.Opened != null)
                count = pacer.Release(NextTick, frames.Count, most, State.Opened.Options.TickRate, now);
            Alpha = paced ? pacer.Alpha : 1;
            while (handed.Count < count)
                handed.Add(frames.Dequeue());
            Read();
        }

        /// <summary>Queues a command or a report, or a request with its target if it has one.</summary>
        public void Send(Request kind, ReadOnlySpan<byte> data, uint? target)
        {
            if (!Admits(kind))
                return;
            if (kind is Request.Command or Request.Report)
                Messages.AddPieces(kind, data);
            else
                Messages.AddRequest(kind, target);
            if (kind is Request.Report or Request.End)
                Hashes.NoteEnding();
        }

        /// <summary>A hash that the relay would find too old, as while catching up, is not sent.</summary>
        public void ReportHash(long tick, ulong value)
        {
            int tickRate = State.Opened?.Options.TickRate ?? 0;
            if (State.Ended == null && tick >= TicksHeardOf - HashWindowS * tickRate)
                Hashes.Add(tick, value);
        }

        public void DrainNotices(List<Notice> into)
        {
            into.Clear();
            while (notices.Count > 0)
                into.Add(notices.Dequeue());
        }

        public void ListRoster(List<RosterEntry> into)
        {
            into.Clear();
            foreach (SeatState seat in State.Seats)
                into.Add(new RosterEntry(seat, quality.TryGetValue(seat.Player, out var its) ? its : null));
        }

        public void ListPending(List<(long, FrameInput)> into)
        {
            into.Clear();
            if (Welcome == null)
                return;
            // Until the game has had a frame, its input in it is still ahead of the game's simulation.
            foreach (Frame frame in frames)
                if (Welcome.Role == Role.Player && frame.Input(Welcome.Player) is FrameInput input)
                    into.Add((frame.Tick, input));
            for (long tick = State.Tick; tick < State.Tick + Controls.Reach; tick++)
                if (Controls.StampedFor(tick) is FrameInput input)
                    into.Add((tick, input));
        }

        // The relay would drop some messages with no answer, so the client refuses those.
        bool Admits(Request kind)
        {
            if (Welcome?.Role == Role.Spectator)
                Tell(new Notice(kind, ErrorCode.InvalidPayload));
            else if (State.Ended != null)
                Tell(new Notice(kind, ErrorCode.InvalidPhase));
            else
                return true;
            return false;
        }

        void Read()
        {
            try
            {
                for (; Fault == null && Inbox.HasNext && frames.Count < MostFrames; Inbox.DropNext())
                    ReadRecord(Inbox.Next);
            }
            catch (MalformedException error)
            {
                Fault = new RelayError(ErrorCode.DigestMismatch, $"at tick {State.Tick}, {error.Message}");
            }
        }

        void ReadRecord(Reader record)
        {
            if (!Playback.Read(record))
            {
                if (spareFrames == null && State.Opened != null)
                    Prepare(State.Opened.Options);
                return;
            }
            Frame frame = spareFrames!.Take();
            Playback.Fill(frame);
            if (Controls.TakeFrame(frame))
                Tell(new Notice(missedTick: frame.Tick));
            if (frame.Tick >= fromTick)
                frames.Enqueue(frame);
            else
                spareFrames.Return(frame);
        }

        void Prepare(RoomOptions options)
        {
            int players = Math.Min(options.MaxPlayers, byte.MaxValue);
            spareFrames = new Pool<Frame>(() => new Frame(players, options.ExtraBytes));
            Controls.Prepare(Welcome!.Player, options.ExtraBytes);
            if (AskedOptions?.NamesDifferingFrom(options) is { Length: > 0 } ignored)
                Tell(new Notice(ignored));
            if (Controls.ExtraLength > options.ExtraBytes)
                Fault = new RelayError(
                    ErrorCode.InvalidPayload,
                    $"extra has {Controls.ExtraLength} bytes, and the room takes {options.ExtraBytes}");
        }

        void ReadQuality(Reader list)
        {
            quality.Clear();
            while (list.More)
            {
                Reader fields = list.Take(Down.LinkBytes);
                quality[fields.U32()] = new LinkQuality(fields);
            }
        }

        void Tell(Notice notice)
        {
            if (notices.Count == MostNotices)
                notices.Dequeue();
            notices.Enqueue(notice);
        }

        void OnHappened(Notice notice)
        {
            if (notice.Kind != NoticeKind.Command || !State.HasFrame)
                Tell(notice);
        }

        void OnAnswered(SeatState seat, ErrorCode? refusal)
        {
            if (IsOwn(seat) && Messages.Acknowledge(seat.Messages - 1, refusal) is Notice notice)
                Tell(notice);
        }

        bool IsOwn(SeatState seat) =>
            Welcome!.Role == Role.Player && seat.Player == Welcome.Player && seat.Number == Welcome.Seat;
    }
}
