#nullable enable
using System;
using Relayd.Protocol;

namespace Relayd.Core
{
    /// <summary>Decides when an UP datagram goes, and what it carries.</summary>
    internal sealed class Sender
    {
        // The rest of an UP holds all the hashes in flight and the largest message.
        const int MostBytes = 480;
        const long CopyGapUs = 3 * Us.Ms, BlindUs = 500 * Us.Ms;

        public readonly Connection Connection;
        readonly Replica replica;

        // The ticks whose time has come and that may still make it. None if last is below first.
        long first, last = -1;
        long sentThrough = -1, copyAt;
        int copies, copiesOwed;
        uint epochUs;

        public Sender(Connection connection, Replica replica) =>
            (Connection, this.replica) = (connection, replica);

        /// <summary>Sends all that is due within the lateness, since the next run may be that late.</summary>
        public void Step(long now, long latenessUs, bool leaving)
        {
            long soon = now + latenessUs;
            PlanInputs(now, soon);
            long pauseUs = Us.Ms * (
                replica.Inbox.HasGap || Connection.Proof != null ? 15
                : !replica.AllAcknowledged || leaving || !Connection.Clock.HasSample ? 40
                : 100);
            while (InputIsDue(soon) || now - Connection.SentAt >= pauseUs)
                SendUp(now, leaving);
        }

        public void SendLeave(long now)
        {
            StopInputs();
            SendUp(now, leaving: true);
        }

        void SendUp(long now, bool leaving)
        {
            Writer up = Connection.BeginUp(replica.Acked, now);
            WriteInputs(up, replica.Controls, now);
            if (Connection.Proof is ulong proof)
                up.U8((byte)UpItem.Proof).U16(sizeof(ulong)).U64(proof);
            Connection.Proof = null;
            if (leaving)
                up.U8((byte)UpItem.Leave).U16(0);
            replica.Inbox.WriteGaps(up);
            replica.Hashes.Write(up);
            if (!replica.Hashes.HoldsBackMessages)
                replica.Messages.Write(up);
            Connection.Send();
        }

        void StopInputs() => (first, last, sentThrough, copiesOwed) = (0, -1, -1, 0);

        void PlanInputs(long now, long soon)
        {
            Clock clock = Connection.Clock;
            RoomState state = replica.State;
            if (clock.EpochUs != epochUs)
                StopInputs();
            (epochUs, copies) = (clock.EpochUs, Connection.Copies);
            if (!replica.Seated || state.Phase != Phase.Running || epochUs == 0 || !clock.HasSample)
            {
                StopInputs();
                return;
            }

            int rate = state.Opened!.Options.TickRate;
            long heard = replica.TicksHeardOf, sendBy = clock.SendBy(heard, rate, now);
            double TicksUntil(long time) => (double)(time - sendBy) * rate / Us.Second;
            first = Math.Max(state.Tick, heard + (long)Math.Ceiling(TicksUntil(now - clock.SlackUs)));
            last = heard + (long)Math.Floor(TicksUntil(soon + (copies - 1) * CopyGapUs));
            last = Math.Min(last, heard + (clock.RttUs + BlindUs) * rate / Us.Second);
            last = Math.Min(last, state.Tick + Controls.Reach - 1);
        }

        // A copy that cannot wait for the next run goes in this one.
        bool InputIsDue(long soon) =>
            first <= last && (sentThrough < last || (copiesOwed > 0 && copyAt <= soon));

        void WriteInputs(Writer up, Controls controls, long now)
        {
            if (last < first)
            {
                up.I64(0).U8(0).U8(0);
                return;
            }
            // Where not all fit, the newest go, but never before those that have not gone at all.
            int most = MostBytes / controls.InputBytes;
            long from = Math.Max(first, Math.Min(sentThrough + 1, last - most + 1));
            long through = Math.Min(last, from + most - 1);
            up.I64(from).U8((byte)controls.InputBytes).U8((byte)(through - from + 1));
            for (long tick = from; tick <= through; tick++)
                up.Bytes(controls.Stamp(tick));
            copiesOwed = through > sentThrough ? copies - 1 : copiesOwed - 1;
            (sentThrough, copyAt) = (Math.Max(sentThrough, through), now + CopyGapUs);
        }
    }
}
