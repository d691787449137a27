"""The directory of a node that is alone. No call ever waits. `daemon/directory/directory.lua` is its twin."""

import heapq
import math
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from relayd.core.directory.interface import (
    DirectoryError,
    Lifetimes,
    NodeInfo,
    Place,
    Receipt,
    Report,
    RoomInfo,
    Search,
)
from relayd_protocol.model import RoomListing


@dataclass(slots=True)
class _Lease:
    node: NodeInfo
    stamp: str
    until: float


@dataclass(slots=True)
class _Room:
    info: RoomInfo
    node: str
    order: str = ""
    holds: dict[int, float] = field(default_factory=dict)


class MemoryDirectory:
    def __init__(self, clock: Callable[[], float], lifetimes: Lifetimes) -> None:
        self._clock = clock
        self.lifetimes = lifetimes
        self._leases: dict[str, _Lease] = {}
        self._rooms: dict[str, _Room] = {}
        self._lobbies: dict[str, _Room] = {}
        self._promises: dict[str, float] = {}
        self._tickets: OrderedDict[bytes, tuple[str, float]] = OrderedDict()

    async def report(self, report: Report) -> Receipt:
        now, address = self._expire(), report.node.address
        lease = self._leases.get(address)
        in_step = lease and lease.stamp == report.previous
        self._leases[address] = _Lease(report.node, report.stamp, now + self.lifetimes.lease_s)
        for room_id in report.closed:
            if self._owner(room_id) == address:
                self._drop(room_id)
        taken = []
        for info in report.rooms:
            if self._owner(info.id) in (None, address):
                self._file(info, address)
            else:
                taken.append(info.id)
        for room_id, player in report.answered:
            if self._owner(room_id) == address:
                self._rooms[room_id].holds.pop(player, None)
        promised = (self._rooms[room_id] for room_id in self._promises)
        orders = {room.info.id: room.order for room in promised if room.order and room.node == address}
        return Receipt(taken, orders, None if in_step else self._owned_by(address))

    async def locate(self, search: Search) -> Place | None:
        now = self._expire()
        if search.asker not in self._leases:
            raise DirectoryError("it has no lease for this node")
        room = self._rooms.get(search.room) if search.room else self._lobby_for(search, now)
        if not room and search.opening:
            room = self._file(search.opening, self._take_load(search))
            room.order, self._promises[room.info.id] = search.order, now + self.lifetimes.hold_s
        if not room or not self._shows(room, search):
            return None
        if search.pool:
            for other in self._pool(search):
                other.holds.pop(search.player, None)
            room.holds[search.player] = now + self.lifetimes.hold_s
        return Place(room.node, room.info.id, room.info.options, room.info.id in self._promises, room.order)

    async def spend(self, node: str, marks: list[bytes]) -> bool:
        mine = node, self._expire() + self.lifetimes.ticket_s
        return {self._tickets.setdefault(mark, mine)[0] for mark in marks} <= {node}

    async def refund(self, node: str, mark: bytes) -> None:
        if mark in self._tickets and self._tickets[mark][0] == node:
            del self._tickets[mark]

    async def rooms(self, after: str, limit: int) -> list[RoomListing]:
        self._expire()
        listings = (room.info.listing for room in self._rooms.values() if room.info.id > after)
        return heapq.nsmallest(limit, filter(None, listings), key=lambda listing: listing.id)

    async def nodes(self) -> list[NodeInfo]:
        self._expire()
        return [self._leases[address].node for address in sorted(self._leases)]

    def _lobby_for(self, search: Search, now: float) -> _Room | None:
        def has_seat(room: _Room) -> bool:
            others = {player for player, until in room.holds.items() if until > now} - {search.player}
            info = room.info
            return search.player not in info.barred and len(others.union(info.seated)) < info.seats

        pool = self._pool(search)
        seated = [room for room in pool if search.player in room.info.seated]
        free = [room for room in pool if self._shows(room, search) and has_seat(room)]
        fitting = seated or [room for room in free if search.player in room.holds] or free
        return min(fitting, key=lambda room: (room.info.opened_at_ms, room.info.id), default=None)

    def _pool(self, search: Search) -> list[_Room]:
        return [room for room in self._lobbies.values() if room.info.pool == search.pool]

    def _shows(self, room: _Room, search: Search) -> bool:
        return bool(search.opening) or room.info.id not in self._promises

    def _take_load(self, search: Search) -> str:
        """Picks a new room's node. If none fits, the asker gets it, and says why it cannot."""
        asker = self._leases[search.asker]

        def rank(lease: _Lease) -> tuple[float, bool, str]:
            node = lease.node
            fits = node.accepting and node.region == asker.node.region
            share = (
                node.load / node.capacity if fits and node.load + search.load <= node.capacity else math.inf
            )
            return share, lease is not asker, node.address

        chosen = min(self._leases.values(), key=rank)
        chosen.node = replace(chosen.node, load=chosen.node.load + search.load)
        return chosen.node.address

    def _owner(self, room_id: str) -> str | None:
        return self._rooms[room_id].node if room_id in self._rooms else None

    def _owned_by(self, address: str) -> list[str]:
        return sorted(room_id for room_id, room in self._rooms.items() if room.node == address)

    def _file(self, info: RoomInfo, address: str) -> _Room:
        older = self._drop(info.id)
        room = self._rooms[info.id] = _Room(info, address, holds=older.holds if older else {})
        if info.pool:
            self._lobbies[info.id] = room
        return room

    def _drop(self, room_id: str) -> _Room | None:
        self._promises.pop(room_id, None)
        self._lobbies.pop(room_id, None)
        return self._rooms.pop(room_id, None)

    def _expire(self) -> float:
        now = self._clock()
        for address in [address for address, lease in self._leases.items() if lease.until <= now]:
            del self._leases[address]
            for room_id in self._owned_by(address):
                self._drop(room_id)
        for room_id in [room_id for room_id, until in self._promises.items() if until <= now]:
            self._drop(room_id)
        while self._tickets and next(iter(self._tickets.values()))[1] <= now:
            self._tickets.popitem(last=False)
        return now
