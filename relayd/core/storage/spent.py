"""Spent tickets, in one file for each minute in which some stop being valid."""

import itertools
import math
from collections.abc import Iterator
from contextlib import closing
from hashlib import sha256

from relayd.core.storage.disk import Disk
from relayd_protocol.codes import ErrorCode
from relayd_protocol.errors import RelayError

CAPACITY = 200_000
_MARK_BYTES = 16


class SpentTickets:
    def __init__(self, disk: Disk) -> None:
        self._disk = disk
        self._by_expiry: dict[int, set[bytes]] = {}
        for name in filter(str.isdecimal, disk.names("spent")):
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

    def expire(self, wall_now: float) -> None:
        for expiry in [expiry for expiry in self._by_expiry if expiry < wall_now]:
            self._disk.remove(f"spent/{expiry}")
            del self._by_expiry[expiry]


def ticket_mark(jti: str) -> bytes:
    return sha256(jti.encode()).digest()[:_MARK_BYTES]
