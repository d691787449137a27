"""Paces bulk data to one peer's link: how much may be on its way, and how soon the next datagram may go.

Both follow what the link is seen to carry. Moderate loss does not lower them, since a wireless link loses
datagrams however slowly they are sent, and a deep queue loses none however fast.
"""

import math
from collections import deque
from dataclasses import dataclass

from relayd_protocol.limits import DATAGRAM_BYTES

_FEWEST, _FIRST, _MOST = 2, 16, 128
"""Datagrams on their way. All must fit the socket's buffer of a game that polls rarely."""
_SHORTEST_ROUND = 12
"""Datagrams. Fewer say too little about a rate."""
_REPORT_DELAY_S = 0.02
"""About how much longer than the shortest round trip it takes to hear of a datagram."""
_CYCLE = 8
"""Rounds for which a rate is remembered. One in so many tries a larger window, in spite of loss."""
_LITTLE_LOSS, _LOSSY_LINK, _MUCH_LOSS, _HEAVY_LOSS = 0.07, 0.2, 0.3, 0.4


@dataclass(slots=True)
class _Round:
    """The time in which about a window's worth of bytes arrives or is lost."""

    began_at: float
    arrived: int = 0
    lost: int = 0
    shortest_rtt_s: float = math.inf


class CongestionWindow:
    """Tell it of each datagram when it is sent, and again when its fate is known. Sizes are in bytes."""

    def __init__(self) -> None:
        self.send_at = -math.inf
        """The next datagram should not go sooner."""
        self._size = float(_FIRST * DATAGRAM_BYTES)
        self._least_size = 0.0
        self._bytes = self._datagrams = 0
        self._base_rtt_s = math.inf
        self._rates: deque[float] = deque(maxlen=_CYCLE)
        self._mean_loss = 0.0
        self._link_loss = 0.0
        """The share that the link loses when it is not overrun."""
        self._gains = math.inf, math.inf
        """Of the last two rounds, since a round ends with some datagrams of the one before."""
        self._round: _Round | None = None
        self._rounds = 0

    @property
    def has_space(self) -> bool:
        return self._bytes + DATAGRAM_BYTES / 2 < self._size and self._datagrams < _MOST

    @property
    def scarce(self) -> bool:
        """Whether the link is short of capacity, as against fast, or slowed by losing so much."""
        return self._slow and self._mean_loss < _MUCH_LOSS

    @property
    def _slow(self) -> bool:
        return self._size < _FIRST * DATAGRAM_BYTES

    @property
    def _rtt_s(self) -> float:
        return self._base_rtt_s + _REPORT_DELAY_S

    def sent(self, size: int, now: float) -> None:
        self._bytes += size
        self._datagrams += 1
        if self._slow:
            # A slow link's queue may not hold two datagrams, so they are spread over the round trip.
            self.send_at = now + self._rtt_s * size / self._size
        # Only a sender that is held back learns what the link can carry.
        if not self._round and (self._slow or not self.has_space):
            self._round = _Round(now)

    def arrived(self, size: int, rtt_s: float) -> None:
        self._remove(size)
        self._base_rtt_s = min(self._base_rtt_s, rtt_s)
        if self._round:
            self._round.arrived += size
            self._round.shortest_rtt_s = min(self._round.shortest_rtt_s, rtt_s)

    def lost(self, size: int) -> None:
        self._remove(size)
        if self._round:
            self._round.lost += size

    def _remove(self, size: int) -> None:
        self._bytes -= size
        self._datagrams -= 1

    def adjust(self, now: float, least_bytes_per_s: float) -> None:
        """Call it after each report from the peer, with the rate below which sending would be useless."""
        ended, least = self._round, max(0.75 * self._size, _SHORTEST_ROUND * DATAGRAM_BYTES)
        if not ended or ended.arrived + ended.lost < least:
            return
        self._round = None
        if not ended.arrived:
            return  # an outage says nothing of the rate
        if self._size <= self._least_size:
            # So small a window builds no queue. If round trips are long all the same, the route has changed.
            self._base_rtt_s = ended.shortest_rtt_s
        rate = ended.arrived / max(now - ended.began_at, self._rtt_s)
        self._note_loss(ended.lost / (ended.arrived + ended.lost))
        self._gains = self._gains[1], self._gain(rate)
        self._rounds += 1
        most = _MOST
        if self._mean_loss > _HEAVY_LOSS:
            self._rates.clear()
            most = _FIRST - 1
        self._rates.append(rate)
        self._least_size = max(least_bytes_per_s * self._rtt_s, _FEWEST * DATAGRAM_BYTES)
        size = min(self._gains[1] * max(self._rates) * self._rtt_s, most * DATAGRAM_BYTES)
        self._size = max(size, self._least_size)

    def _note_loss(self, loss: float) -> None:
        self._mean_loss += (loss - self._mean_loss) / 4
        if self._gains == (1, 1):
            # No more was sent than the link has carried, so sending less would not have helped.
            self._link_loss += (loss - self._link_loss) / 2
        else:
            self._link_loss *= 0.95

    def _gain(self, rate: float) -> float:
        """How many round trips' worth to keep on the way. Above 1 it finds a faster rate, if there is one."""
        if not self._rounds:
            # A link that took the first window almost at once is far from full.
            return _MOST / _FIRST if rate * self._rtt_s > self._size / 3 else 1
        excused = self._link_loss if self._link_loss > _LOSSY_LINK else 0
        has_grown = rate > 1.2 * max(self._rates)
        if self._mean_loss < excused + _LITTLE_LOSS or has_grown or self._rounds % _CYCLE == 0:
            return (1.5 if self._slow else 2) / (1 - excused)
        return 1
