#nullable enable
using System;

namespace Relayd.Core
{
    /// <summary>
    /// How often the client gets to run. A game that is loading may not poll for many seconds.
    /// </summary>
    internal sealed class Wakeups
    {
        /// <summary>A longer gap is an absence, not the game's pace.</summary>
        public const long AwayUs = 125 * Us.Ms;

        long ranAt;
        double gapUs;

        public Wakeups(long now) => ranAt = now;

        /// <summary>A clock for time-outs, which all but stands still during an absence.</summary>
        public long AwakeUs { get; private set; }

        /// <summary>Whether what is being read now may have waited long in the socket.</summary>
        public bool WasAway { get; private set; }

        /// <summary>A high estimate of how late the next run may be for what falls due now.</summary>
        public long LatenessUs => (long)(1.1 * gapUs);

        public void Wake(long now)
        {
            long gap = now - ranAt;
            (ranAt, WasAway) = (now, gap > AwayUs);
            AwakeUs += Math.Min(gap, 2 * AwayUs);
            gap = Math.Min(gap, AwayUs);
            gapUs = Math.Max(gap, gapUs - gap / 20.0);
        }
    }
}
