"""State hashes, repeated until the relay has counted them."""

from collections import deque

from relayd.client.core.messages import fill_item
from relayd_protocol import datagrams, limits
from relayd_protocol.codes import UpItem

QUEUED_HASHES = 8192


class HashQueue:
    def __init__(self) -> None:
        self._queue: deque[bytes] = deque()
        self._first = 0
        self._before_ending = 0
        """Queued hashes that must reach the relay before a message that may end the match."""

    def __len__(self) -> int:
        return len(self._queue)

    @property
    def holds_back_messages(self) -> bool:
        """Whether a message that may end the match would overtake hashes if it went now."""
        return self._before_ending > limits.HASHES_IN_FLIGHT

    def note_ending(self) -> None:
        self._before_ending = len(self._queue)

    def release_messages(self) -> None:
        self._before_ending = 0

    def add(self, tick: int, value: int) -> None:
        if len(self._queue) < QUEUED_HASHES:
            self._queue.append(datagrams.HASH.pack(tick, value))

    def recount(self) -> None:
        """Each connection counts from 0."""
        self._first = 0

    def acknowledge(self, counted: int) -> None:
        newly = (counted - self._first) & limits.U16
        if newly <= min(len(self._queue), limits.HASHES_IN_FLIGHT):
            self._first = counted
            self._before_ending -= newly
            for _ in range(newly):
                self._queue.popleft()

    def item(self, space: int) -> bytes:
        head = datagrams.HASHES.pack(self._first)
        return fill_item(UpItem.HASHES, head, self._queue, limits.HASHES_IN_FLIGHT, space)
