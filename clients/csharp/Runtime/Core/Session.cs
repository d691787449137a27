#nullable enable
using System;
using System.Linq;
using Relayd.Protocol;

namespace Relayd.Core
{
    /// <summary>
    /// A client with no I/O: it joins, keeps a connection, resumes and leaves. Each run is Wake, then Receive
    /// for every datagram, then Replica.Read, then HandleTimer.
    /// </summary>
    internal sealed class Session
    {
        const long SilenceUs = 1500 * Us.Ms, AliveUs = 500 * Us.Ms;
        const long FlushUs = 3 * Us.Second, GoodbyeUs = 1500 * Us.Ms;

        public readonly Replica Replica;
        public readonly Messenger Messenger;
        public readonly Donor Donor;
        public readonly Fetcher Fetcher;
        readonly Parcels parcels = new Parcels();
        readonly OtherNodes otherNodes = new OtherNodes();
        readonly Wakeups wakeups;
        readonly INetwork network;
        readonly Credentials? credentials;
        Joining? joining;
        Sender? sender;

        // The addresses that led to the node, and may again if its path changes, and the path that it had.
        (Addresses Addresses, Address Path) node;

        // On the clock of AwakeUs: until when the queues may drain, and then until when LEAVE is repeated.
        long? flushUntil, goodbyeUntil;

        public Session(INetwork network, Addresses addresses, ClientOptions options, long now)
        {
            (this.network, wakeups) = (network, new Wakeups(now));
            Replica = new Replica(Check.Range(options.FromTick, 0, long.MaxValue, nameof(options.FromTick)));
            Messenger = new Messenger(parcels, Replica, network);
            (Donor, Fetcher) = (new Donor(parcels, Replica), new Fetcher(parcels, Replica));
            try
            {
                credentials = Credentials.From(addresses, options, network.Random(Wire.InstanceBytes));
                Replica.AskedOptions = RoomOptions.Decode(new Reader(credentials.Join.Options));
                joining = new Joining(network, credentials, State, Handshake.PatienceUs, wakeups.AwakeUs);
            }
            catch (RelayError error)
            {
                Stop(error);
            }
        }

        public Connection? Connection => sender?.Connection;
        public ResumeToken? Token { get; private set; }

        /// <summary>Of the newest connection.</summary>
        public Transport? Transport => node.Path?.Transport;

        /// <summary>Nothing more will be sent or received.</summary>
        public bool Stopped { get; private set; }

        public RelayError? Error { get; private set; }
        public bool Resuming => joining != null && Token != null;
        public long Resumes { get; private set; }
        public long Dropped { get; private set; }
        public Traffic Traffic => network.Traffic;

        /// <summary>Whether the relay says its log is empty, as it does to a delayed spectator.</summary>
        public bool WaitingForDelay => joining == null && Connection?.Heard == true
            && Connection.Welcome.Role == Role.Spectator && Replica.Inbox.Head == 0;

        // The highest that a WELCOME has given, since one with a lower is ignored.
        uint Term => Replica.Welcome?.Term ?? 0;

        RoomState State => Replica.State;
        bool Leaving => flushUntil != null;

        public void Wake(long now) => wakeups.Wake(now);

        public void Receive(IRoute route, byte[] data, int length, long now)
        {
            Traffic.NoteReceived(length);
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

        public void HandleTimer(long now)
        {
            if (joining != null)
                Fetcher.NoteProgress();
            Fetcher.HandleTimer(wakeups.AwakeUs);
            if (Replica.Fault != null)
                Stop(Replica.Fault);
            if (Stopped)
                return;
            if (State.Ended != null)
                EndHandshake();
            if (State.Ended != null || Leaving)
                GoOnLeaving(now);
            if (Connection?.Spent == true)
            {
                Disconnect();
                Resume();
            }
            if (now - Connection?.HeardAt > SilenceUs)
                Resume();
            if (joining != null)
                GoOnJoining(joining, now);
            sender?.HandleTimer(now, wakeups.LatenessUs, goodbyeUntil != null);
        }

        /// <summary>Starts to give the seat up. The session stops within a few seconds.</summary>
        public void Leave()
        {
            flushUntil ??= wakeups.AwakeUs + FlushUs;
            Replica.Hashes.ReleaseMessages();
            if (Token == null && joining?.Challenged != true)
                Stop(null);
        }

        public void Stop(RelayError? error)
        {
            if (Stopped)
                return;
            (Stopped, Error) = (true, Leaving ? null : error);
            EndHandshake();
            Disconnect();
            parcels.Reset(0);
            Fetcher.StartOver();
        }

        bool Dispatch(IRoute route, byte[] data, int length, long now)
        {
            DatagramKind kind = Wire.KindOf(data, length);
            if (kind >= DatagramKind.UnknownConnection)
                return route == Connection?.Route && TakeSealed(Connection, kind, data, length, now);
            if (joining == null || !joining.Receive(route, data, length, wakeups.AwakeUs))
                return false;
            if (joining.Connection != null)
                Adopt(joining.Connection, joining, now);
            return true;
        }

        void Adopt(Connection connection, Joining handshake, long now)
        {
            EndHandshake();
            Disconnect();
            (sender, connection.HeardAt) = (new Sender(connection, Replica, parcels), now);
            Resumes += Token == null ? 0 : 1;
            (Node seatedAt, Addresses addresses) = (handshake.NodeOf(connection), handshake.Addresses);
            if (Token == null || connection.Welcome.Term > Term)
                Token = credentials!.TokenAt(seatedAt);
            if (connection.Welcome.Term != 0)
                addresses = addresses.Redirected(seatedAt, connection.Route.Path.Transport);
            node = (addresses, connection.WayBack);
            Replica.TakeWelcome(connection.Welcome);
            Fetcher.NoteProgress();
            if (connection.Welcome.Post == 0 || connection.Welcome.Post != parcels.Post)
                StartParcelsOver(connection.Welcome.Post);
        }

        void StartParcelsOver(uint post)
        {
            byte[][] unconfirmed = Messenger.Unconfirmed.ToArray();
            parcels.Reset(post);
            Donor.StartOver();
            Fetcher.StartOver();
            Messenger.StartOver(unconfirmed);
        }

        bool TakeSealed(Connection connection, DatagramKind kind, byte[] data, int length, long now)
        {
            if (kind == DatagramKind.UnknownConnection && connection.IsDisownedBy(data, length))
            {
                Resume();
                return true;
            }
            if (kind is not (DatagramKind.Down or DatagramKind.Probe or DatagramKind.Close)
                || !connection.Open(data, length, out Reader fields, out bool newest))
                return false;
            if (kind == DatagramKind.Down)
                TakeDown(connection, new Down(fields), newest, now);
            else if (kind == DatagramKind.Probe)
                connection.Proof = fields.U64();
            else
                TakeClose(fields.U8(), fields.Text());
            connection.HeardAt = now;
            return true;
        }

        void TakeDown(Connection connection, in Down down, bool newest, long now)
        {
            if (joining?.Challenged == false)
                EndHandshake();
            if (newest)
                connection.TakeHeader(down);
            if (down.LagUs != 0)
                connection.Clock.TakeLag(down.LagUs, now);
            if (down.NowUs is uint relayNow && !wakeups.WasAway)
                connection.Clock.TakeRelayTime(relayNow, now);
            Replica.TakeDown(down);
            for (Reader items = down.Items; items.More;)
            {
                Reader body = items.Item(out byte kind);
                if (kind == (byte)DownItem.Receipt)
                    parcels.TakeReceipt(new Receipt(body), down.LagUs, now, connection.Clock.RttUs);
                else if (kind == (byte)DownItem.ParcelPiece)
                    TakePiece(new ParcelPiece(body));
                else if (kind == (byte)DownItem.Nodes)
                    otherNodes.Replace(body);
                else if (kind == (byte)DownItem.Moved)
                    TakeMove(new Node(body), connection.Route.Path.Transport);
            }
        }

        void TakePiece(in ParcelPiece piece)
        {
            Fetcher.NoteProgress();
            parcels.TakePiece(piece);
        }

        void TakeMove(Node owner, Transport inUse)
        {
            otherNodes.AddOwner(owner);
            EndHandshake();
            Disconnect();
            Resume();
            joining?.Follow(owner, inUse, wakeups.AwakeUs);
        }

        void TakeClose(byte code, string message)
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
            TimeSpan grace = options.Grace + options.MaxPause; // a pause stops the grace
            TimeSpan held = grace > options.EmptyTimeout ? grace : options.EmptyTimeout;
            long patienceUs = (long)((options.OfflineAfter + held).TotalSeconds + 10) * Us.Second;
            bool mayHaveMoved = Term != 0 || otherNodes.Nodes.Count > 0;
            Addresses addresses = mayHaveMoved ? node.Addresses.WithFleet(otherNodes.Nodes) : node.Addresses;
            Credentials resuming = credentials!.AutoResume(Token!, addresses, node.Path, Term);
            joining = new Joining(network, resuming, State, patienceUs, wakeups.AwakeUs);
        }

        void GoOnJoining(Joining handshake, long now)
        {
            handshake.HandleTimer(wakeups.AwakeUs);
            if (handshake.Error != null && now - Connection?.HeardAt < AliveUs)
                EndHandshake();
            else if (handshake.Error != null)
                Stop(handshake.Error);
        }

        void GoOnLeaving(long now)
        {
            bool pressing = Replica.Inputs.Pressing && State.Phase == Phase.Running;
            bool flushed = Connection != null && Replica.AllAcknowledged && !pressing && !Messenger.Owes;
            if (goodbyeUntil == null && (flushed || State.Ended != null || wakeups.AwakeUs >= flushUntil))
            {
                goodbyeUntil = wakeups.AwakeUs + GoodbyeUs;
                // At once, since a game that sees the end may never poll again.
                sender?.Leave(now);
            }
            if (wakeups.AwakeUs >= goodbyeUntil)
                Stop(null);
        }

        void EndHandshake()
        {
            joining?.Dispose();
            joining = null;
        }

        void Disconnect()
        {
            Connection?.Route.Dispose();
            (sender, Replica.Inputs.Time) = (null, null);
        }
    }
}
