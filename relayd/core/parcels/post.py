"""The relay's end of one client's lanes. It outlasts the client's connections."""

import math
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Protocol

from relayd.core.room.budget import Budget
from relayd.core.storage.snapshots import Quota
from relayd_protocol.codes import Lane, Role
from relayd_protocol.lanes import BytesSource, Lanes, Piece, Receipt
from relayd_protocol.parcels import MessageFrom, Parcel, decode_parcel, encode_parcel

_QUEUED_PARCELS = 256
"""Of the relay's own."""
_MESSAGES_FROM_ONE, _MESSAGE_BYTES = 128, 256 << 10
"""What may wait for a member, from one sender and from all."""
_MESSAGE_OVERHEAD_BYTES = 512 - len(encode_parcel(MessageFrom(0, 0, b"")))
"""Beside its parcel, so that even an empty message counts as 512 bytes while it waits."""
_MESSAGE_BURST_S = 4
TRANSFER_BYTES = 512 << 10
"""The most that a large parcel takes on its way: a full window, and what is yet to be cut into pieces."""


class Upload(Protocol):
    """Takes the bytes of a large parcel as they come."""

    def write(self, data: bytes, /) -> None: ...


class Post(Lanes):
    def __init__(self, number: int, instance: bytes, role: Role, player: int, memory: Quota) -> None:
        """`memory` is the room's."""
        super().__init__()
        self.number = number
        """Its name in a WELCOME, by which the client can tell that it is still the same one."""
        self.instance = instance
        self.role = role
        self.player = player
        self.connected = False
        self.runs_world = False
        self.upload: Upload | None = None
        """Of the large parcel that is coming in, unless nobody wants it."""
        self.message_budget = Budget(_MESSAGE_BURST_S)
        self.verdict: bytes | None = None
        """What has come of a referee's."""
        self._waiting: Counter[int] = Counter()
        """Queued messages, by sender."""
        self._waiting_bytes = 0
        self._memory = Quota(math.inf, memory)
        self._share = 0.5 if role is Role.SPECTATOR else 1
        """Spectators cannot take the memory that players need."""
        self._transfers: set[str] = set()
        """The directions for which memory is set aside."""

    def close(self) -> None:
        """For good. It lets go of its parcels, since a vote or a request may still refer to it."""
        self._memory.spend(-self._memory.used_bytes)
        self._transfers.clear()
        super().__init__()  # empty lanes

    # Large parcels

    def take_piece(self, piece: Piece) -> list[Piece]:
        """With no memory to hold it in, the piece is as good as lost."""
        if piece.lane is Lane.LARGE and piece.data and not self._set_aside("up"):
            return []
        ready = super().take_piece(piece)
        if not self.receipt().large_held:
            self._release("up")
        return ready

    def begin_download(self) -> bool:
        """Returns whether there is memory for one. That is set aside until all of it is confirmed."""
        return self._set_aside("down")

    def take_receipt(self, receipt: Receipt, now: float, rtt_s: float) -> None:
        super().take_receipt(receipt, now, rtt_s)
        if not self.large.busy:
            self._release("down")

    def _set_aside(self, direction: str) -> bool:
        if direction not in self._transfers and self._memory.has_space(TRANSFER_BYTES, self._share):
            self._memory.spend(TRANSFER_BYTES)
            self._transfers.add(direction)
        return direction in self._transfers

    def _release(self, direction: str) -> None:
        if direction in self._transfers:
            self._transfers.remove(direction)
            self._memory.spend(-TRANSFER_BYTES)

    # Small parcels

    def send(self, parcel: Parcel) -> None:
        """A small one. It is dropped if the client has long stopped confirming them."""
        if len(self.small.queue) - self._waiting.total() < _QUEUED_PARCELS:
            self.small.add(encode_parcel(parcel))

    def take_message(self, sender: int, parcel: bytes) -> bool:
        """Returns whether there was space for it."""
        size = len(parcel) + _MESSAGE_OVERHEAD_BYTES
        has_space = (
            self._waiting[sender] < _MESSAGES_FROM_ONE
            and self._waiting_bytes + size <= _MESSAGE_BYTES
            and self._memory.has_space(size, self._share)
        )
        if has_space:
            self._queue_message(sender, parcel)
        return has_space

    def _queue_message(self, sender: int, parcel: bytes) -> None:
        size = len(parcel) + _MESSAGE_OVERHEAD_BYTES
        self._waiting[sender] += 1
        self._waiting_bytes += size
        self._memory.spend(size)
        self.small.queue.append(_Message(parcel, partial(self._note_sent, sender, size)))

    def take_over(self, older: "Post") -> None:
        """The member has a new client, which gets the messages that the older one never confirmed."""
        self.message_budget, unconfirmed = older.message_budget, older.small.unconfirmed()
        older.close()
        for parcel in unconfirmed:
            if isinstance(message := decode_parcel(parcel), MessageFrom):
                # No limit applies: it is in memory already, and its sender could not be told now.
                self._queue_message(message.player, parcel)

    def _note_sent(self, sender: int, size: int) -> None:
        self._waiting -= Counter([sender])
        self._waiting_bytes -= size
        self._memory.spend(-size)


class _Message(BytesSource):
    def __init__(self, parcel: bytes, on_sent: Callable[[], None]) -> None:
        super().__init__(parcel)
        self._on_sent = on_sent

    def read(self, most: int) -> bytes:
        self._on_sent()
        return super().read(most)
