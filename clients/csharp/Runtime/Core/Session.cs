#nullable enable
using System;
using Relayd.Protocol;

namespace Relayd.Core
{
    /// <summary>
    /// A client with no I/O: it joins, keeps a connection, resumes and leaves. Each run is Wake, then Receive
    /// for every datagram, then Step.
    /// </summary>
    internal sealed class Session
    {
        const long SilenceUs = 1500 * Us.Ms, AliveUs = 500 * Us.Ms;
        const long FlushUs = 3 * Us.Second, FarewellUs = 1500 * Us.Ms;
        const int HashWindowS = 60;

        public readonly Replica Replica;
        readonly HashQueue hashes = new HashQueue();
        readonly InputSchedule schedule = new InputSchedule();
        readonly Attention attention;
        readonly IHost host;
        readonly Credentials? credentials;
        Joining? joining;

        // On the attention's clock: until when the queues may drain, and then until when LEAVE is repeated.
        long? flushUntil, farewellUntil;

        public Session(IHost host, Address address, ClientOptions options, long now)
        {
            (this.host, attention) = (host, new Attention(now));
            Replica = new Replica(Check.Range(options.FromTick, 0, long.MaxValue, nameof(options.FromTick)));
            try
            {
                credentials = Credentials.From(address, options, host.Random(Wire.InstanceBytes));
                joining = new Joining(host, credentials, State, Handshake.PatienceUs, attention.AwakeUs);
            }
            catch (RelayError error)
            {
                Stop(error);
            }
        }

        public Connection? Connection { get; private set; }
        public ResumeToken? Token { get; private set; }

        /// <summary>Nothing more will be sent or received.</summary>
        public bool Stopped { get; private set; }

        public RelayError? Failure { get; private set; }
        public bool Resuming => joining != null && Token != null;
        public long Resumes { get; private set; }
        public long Dropped { get; private set; }

        RoomState State => Replica.State;
        bool Leaving => flushUntil != null;

        public void Wake(long now) => attention.Wake(now);

        public void Receive(IRoute route, byte[] data, int length, long now)
        {
            try
            {
                if (!Dispatch(route, data, length, now))
                    Dropped++;
            }
            catch (MalformedException)
            {
                Dropped++;
            }
        }

        public void Step(long now)
        {
            if (Replica.Fault != null)
                Stop(Replica.Fault);
            if (Stopped)
                return;
            if (State.Ended != null)
                EndHandshake();
            if (State.Ended != null || Leaving)
                StepLeaving(now);
            if (now - Connection?.HeardAt > SilenceUs)
                Resume();
            if (joining != null)
                StepJoining(joining, now);
            if (Connection != null)
                SendWhatIsDue(Connection, now);
        }

        /// <summary>Queues a command or a report, or a request with its target if it has one.</summary>
        public void Send(Request kind, ReadOnlySpan<byte> data, uint? target)
        {
            if (!Replica.Admits(kind))
                return;
            if (kind is Request.Command or Request.Report)
                Replica.Outbox.AddPieces(kind, data);
            else
                Replica.Outbox.AddRequest(kind, target);
            if (kind is Request.Report or Request.End)
                hashes.NoteEnding();
        }

        /// <summary>A hash that the relay would find too old, as while catching up, is not sent.</summary>
        public void ReportHash(long tick, ulong value)
        {
            int tickRate = State.Opened?.Options.TickRate ?? 0;
            if (State.Ended == null && tick >= Replica.TicksHeardOf - HashWindowS * tickRate)
                hashes.Add(tick, value);
        }

        /// <summary>Starts to give the seat up. The session stops within a few seconds.</summary>
        public void Leave()
        {
            flushUntil ??= attention.AwakeUs + FlushUs;
            if (Token == null && joining?.HasSentJoin != true)
                Stop(null);
        }

        public void Stop(RelayError? failure)
        {
            if (!Stopped)
                (Stopped, Failure) = (true, Leaving ? null : failure);
            EndHandshake();
            Disconnect();
        }

        bool Dispatch(IRoute route, byte[] data, int length, long now)
        {
            DatagramKind kind = Wire.KindOf(data, length);
            if (kind >= DatagramKind.UnknownConnection)
                return route == Connection?.Route && OnConnection(Connection, kind, data, length, now);
            if (joining == null || !joining.Receive(route, data, length, attention.AwakeUs))
                return false;
            if (joining.Connection != null)
                Adopt(joining.Connection, now);
            return true;
        }

        void Adopt(Connection connection, long now)
        {
            EndHandshake();
            Disconnect();
            (Connection, connection.HeardAt) = (connection, now);
            Resumes += Token == null ? 0 : 1;
            Token ??= credentials!.TokenAt(connection.Route.Address);
            Replica.OnWelcome(connection.Welcome);
            hashes.Recount();
            schedule.Stop();
        }

        bool OnConnection(Connection connection, DatagramKind kind, byte[] data, int length, long now)
        {
            if (kind == DatagramKind.UnknownConnection && connection.IsEchoedBy(data, length))
            {
                Resume();
                return true;
            }
            if (kind is not (DatagramKind.Down or DatagramKind.Probe or DatagramKind.Close)
                || !connection.Open(data, length, out Reader fields, out bool newest))
                return false;
            if (kind == DatagramKind.Down)
                OnDown(connection, new Down(fields), newest, now);
            else if (kind == DatagramKind.Probe)
                connection.Proof = fields.U64();
            else
                OnClose(fields.U8(), fields.Text());
            connection.HeardAt = now;
            return true;
        }

        void OnDown(Connection connection, in Down down, bool newest, long now)
        {
            if (joining?.HasSentJoin == false)
                EndHandshake();
            if (newest)
                connection.OnNewest(down);
            if (down.LagUs != 0)
                connection.Clock.OnLag(down.LagUs, now);
            if (down.NowUs is uint relayNow && !attention.WasAway)
                connection.Clock.OnHeartbeat(relayNow, now);
            hashes.Settle(down.Hashes);
            Replica.OnDown(down);
        }

        void OnClose(byte code, string message)
        {
            RelayError? error = code == 0 ? null : new RelayError(Wire.ErrorOf(code), message);
            Disconnect();
            if (error?.Retryable == true)
                Resume();
            else
                Stop(error);
        }

        void Resume()
        {
            if (State.Ended != null)
                Stop(null);
            if (Stopped || joining != null)
                return;
            RoomOptions options = State.Opened?.Options ?? new RoomOptions();
            TimeSpan held = options.Grace > options.EmptyTimeout ? options.Grace : options.EmptyTimeout;
            long patienceUs = (long)((options.OfflineAfter + held).TotalSeconds + 10) * Us.Second;
            Credentials resuming = credentials!.AutoResume(Token!);
            joining = new Joining(host, resuming, State, patienceUs, attention.AwakeUs);
        }

        void StepJoining(Joining handshake, long now)
        {
            handshake.Step(attention.AwakeUs);
            if (handshake.Failure != null && now - Connection?.HeardAt < AliveUs)
                EndHandshake();
            else if (handshake.Failure != null)
                Stop(handshake.Failure);
        }

        void StepLeaving(long now)
        {
            bool pressing = Replica.Controls.HasPresses && State.Phase == Phase.Running;
            bool flushed = Connection != null && Replica.Outbox.IsEmpty && hashes.IsEmpty && !pressing;
            if (farewellUntil == null && (flushed || State.Ended != null || attention.AwakeUs >= flushUntil))
            {
                farewellUntil = attention.AwakeUs + FarewellUs;
                // At once, since a game that sees the end may never poll again.
                schedule.Stop();
                if (Connection != null)
                    SendUp(Connection, now);
            }
            if (attention.AwakeUs >= farewellUntil)
                Stop(null);
        }

        void SendWhatIsDue(Connection connection, long now)
        {
            long soon = now + attention.NextRunUs;
            schedule.Plan(connection, Replica, now, soon);
            bool waiting = !Replica.Outbox.IsEmpty || !hashes.IsEmpty || farewellUntil != null;
            long pauseUs = Us.Ms * (
                Replica.Inbox.HasGap || connection.Proof != null ? 15
                : waiting || !connection.Clock.HasSample ? 40
                : 100);
            while (schedule.IsDue(soon) || now - connection.SentAt >= pauseUs)
                SendUp(connection, now);
        }

        void SendUp(Connection connection, long now)
        {
            Writer up = connection.BeginUp(Replica.Inbox.Acked, now);
            schedule.Write(up, Replica.Controls, now);
            if (connection.Proof is ulong proof)
                up.U8((byte)UpItem.Proof).U16(sizeof(ulong)).U64(proof);
            connection.Proof = null;
            if (farewellUntil != null)
                up.U8((byte)UpItem.Leave).U16(0);
            Replica.Inbox.WriteGaps(up);
            hashes.Write(up);
            if (!hashes.HoldsBackMessages || Leaving)
                Replica.Outbox.Write(up);
            connection.Send();
        }

        void EndHandshake()
        {
            joining?.Dispose();
            joining = null;
        }

        void Disconnect()
        {
            Connection?.Route.Dispose();
            Connection = null;
        }
    }
}
