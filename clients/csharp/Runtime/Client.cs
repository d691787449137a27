#nullable enable
using System;
using System.Collections.Generic;
using System.Threading.Tasks;
using Relayd.Core;
using Relayd.Net;
using Relayd.Protocol;

namespace Relayd
{
    public enum ClientState { Connecting, Lobby, Loading, Running, Paused, Resuming, Ended, Closed }

    /// <summary>
    /// One player or spectator in one room. Call it from one thread, and Poll it from the game's loop. A list
    /// that it returns is good until the same member is used again.
    /// </summary>
    public sealed class Client : IDisposable
    {
        readonly Driver driver;
        readonly Session session;
        readonly Replica replica;
        readonly List<Frame> frames = new List<Frame>(64);
        readonly List<Notice> notices = new List<Notice>(64);
        readonly List<RosterEntry> roster = new List<RosterEntry>(64);
        readonly List<(long, FrameInput)> pending = new List<(long, FrameInput)>(64);
        string? resumeToken;
        bool closed, disposed;

        /// <summary>Starts to join, and does not wait for the network.</summary>
        /// <param name="address">HOST:PORT, or [HOST]:PORT for IPv6.</param>
        /// <param name="options">They are read once, here.</param>
        public Client(string address, ClientOptions options) : this(address, options, new UdpTransport()) { }

        internal Client(string address, ClientOptions options, ITransport transport)
        {
            _ = options ?? throw new ArgumentNullException(nameof(options));
            driver = new Driver(transport, Address.Parse(address), options);
            (session, replica) = (driver.Session, driver.Session.Replica);
        }

        /// <summary>It becomes Ended or Closed only in a Poll or Pump, after the last frame.</summary>
        public ClientState State { get { lock (session) return FindState(); } }

        /// <summary>A spectator is in, and gets no record until the room is as old as its delay.</summary>
        public bool WaitingForDelay { get { lock (session) return session.WaitingForDelay; } }

        /// <summary>Once closed for a fault. Otherwise null.</summary>
        public RelayError? Error { get; private set; }

        /// <summary>Once the room has ended and every frame has been handed out.</summary>
        public Result? Result { get; private set; }

        /// <summary>From the start on.</summary>
        public Match? Match { get { lock (session) return replica.Playback.Match; } }

        public string? Room { get { lock (session) return replica.Welcome?.Room; } }
        public uint? Player { get { lock (session) return replica.Welcome?.Player; } }
        public uint? Leader { get { lock (session) return replica.State.Leader; } }

        /// <summary>Whether the newest connection is encrypted. False until there is one.</summary>
        public bool Encrypted { get { lock (session) return replica.Welcome?.Suite == Suite.Encrypted; } }

        /// <summary>A secret with which a new client retakes this seat, as after a crash.</summary>
        public string? ResumeToken { get { lock (session) return resumeToken ??= session.Token?.Encode(); } }

        /// <summary>Frames that the relay has committed and the game has not had yet.</summary>
        public long FramesBehind { get { lock (session) return replica.FramesBehind; } }

        /// <summary>After a paced Poll, the way from the last frame to the next, from 0 to 1.</summary>
        public float Alpha => (float)replica.Alpha;

        /// <summary>The seats, in join order.</summary>
        public ReadOnlyList<RosterEntry> Roster
        {
            get
            {
                lock (session)
                    replica.ListRoster(roster);
                return new ReadOnlyList<RosterEntry>(roster);
            }
        }

        /// <summary>The first public rooms, in order of id. The task fails with a RelayError.</summary>
        public static Task<IReadOnlyList<RoomListing>> ListRoomsAsync(string address, int limit = 1000)
        {
            Address relay = Address.Parse(address);
            Check.Range(limit, 1, int.MaxValue, nameof(limit));
            return Task.Run(() => Driver.ListRooms(new UdpTransport(), relay, limit));
        }

        /// <summary>
        /// Does the network work that is due, and returns the next frames. It never blocks.
        /// </summary>
        /// <param name="maxFrames">At most this many, so that catching up does not freeze the game.</param>
        /// <param name="paced">Hands frames out evenly, from a buffer that adapts to the link.</param>
        public ReadOnlyList<Frame> Poll(int maxFrames = 20, bool paced = false)
        {
            Check.Range(maxFrames, 1, int.MaxValue, nameof(maxFrames));
            lock (session)
            {
                RequireOpen();
                replica.HandOut(frames, maxFrames, paced, driver.Pump());
                if (frames.Count == 0)
                    ShowTheEnd();
            }
            return new ReadOnlyList<Frame>(frames);
        }

        /// <summary>The network work alone, for a loading screen.</summary>
        public void Pump()
        {
            lock (session)
            {
                RequireOpen();
                driver.Pump();
                ShowTheEnd();
            }
        }

        /// <summary>Drains what has happened since the last call.</summary>
        public ReadOnlyList<Notice> Notices()
        {
            lock (session)
                replica.DrainNotices(notices);
            return new ReadOnlyList<Notice>(notices);
        }

        /// <summary>
        /// This player's inputs that were sent and are in no frame handed out, for prediction.
        /// </summary>
        public ReadOnlyList<(long Tick, FrameInput Input)> PendingInputs()
        {
            lock (session)
                replica.ListPending(pending);
            return new ReadOnlyList<(long, FrameInput)>(pending);
        }

        public ClientStats Stats()
        {
            lock (session)
                return new ClientStats(session);
        }

        /// <summary>The controls now. They hold until changed. A short extra is padded with zeros.</summary>
        public void SetInput(int moveX = 0, int moveY = 0, int action = 0, ReadOnlySpan<byte> extra = default)
        {
            Check.Range(moveX, short.MinValue, short.MaxValue, nameof(moveX));
            Check.Range(moveY, short.MinValue, short.MaxValue, nameof(moveY));
            Check.Range(action, 0, ushort.MaxValue, nameof(action));
            lock (session)
            {
                RequireOpen();
                int extraBytes = replica.State.Opened?.Options.ExtraBytes ?? Controls.MostExtraBytes;
                Check.Size(extra.Length, extraBytes, nameof(extra));
                replica.Controls.Set((short)moveX, (short)moveY, (ushort)action, extra);
            }
        }

        /// <summary>ORs the bits into the action of exactly one committed input, in order.</summary>
        public void Press(int bits)
        {
            Check.Range(bits, 1, ushort.MaxValue, nameof(bits));
            lock (session)
            {
                RequireSeat();
                if (replica.Welcome?.Role != Role.Spectator)
                    replica.Controls.Press((ushort)bits);
            }
        }

        /// <summary>Up to 4,096 bytes that everyone gets once, in the order sent.</summary>
        public void SendCommand(ReadOnlySpan<byte> data) => Send(Request.Command, data);

        /// <summary>This player's opaque account of how the match came out, up to 4,096 bytes.</summary>
        public void ReportResult(ReadOnlySpan<byte> data) => Send(Request.Report, data);

        /// <summary>The hash of the game's state after that tick.</summary>
        public void ReportHash(long tick, ulong value)
        {
            Check.Range(tick, 0, long.MaxValue, nameof(tick));
            lock (session)
            {
                RequireOpen();
                replica.ReportHash(tick, value);
            }
        }

        public void Ready() => Send(Request.Ready);
        public void Start() => Send(Request.Start);
        public void Loaded() => Send(Request.Loaded);
        public void Pause() => Send(Request.Pause);
        public void Unpause() => Send(Request.Unpause);
        public void Kick(uint player) => Send(Request.Kick, target: player);
        public void HandOver(uint? player = null) => Send(Request.HandOver, target: player);
        public void End() => Send(Request.End);

        /// <summary>
        /// Sends what is queued, gives the seat up and closes. It blocks, for 4.5 s at most.
        /// </summary>
        public void Leave()
        {
            closed = disposed = true;
            driver.Leave();
        }

        /// <summary>The same in the background. The client is closed at once.</summary>
        public Task LeaveAsync()
        {
            closed = disposed = true;
            return Task.Run(driver.Leave);
        }

        /// <summary>Closes, and keeps the seat for a resume. A LeaveAsync goes on.</summary>
        public void Dispose()
        {
            if (!disposed)
                lock (session)
                    session.Stop(null);
            closed = disposed = true;
        }

        void Send(Request kind, ReadOnlySpan<byte> data = default, uint? target = null)
        {
            Check.Size(data.Length, Wire.CommandBytes, nameof(data));
            lock (session)
            {
                RequireSeat();
                replica.Send(kind, data, target);
            }
        }

        // What a game does in every frame goes on working after a fault, which shows in State and Error.
        void RequireOpen()
        {
            if (disposed)
                throw new ObjectDisposedException(nameof(Client), "The client is closed.");
        }

        // What must arrive is never dropped in silence.
        void RequireSeat()
        {
            RequireOpen();
            if (closed)
                throw new InvalidOperationException($"The client is closed: {Error?.Message}", Error);
        }

        // Only after the game has applied the last frame, so that a loop on State misses none.
        void ShowTheEnd()
        {
            if (replica.HasFrames || closed)
                return;
            Result = replica.Fault == null ? replica.Playback.Result : null;
            if (Result?.Aborted == true)
                Close(new RelayError(ErrorCode.RoomClosed, $"the room was closed: {Result.Reason}"));
            else if (Result == null && session.Stopped)
                Close(replica.Fault ?? session.Failure);
        }

        void Close(RelayError? error)
        {
            (closed, Error) = (true, error);
            session.Stop(error);
        }

        ClientState FindState()
        {
            if (closed)
                return ClientState.Closed;
            if (Result != null)
                return ClientState.Ended;
            if (session.Resuming)
                return ClientState.Resuming;
            return replica.State.Phase switch
            {
                Phase.Lobby when !replica.Entered => ClientState.Connecting,
                Phase.Lobby => ClientState.Lobby,
                Phase.Loading => ClientState.Loading,
                Phase.Paused => ClientState.Paused,
                _ => ClientState.Running,
            };
        }
    }
}
