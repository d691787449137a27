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

        // So that a game which drains them after each poll loses none while catching up.
        const int NoticesPerCall = MostNotices / 4;
        const int HashWindowS = 60, RecordsBeforeSkipping = 256;

        public readonly Inbox Inbox = new Inbox();
        public readonly MessageQueue Messages = new MessageQueue();
        public readonly HashQueue Hashes = new HashQueue();
        public readonly InputQueue Inputs = new InputQueue();
        public readonly Playback Playback = new Playback();
        readonly Queue<Frame> frames = new Queue<Frame>(Pool<Frame>.Initial);
        readonly Queue<Notice> notices = new Queue<Notice>(4 * Pool<Frame>.Initial);
        readonly Dictionary<uint, LinkQuality> quality = new Dictionary<uint, LinkQuality>(64);
        readonly Pacer pacer = new Pacer();
        long fromTick;
        bool closing;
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

        /// <summary>Whether a snapshot may make most of the log needless, so little is fetched yet.</summary>
        public bool MaySkip { get; set; }

        /// <summary>Whether the log is neither fetched nor read, while a snapshot is on its way.</summary>
        public bool Held { get; set; }

        /// <summary>Our own, once the log has come to it.</summary>
        public SeatState? Seat =>
            Welcome != null && State.SeatOf(Welcome.Player) is SeatState seat && IsOwn(seat) ? seat : null;

        /// <summary>Whether this is a spectator or a referee.</summary>
        public bool Watching => Welcome != null && Welcome.Role != Role.Player;

        /// <summary>Whether the client has caught up with its own arrival in the room.</summary>
        public bool Entered => Watching || State.Joins > Welcome?.Seat;

        public bool CanRead => Fault == null && !Held && Inbox.HasNext && frames.Count < MostFrames;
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

        public void TakeWelcome(Welcome welcome)
        {
            if (Welcome?.Seat != welcome.Seat)
                Messages.First = welcome.Messages;
            Welcome = welcome;
            Inbox.Restart();
            Hashes.Recount();
            // What was asked before the client knew that it has no seat is refused now.
            while (Watching && !Messages.IsEmpty)
                if (Messages.Acknowledge(Messages.First, ErrorCode.InvalidPayload) is Notice refusal)
                    Tell(refusal);
        }

        public void TakeDown(in Down down)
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
        }

        /// <summary>Takes back the frames in the list, and puts the next ones in it.</summary>
        public void HandOut(List<Frame> handed, int most, bool paced, long now)
        {
            foreach (Frame frame in handed)
                spareFrames!.Return(frame);
            handed.Clear();
            int count = Math.Min(most, frames.Count);
            if (paced && State.Opened != null)
                count = pacer.Take(NextTick, frames.Count, most, State.Opened.Options.TickRate, now);
            Alpha = paced ? pacer.Alpha : 1;
            MaySkip &= !HasFrames;
            while (handed.Count < count)
                handed.Add(frames.Dequeue());
        }

        /// <summary>No frame up to the snapshot's is handed out, and the log goes on from near it.</summary>
        public void SkipTo(Snapshot snapshot)
        {
            fromTick = Math.Max(fromTick, snapshot.Tick + 1);
            while (HasFrames && frames.Peek().Tick < fromTick)
                spareFrames!.Return(frames.Dequeue());
            if (snapshot.CheckpointRecords > State.Records)
            {
                long tick = State.Tick;
                Playback.Jump(snapshot.Checkpoint);
                Inbox.SkipTo(State.Records);
                Inputs.Skip(tick, State.Tick);
                while (!Messages.IsEmpty && Messages.First < Seat?.Messages)
                    Messages.Acknowledge(Messages.First, null);
                NoteClosing();
            }
        }

        public void WriteGaps(Writer up)
        {
            if (MaySkip && !Held)
                Inbox.WriteGaps(up, RecordsBeforeSkipping);
            else if (!Held)
                Inbox.WriteGaps(up);
        }

        /// <summary>Queues a command, a report or a request.</summary>
        public void Send(Request kind, ReadOnlySpan<byte> data)
        {
            if (!Admits(kind))
                return;
            if (kind is Request.Command or Request.Report)
                Messages.AddPieces(kind, data);
            else
                Messages.AddRequest(kind, data);
            if (kind is Request.Report or Request.End)
                Hashes.NoteEnding();
        }

        /// <summary>Not one that the relay would find too old. A referee's never are.</summary>
        public bool WantsHash(long tick)
        {
            long oldest = TicksHeardOf - HashWindowS * (State.Opened?.Options.TickRate ?? 0);
            return State.Ended == null && (tick >= oldest || Welcome?.Role == Role.Referee);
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
            for (long tick = State.Tick; tick < State.Tick + InputQueue.Reach; tick++)
                if (Inputs.StampedFor(tick) is FrameInput input)
                    into.Add((tick, input));
        }

        /// <summary>The relay would drop some messages with no answer, so the client refuses those.</summary>
        public bool Admits(Request kind)
        {
            if (Watching && kind != Request.Message)
                Tell(new Notice(kind, ErrorCode.InvalidPayload));
            else if (State.Ended != null)
                Tell(new Notice(kind, ErrorCode.InvalidPhase));
            else
                return true;
            return false;
        }

        public void Tell(Notice notice)
        {
            if (notices.Count == MostNotices)
                notices.Dequeue();
            notices.Enqueue(notice);
        }

        public void Read()
        {
            int enough = notices.Count + NoticesPerCall;
            try
            {
                for (; CanRead && notices.Count < enough; Inbox.DropNext())
                {
                    uint checksum = State.Checksum;
                    ReadRecord(Inbox.Next);
                    if (State.Checksum != checksum)
                        NoteClosing();
                }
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
            if (Inputs.TakeFrame(frame))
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
            Inputs.Prepare(Welcome!.Player, options.ExtraBytes);
            if (AskedOptions?.NamesDifferingFrom(options) is { Length: > 0 } ignored)
                Tell(new Notice(NoticeKind.OptionsIgnored, 0, ignored));
            if (Inputs.Held.Extra.Length > options.ExtraBytes)
                Fault = new RelayError(
                    ErrorCode.InvalidPayload,
                    $"extra has {Inputs.Held.Extra.Length} bytes, and the room takes {options.ExtraBytes}");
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

        void NoteClosing()
        {
            bool wasClosing = closing;
            closing = State.IsClosing;
            if (closing && !wasClosing)
                Tell(new Notice(State.Reported, State.Opened!.Options.ResultWait));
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
