#nullable enable
using System;
using Relayd.Protocol;

namespace Relayd.Core
{
    /// <summary>Which ticks' inputs go in an UP, and when one is due for their sake.</summary>
    internal sealed class InputSchedule
    {
        // The rest of an UP holds all the hashes in flight and the largest message.
        const int MostBytes = 480;
        const long CopyGapUs = 3 * Us.Ms, BlindUs = 500 * Us.Ms;

        // The ticks whose time has come and that may still make it. None if last is below first.
        long first, last = -1;
        long sentThrough = -1, copyAt;
        int copies, copiesOwed;
        uint epochUs;

        public void Stop() => (first, last, sentThrough, copiesOwed) = (0, -1, -1, 0);

        /// <summary>
        /// The client will have run again by <c>soon</c>, so what is due before then goes now.
        /// </summary>
        public void Plan(Connection connection, Replica replica, long now, long soon)
        {
            Clock clock = connection.Clock;
            RoomState state = replica.State;
            if (clock.EpochUs != epochUs)
                Stop();
            (epochUs, copies) = (clock.EpochUs, connection.Copies);
            if (!replica.Seated || state.Phase != Phase.Running || epochUs == 0 || !clock.HasSample)
            {
                Stop();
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

        /// <summary>A copy that cannot wait for the next run goes in this one.</summary>
        public bool IsDue(long soon) =>
            first <= last && (sentThrough < last || (copiesOwed > 0 && copyAt <= soon));

        public void Write(Writer up, Controls controls, long now)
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
