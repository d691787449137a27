"""The replay window, which also tells how many datagrams were lost."""

from relayd_protocol.limits import REPLAY_WINDOW, U32


class ReplayWindow:
    """Accepts each sequence number once, and none more than 64 behind the newest."""

    __slots__ = ("_holes", "lost", "newest")

    def __init__(self, newest: int) -> None:
        self.newest = newest
        self.lost = 0
        self._holes: set[int] = set()

    def accept(self, sequence: int) -> bool:
        ahead = (sequence - self.newest) & U32
        if ahead == 1:
            self.newest = sequence
        elif 0 < ahead < 1 << 31:
            self.newest = sequence
            self.lost += ahead - 1
            self._holes = {hole for hole in self._holes if self._recent(hole)}
            self._holes.update((sequence - back) & U32 for back in range(1, min(ahead, REPLAY_WINDOW + 1)))
        elif sequence in self._holes and self._recent(sequence):
            self._holes.remove(sequence)
            self.lost -= 1
        else:
            return False
        return True

    def _recent(self, sequence: int) -> bool:
        return (self.newest - sequence) & U32 <= REPLAY_WINDOW
