"""Commands and requests, repeated until the log shows them."""

from collections import deque
from itertools import islice

from relayd_protocol import datagrams, limits, wire
from relayd_protocol.codes import ErrorCode, PieceFlag, Request, UpItem
from relayd_protocol.errors import UsageError

QUEUED_MESSAGES = 1024
"""Requests, and 128-byte pieces of commands."""


class MessageQueue:
    def __init__(self) -> None:
        self.first = 0
        """The oldest queued message's number, once a WELCOME has said where this seat's numbers stand."""
        self._queue: deque[bytes] = deque()

    def __len__(self) -> int:
        return len(self._queue)

    def add_request(self, request: Request, target: int | None = None) -> None:
        self._add(request, [b"" if target is None else datagrams.MESSAGE_TARGET.pack(target)])

    def add_pieces(self, request: Request, data: bytes) -> None:
        pieces = []
        for at in range(0, len(data) or 1, limits.PIECE_BYTES):
            end = at + limits.PIECE_BYTES
            flags = PieceFlag.FIRST * (at == 0) | PieceFlag.LAST * (end >= len(data))
            pieces.append(datagrams.MESSAGE_PIECE.pack(flags) + data[at:end])
        self._add(request, pieces)

    def _add(self, request: Request, bodies: list[bytes]) -> None:
        if len(self._queue) + len(bodies) > QUEUED_MESSAGES:
            raise UsageError(ErrorCode.RATE_LIMITED, "the command queue is full; poll, and try again later")
        self._queue.extend(wire.item(request.number, body) for body in bodies)

    def acknowledge(self, number: int) -> bool:
        """The log shows the seat's message of that number. False if it was an earlier client's."""
        if number != self.first or not self._queue:
            return False
        self._queue.popleft()
        self.first += 1
        return True

    def drop_all(self) -> list[Request]:
        dropped = [Request.from_number(message[0]) for message in self._queue]
        self._queue.clear()
        return dropped

    def item(self, space: int) -> bytes:
        head = datagrams.MESSAGES.pack(self.first)
        return fill_item(UpItem.MESSAGES, head, self._queue, limits.MESSAGES_IN_FLIGHT, space)


def fill_item(kind: UpItem, head: bytes, queue: deque[bytes], most: int, space: int) -> bytes:
    """An item with as much of the queue as fits in `space`, or no bytes if nothing does."""
    body = head
    for queued in islice(queue, most):
        if wire.ITEM.size + len(body) + len(queued) > space:
            break
        body += queued
    return wire.item(kind, body) if body != head else b""
