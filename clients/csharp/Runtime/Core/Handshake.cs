#nullable enable
using System;
using System.Collections.Generic;
using Relayd.Protocol;

namespace Relayd.Core
{
    /// <summary>Gets a cookie from a relay, then repeats one request until it is answered.</summary>
    internal abstract class Handshake : IDisposable
    {
        public const long PatienceUs = 4500 * Us.Ms;
        const long RepeatUs = 150 * Us.Ms, AnswerUs = 1200 * Us.Ms, RedialUs = 3 * Us.Second;

        protected readonly Writer Datagram = new Writer();
        readonly INetwork network;
        readonly List<Address> unresolved = new List<Address>();
        readonly List<IRoute> routes = new List<IRoute>();
        Address[] addresses = Array.Empty<Address>();
        byte[] nonce = Array.Empty<byte>();
        long dialedAt, repeatAt, challengedAt, lastHelloAt;
        long? firstHelloAt;

        protected Handshake(INetwork network) => this.network = network;

        public RelayError? Failure { get; protected set; }
        public long RttUs { get; private set; }

        /// <summary>The route that the CHALLENGE came by, once one has.</summary>
        public IRoute? Route { get; private set; }

        protected long GiveUpAt { get; set; }
        protected RelayError? LastRefusal { get; set; }
        protected bool HasOtherRoutes => routes.Count + unresolved.Count > 1;

        protected RelayError Silence => new RelayError(
            ErrorCode.NetworkError,
            $"no answer from {addresses[0]}" + (network.Trouble == "" ? "" : $": {network.Trouble}"));

        public virtual void Step(long now)
        {
            if (now >= GiveUpAt)
                Failure ??= GiveUp();
            if (Failure != null)
                return;
            if (Route != null && now - challengedAt > AnswerUs + RttUs)
                StartOver(now);
            else if (Route == null && now - Math.Max(dialedAt, challengedAt) > RedialUs)
                Dial(addresses, now); // The device may be on another network by now.
            Resolve(now);
            if (now < repeatAt || routes.Count == 0)
                return;
            repeatAt = now + RepeatUs;
            foreach (IRoute route in routes)
                if (Route == null || Route == route)
                    route.Send(Datagram);
            lastHelloAt = now;
            firstHelloAt ??= now;
        }

        /// <summary>False if the datagram is malformed, or belongs to no attempt under way.</summary>
        public bool Receive(IRoute route, byte[] data, int length, long now)
        {
            DatagramKind kind = Wire.KindOf(data, length);
            if (kind == DatagramKind.Foreign || Failure != null || !routes.Contains(route))
                return false;
            try
            {
                var fields = new Reader(data, Wire.PrefixBytes, length - Wire.PrefixBytes);
                if (!fields.Bytes(Wire.NonceBytes).SequenceEqual(nonce))
                    return false;
                if (kind != DatagramKind.Challenge)
                    return OnAnswer(route, kind, fields, data, length, now);
                if (Route == null)
                    OnChallenge(route, new Challenge(nonce, fields), now);
                return true;
            }
            catch (MalformedException)
            {
                return false;
            }
        }

        /// <summary>Closes every route that has not been taken.</summary>
        public void Dispose()
        {
            routes.ForEach(route => route.Dispose());
            routes.Clear();
            unresolved.Clear();
        }

        protected abstract void WriteRequest(Challenge challenge);

        /// <summary>False if the datagram is no answer.</summary>
        protected abstract bool OnAnswer(
            IRoute route, DatagramKind kind, Reader fields, byte[] data, int length, long now);

        protected virtual RelayError GiveUp() => LastRefusal ?? Silence;

        protected static Reader Untagged(Reader fields) => fields.Left >= Wire.TagBytes
            ? fields.Take(fields.Left - Wire.TagBytes)
            : throw new MalformedException("the tag is cut short");

        protected void Dial(Address[] addresses, long now)
        {
            Dispose();
            (this.addresses, dialedAt) = (addresses, now);
            unresolved.AddRange(addresses);
            StartOver(now);
        }

        protected void StartOver(long now, bool pause = false)
        {
            nonce = network.Random(Wire.NonceBytes);
            (Route, firstHelloAt, repeatAt) = (null, null, pause ? now + RepeatUs : now);
            Challenge.WriteHello(Datagram, nonce);
        }

        /// <summary>The caller owns the route from now on.</summary>
        protected IRoute Take(IRoute route)
        {
            routes.Remove(route);
            return route;
        }

        void OnChallenge(IRoute route, Challenge challenge, long now)
        {
            // After a long silence it is the last HELLO that got through, not the first.
            long sinceFirst = now - (firstHelloAt ?? now);
            RttUs = sinceFirst < 500 * Us.Ms ? sinceFirst : now - lastHelloAt;
            (Route, challengedAt, repeatAt) = (route, now, now);
            WriteRequest(challenge);
        }

        void Resolve(long now)
        {
            for (int index = unresolved.Count - 1; index >= 0; index--)
                if (network.Open(unresolved[index]) is IRoute[] opened)
                {
                    unresolved.RemoveAt(index);
                    routes.AddRange(opened);
                    repeatAt = now;
                }
        }
    }
}
