"""What a client repeats until it is acknowledged: messages, by the log, and state hashes, by a count."""

from collections import deque
from itertools import islice

from relayd_protocol import datagrams, limits, wire
from relayd_protocol.codes import ErrorCode, PieceFlag, Request, UpItem
from relayd_protocol.errors import UsageError

QUEUED_MESSAGES = 1024
"""Requests, and 128-byte pieces of commands."""
QUEUED_HASHES = 8192


class Outbox:
    def __init__(self) -> None:
        self.first_message = 0
        """The oldest queued message's number, once a WELCOME has said where this seat's numbers stand."""
        self.messages: deque[bytes] = deque()
        self.hashes: deque[bytes] = deque()
        self._first_hash = 0
        self._hashes_before_end = 0
        """Queued hashes that must reach the relay before a message that may end the match."""

    def request(self, request: Request, target: int | None = None) -> None:
        self._queue(request, [b"" if target is None else datagrams.MESSAGE_TARGET.pack(target)])

    def send(self, request: Request, data: bytes) -> None:
        pieces = []
        for at in range(0, len(data) or 1, limits.PIECE_BYTES):
            end = at + limits.PIECE_BYTES
            flags = PieceFlag.FIRST * (at == 0) | PieceFlag.LAST * (end >= len(data))
            pieces.append(datagrams.MESSAGE_PIECE.pack(flags) + data[at:end])
        self._queue(request, pieces)

    def _queue(self, request: Request, bodies: list[bytes]) -> None:
        if len(self.messages) + len(bodies) > QUEUED_MESSAGES:
            raise UsageError(ErrorCode.RATE_LIMITED, "the command queue is full; poll, and try again later")
        self.messages.extend(wire.item(request.number, body) for body in bodies)
        if request in (Request.REPORT, Request.END):
            self._hashes_before_end = len(self.hashes)

    def hurry(self) -> None:
        """Time is short, and messages matter more than hashes."""
        self._hashes_before_end = 0

    def report_hash(self, tick: int, value: int) -> None:
        if len(self.hashes) < QUEUED_HASHES:
            self.hashes.append(datagrams.HASH.pack(tick, value))

    def connected(self) -> None:
        """Each connection counts hashes from 0."""
        self._first_hash = 0

    def message_logged(self, number: int) -> bool:
        """Whether that message was this client's, and not an earlier one's in the same seat."""
        if number != self.first_message or not self.messages:
            return False
        self.messages.popleft()
        self.first_message += 1
        return True

    def hashes_received(self, count: int) -> None:
        newly = (count - self._first_hash) & limits.U16
        if newly <= min(len(self.hashes), limits.HASHES_IN_FLIGHT):
            self._first_hash = count
            self._hashes_before_end -= newly
            for _ in range(newly):
                self.hashes.popleft()

    def items(self, space: int) -> bytes:
        head = datagrams.HASHES.pack(self._first_hash)
        items = _fit(UpItem.HASHES, head, self.hashes, limits.HASHES_IN_FLIGHT, space)
        if self._hashes_before_end <= limits.HASHES_IN_FLIGHT:
            head = datagrams.MESSAGES.pack(self.first_message)
            items += _fit(UpItem.MESSAGES, head, self.messages, limits.MESSAGES_IN_FLIGHT, space - len(items))
        return items


def _fit(kind: UpItem, head: bytes, queue: deque[bytes], most: int, space: int) -> bytes:
    body = head
    for entry in islice(queue, most):
        if wire.ITEM.size + len(body) + len(entry) > space:
            break
        body += entry
    return wire.item(kind, body) if body != head else b""
