"""Sends a room's log to its connections."""

from collections import defaultdict, deque

from relayd.core.connection import NO_LAG, Connection
from relayd.core.context import Datagram
from relayd.core.room.log import RoomLog
from relayd_protocol.datagrams import DOWN, DOWN_PREFIX
from relayd_protocol.limits import RECORD_BYTES, REDUNDANCY, U32


class Feed:
    """The connections that may read the log up to one point."""

    def __init__(self, log: RoomLog, outbox: list[Datagram]) -> None:
        self.connections: list[Connection] = []
        self.head = 0
        """Records that these connections may have."""
        self.epoch_us = 0
        self.log = log
        self._outbox = outbox

    def send_newest(self, heartbeat: bytes = b"") -> None:
        """One datagram each: the newest record, and as many unacknowledged ones as each asked for."""
        head = self.head
        by_count: defaultdict[int, list[Connection]] = defaultdict(list)
        for connection in self.connections:
            count = head - connection.acked
            by_count[connection.redundancy + 1 if count > connection.redundancy else count].append(connection)
        for count, connections in by_count.items():
            first, body = self._newest(min(count, REDUNDANCY + 1))
            if len(body) + len(heartbeat) > RECORD_BYTES:
                self.send(connections, head, heartbeat)
            else:
                body += heartbeat
            self.send(connections, first, body)

    def _newest(self, count: int) -> tuple[int, bytes]:
        """The first number and the bytes of up to `count` records that end at the head."""
        first = self.head - max(count, 0)
        records: list[bytes] = []
        while first + len(records) < self.head:
            more = self.log.read(first + len(records), self.head)
            if not more:
                return self.head, b""
            records += more
        while len(body := b"".join(records)) > RECORD_BYTES:
            del records[0]
            first += 1
        return first, body

    def send(self, connections: list[Connection], first: int, body: bytes) -> None:
        """Runs once per player per tick, so it keeps to locals and makes no call that it can avoid."""
        pack, post, epoch_us, first = DOWN.pack, self._outbox.append, self.epoch_us, first & U32
        for connection in connections:
            connection.sequence = sequence = (connection.sequence + 1) & U32
            lag_us, connection.lag_us = connection.lag_us & U32, NO_LAG
            lost = connection.window.lost & 0xFF
            header = pack(
                DOWN_PREFIX, connection.id, sequence, lag_us, epoch_us, first, connection.hashes, lost
            )
            post((connection.down.seal(header + body), connection.path))


class Delay:
    """How much of the log is old enough for spectators."""

    def __init__(self, delay_s: float, records: int, records_per_s: int, now: float) -> None:
        self._delay_s = delay_s
        # A recovered log has no times, so its newest records are taken to have come as fast as records can.
        recent = min(records, int(delay_s * records_per_s) + 1) if delay_s else 0
        self._visible = records - recent
        self._marks = deque((now - age / records_per_s, records - age) for age in reversed(range(recent)))

    def visible(self, records: int, now: float) -> int:
        marks = self._marks
        if records > (marks[-1][1] if marks else self._visible):
            marks.append((now, records))
        while marks and marks[0][0] <= now - self._delay_s:
            self._visible = marks.popleft()[1]
        return self._visible
