#nullable enable
namespace Relayd.Protocol
{
    /// <summary>Lets each sequence number through once.</summary>
    internal sealed class ReplayWindow
    {
        const int Width = 64;

        // Bit n is for the number n + 1 behind the newest.
        ulong seen = ulong.MaxValue;

        public ReplayWindow(uint first) => Newest = first;

        public uint Newest { get; private set; }
        public long Lost { get; private set; }

        public bool Accept(uint sequence)
        {
            int ahead = (int)(sequence - Newest);
            if (ahead > 0)
            {
                seen = ahead > Width ? 0 : ((seen << 1) | 1) << (ahead - 1);
                Lost += ahead - 1;
                Newest = sequence;
                return true;
            }
            if (ahead == 0 || ahead < -Width)
                return false;
            ulong bit = 1UL << (-ahead - 1);
            if ((seen & bit) != 0)
                return false;
            seen |= bit;
            Lost--;
            return true;
        }
    }
}
