"""Fills the gaps that clients report, from the log, in rounds that each wait for the client's next report."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from weakref import WeakKeyDictionary

from relayd.core.hosting.hosted import HostedRoom
from relayd.core.hosting.peer import Peer
from relayd.core.room.log import RoomLog
from relayd_protocol.codes import ErrorCode
from relayd_protocol.limits import RECORD_BYTES

_FEWEST, _FIRST, _MOST = 16, 64, 128
"""Datagrams in a round. A whole round must fit the socket's buffer of a game that polls rarely."""
_CONGESTED = 0.35
"""A path that lost this share of a round is taken to be overloaded by it, and not just lossy."""
_TURN_DATAGRAMS = 2
_TURNS = 2


@dataclass(slots=True)
class Round:
    gaps: deque[tuple[int, int]]
    """Still to fill, each as its first record and its end."""
    size: int
    datagrams: int = 0
    records: int = 0
    reached: int = 0
    arrives_at: float = 0
    """From then on, a client's report takes the whole round into account."""

    def next_size(self, gaps: deque[tuple[int, int]]) -> int:
        if self.datagrams < self.size:
            return self.size
        lost = sum(min(end, self.reached) - first for first, end in gaps if first < self.reached)
        return max(self.size // 2, _FEWEST) if lost > _CONGESTED * self.records else min(self.size * 2, _MOST)


class Repairs:
    def __init__(self) -> None:
        self.rounds: dict[Peer, tuple[HostedRoom, Round]] = {}
        """Those under way, in the order of their next turns."""
        self._newest: WeakKeyDictionary[Peer, Round] = WeakKeyDictionary()

    def request(
        self, hosted: HostedRoom, peer: Peer, reported: Iterable[tuple[int, int]], now: float
    ) -> None:
        """Starts a round, unless the gaps were reported before the last one could have arrived."""
        last, head = self._newest.get(peer), peer.feed.head
        if peer in self.rounds or (last and now < last.arrives_at):
            return
        gaps = deque((first, min(first + count, head)) for first, count in reported if count and first < head)
        if gaps:
            self._newest[peer] = Round(gaps, last.next_size(gaps) if last else _FIRST)
            self.rounds[peer] = hosted, self._newest[peer]

    def work(self, now: float) -> None:
        for _ in range(min(_TURNS, len(self.rounds))):
            self._take_turn(next(iter(self.rounds)), now)

    def _take_turn(self, peer: Peer, now: float) -> None:
        hosted, current = self.rounds.pop(peer)
        if not hosted.membership.peer_of(peer.connection):
            return
        for _ in range(_TURN_DATAGRAMS):
            first, end = current.gaps.popleft()
            body, count = _fill(hosted.room.log, first, end)
            if not count:
                hosted.membership.drop([peer], ErrorCode.HISTORY_LOST)
                return
            peer.connection.send(first, body)
            current.datagrams += 1
            current.records += count
            current.reached = first + count
            if current.reached < end:
                current.gaps.appendleft((current.reached, end))
            if not current.gaps or current.datagrams == current.size:
                current.arrives_at = now + min(peer.connection.rtt_ms / 1000, 1) + 0.01
                return
        self.rounds[peer] = hosted, current


def _fill(log: RoomLog, first: int, end: int) -> tuple[bytes, int]:
    """As many of the records as fit in a datagram, and their number."""
    body, count = bytearray(), 0
    while first + count < end and (records := log.read(first + count, end)):
        for record in records:
            if len(body) + len(record) > RECORD_BYTES:
                return bytes(body), count
            body += record
            count += 1
    return bytes(body), count
