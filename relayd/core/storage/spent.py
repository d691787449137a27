"""Spent tickets, in one file for each minute in which some stop being valid."""

import itertools
import math
from collections.abc import Iterator
from contextlib import closing
from hashlib import sha256

from relayd.core.storage.disk import Disk
from relayd_protocol.codes import ErrorCode
from relayd_protocol.errors import RelayError
from relayd_protocol.limits import TICKET_LIFE_S, TICKET_SKEW_S

CAPACITY = 200_000
_MARK_BYTES = 16
_LONGEST_GOOD_S = TICKET_LIFE_S + 2 * TICKET_SKEW_S
"""No ticket is accepted for longer."""


class SpentTickets:
    def __init__(self, disk: Disk) -> None:
        self._disk = disk
        self._by_expiry: dict[int, set[bytes]] = {}
        self._idle_since: dict[int, float] = {}
        """By expiry, on the monotonic clock: since when this process has added no ticket to that minute."""
        for name in disk.names("spent"):
            data = disk.load(f"spent/{name}")
            self._by_expiry[int(name)] = {
                data[at : at + _MARK_BYTES] for at in range(0, len(data) - _MARK_BYTES + 1, _MARK_BYTES)
            }

    def __len__(self) -> int:
        return sum(map(len, self._by_expiry.values()))

    def __iter__(self) -> Iterator[bytes]:
        """The marks of the spent tickets."""
        return itertools.chain.from_iterable(self._by_expiry.values())

    def __contains__(self, jti: str) -> bool:
        mark = ticket_mark(jti)
        return any(mark in marks for marks in self._by_expiry.values())

    def check_space(self) -> None:
        if len(self) >= CAPACITY:
            raise RelayError(ErrorCode.SERVER_FULL, "the relay's table of spent tickets is full")

    def spend(self, jti: str, good_until: float) -> None:
        self.check_space()
        expiry = math.ceil(good_until / 60) * 60
        with closing(self._disk.open(f"spent/{expiry}")) as file:
            if torn := file.size % _MARK_BYTES:
                file.truncate(file.size - torn)
            file.append(ticket_mark(jti))
        self._by_expiry.setdefault(expiry, set()).add(ticket_mark(jti))
        self._idle_since.pop(expiry, None)

    def expire(self, now: float, wall_now: float) -> None:
        """Both clocks must agree that a ticket is over, since the wall clock may step forward and back."""
        for expiry in list(self._by_expiry):
            idle_s = now - self._idle_since.setdefault(expiry, now)
            if expiry < wall_now and idle_s > _LONGEST_GOOD_S:
                self._disk.remove(f"spent/{expiry}")
                del self._by_expiry[expiry], self._idle_since[expiry]


def ticket_mark(jti: str) -> bytes:
    return sha256(jti.encode()).digest()[:_MARK_BYTES]
