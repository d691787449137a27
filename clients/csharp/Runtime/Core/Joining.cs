#nullable enable
using System;
using Relayd.Protocol;

namespace Relayd.Core
{
    /// <summary>The handshake that takes a seat or retakes it, through refusals and redirects.</summary>
    internal sealed class Joining : Handshake
    {
        const int MostRedirects = 8;
        const long HelloAfterRedirectUs = 1500 * Us.Ms, AnswerAfterRedirectUs = 3 * Us.Second;
        const long DoubtUs = 3 * Us.Second;

        readonly Credentials credentials;
        readonly Join join;
        readonly RoomState state;
        Keys? keys;
        int redirects;
        long redirectedAt;

        // When an unsigned refusal of an automatic resume is believed, unless the relay says otherwise.
        long? believeAt;

        public Joining(INetwork network, Credentials credentials, RoomState state, long patienceUs, long now)
            : base(network)
        {
            (this.credentials, this.state, join) = (credentials, state, credentials.Join);
            GiveUpAt = now + patienceUs;
            Dial(credentials.Addresses, now);
        }

        /// <summary>Once a JOIN is out, the relay may have replaced the old connection.</summary>
        public bool HasSentJoin => keys != null;

        public Connection? Connection { get; private set; }

        bool Automatic => join.Method == Method.AutoResume;

        public override void Step(long now)
        {
            if (now >= believeAt)
                Failure ??= LastRefusal;
            long waitUs = Route == null ? HelloAfterRedirectUs : AnswerAfterRedirectUs;
            if (join.Hops > 0 && now - redirectedAt > waitUs)
                FallBack(now);
            base.Step(now);
        }

        protected override RelayError GiveUp() => Automatic
            ? new RelayError(ErrorCode.ReconnectFailed, $"could not resume: {base.GiveUp().Message}")
            : base.GiveUp();

        protected override void WriteRequest(Challenge challenge)
        {
            keys = new Keys(credentials.Secret, challenge.ClientNonce, challenge.ServerNonce);
            (join.Records, join.Digest, join.Checksum) = (state.Records, state.Digest, state.Checksum);
            join.RttMs = (ushort)Math.Min(RttUs / Us.Ms, ushort.MaxValue);
            join.Write(Datagram, challenge, keys.Up);
        }

        protected override bool OnAnswer(
            IRoute route, DatagramKind kind, Reader fields, byte[] data, int length, long now)
        {
            bool signed = Route != null && keys!.Signed(data, length);
            fields = Untagged(fields);
            if (kind == DatagramKind.Refused)
                OnRefusal(route, new RelayError(Wire.ErrorOf(fields.U8()), fields.Text()), signed, now);
            else if (kind == DatagramKind.Redirect && signed)
                Follow(new Redirect(fields), now);
            else if (kind == DatagramKind.Welcome && signed)
                Connection = new Connection(new Welcome(fields), Take(Route!), keys!, RttUs);
            else
                return false;
            return true;
        }

        void Follow(Redirect redirect, long now)
        {
            if (++redirects > MostRedirects)
            {
                Failure = LastRefusal ?? new RelayError(ErrorCode.Unavailable, "redirected too many times");
                return;
            }
            join.Hops++;
            (redirectedAt, GiveUpAt) = (now, now + PatienceUs);
            Dial(new[] { redirect.Node }, now);
        }

        void FallBack(long now)
        {
            join.Hops = 0;
            Dial(credentials.Addresses, now);
        }

        void OnRefusal(IRoute route, RelayError refusal, bool signed, long now)
        {
            LastRefusal = refusal;
            if (signed)
                believeAt = null;
            if (!signed && refusal.Code == ErrorCode.RateLimited)
                return;
            if (refusal.Retryable && join.Hops > 0)
                FallBack(now);
            else if (!signed && HasOtherRoutes)
            {
                Take(route).Dispose();
                StartOver(now);
            }
            else if (!signed && Automatic)
                believeAt ??= now + DoubtUs;
            else if (refusal.Retryable && Automatic)
                StartOver(now, pause: true);
            else
                Failure = refusal;
        }
    }
}
