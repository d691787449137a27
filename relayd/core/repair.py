"""Fills the gaps that clients report, from the log, a little at a time."""

from collections import deque
from weakref import WeakKeyDictionary

from relayd.core.connection import Connection
from relayd_protocol.codes import ErrorCode
from relayd_protocol.limits import RECORD_BYTES

ROUND_DATAGRAMS = 64
"""Sent before a client has to report its gaps again, a round trip later."""
_TURN_DATAGRAMS = 2
_TURNS = 2


class Repairs:
    def __init__(self) -> None:
        self.rounds: dict[Connection, tuple[deque[tuple[int, int]], int]] = {}
        """Gaps still to fill and datagrams still allowed, in the order of the connections' next turns."""
        self._next_round_at: WeakKeyDictionary[Connection, float] = WeakKeyDictionary()

    def request(self, connection: Connection, gaps: list[tuple[int, int]], now: float) -> None:
        """Starts a round, unless the gaps were reported before the last one could have arrived."""
        if connection not in self.rounds and now >= self._next_round_at.get(connection, now):
            head = connection.feed.head
            ranges = deque(
                (first, min(first + count, head)) for first, count in gaps if count and first < head
            )
            if ranges:
                self.rounds[connection] = ranges, ROUND_DATAGRAMS

    def work(self, now: float) -> None:
        for _ in range(min(_TURNS, len(self.rounds))):
            if self.rounds:
                self._take_turn(next(iter(self.rounds)), now)

    def _take_turn(self, connection: Connection, now: float) -> None:
        gaps, allowed = self.rounds.pop(connection)
        for _ in range(_TURN_DATAGRAMS):
            first, end = gaps.popleft()
            body, count = _fill(connection, first, end)
            if not count:
                connection.hosted.dismiss(connection, ErrorCode.HISTORY_LOST)
                return
            connection.feed.send([connection], first, body)
            if first + count < end:
                gaps.appendleft((first + count, end))
            allowed -= 1
            if not gaps or not allowed:
                self._next_round_at[connection] = now + min(connection.rtt_ms / 1000, 1) + 0.01
                return
        self.rounds[connection] = gaps, allowed


def _fill(connection: Connection, first: int, end: int) -> tuple[bytes, int]:
    """As many of the records as fit in a datagram, and their number."""
    body, count = bytearray(), 0
    while first + count < end and (records := connection.feed.log.read(first + count, end)):
        for record in records:
            if len(body) + len(record) > RECORD_BYTES:
                return bytes(body), count
            body += record
            count += 1
    return bytes(body), count
