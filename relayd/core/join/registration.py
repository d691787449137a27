"""Keeps the directory's picture of this node true, and knows when its answers cannot be trusted."""

import itertools
import math
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from typing import TypeVar

from relayd.core.context import Context
from relayd.core.directory.fleet import Fleet
from relayd.core.directory.interface import CALL_S, Directory, DirectoryError, NodeInfo, Receipt, Report
from relayd.core.hosting.hosted import HostedRoom
from relayd.core.hosting.rooms import Rooms
from relayd.core.join.describe import describe, read_order
from relayd_protocol.codes import ErrorCode, Phase
from relayd_protocol.errors import RelayError
from relayd_protocol.options import Options

T = TypeVar("T")
RENEW_S = 1.0
REFILL_S = CALL_S + RENEW_S + 0.5
"""A directory that has forgotten this node may have forgotten others. They get this long to notice."""
_SHUN_S = 5.0
"""After it has failed to open a room, a node asks for no others for this long."""
_PER_CALL = 32
"""Rooms or tickets. Encoding this many takes about a millisecond."""


class Registration:
    def __init__(self, context: Context, rooms: Rooms, fleet: Fleet) -> None:
        self._rooms = rooms
        self._context = context
        self._fleet = fleet
        self.failure = ""
        """Why the last call failed, until a renewal succeeds."""
        self._stamp = ""
        self._renewed_at = self._refilled_at = self._shunned_until = -math.inf
        self._accepting = True
        self._changed = rooms.changed
        self._live = self._load = 0
        """Rooms and player-ticks. They are counted once a renewal, as that takes a walk over all rooms."""
        self._answered: list[tuple[str, int]] = []
        self._unfiled_tickets: list[bytes] = []
        self._superseded: dict[str, None] = {}

    @property
    def trouble(self) -> str:
        """Why the directory is of no use now, if there is a reason."""
        refilling = self._fleet.clock() < self._refilled_at
        return self.failure or ("the directory has lost rooms, and is being refilled" if refilling else "")

    def own(self, room_id: str) -> HostedRoom | None:
        """The room under this id, if it is here and no other node is known to have the id."""
        return None if room_id in self._superseded else self._rooms.get(room_id)

    def open(self, room_id: str, options: Options) -> HostedRoom:
        """Opens a room that was promised to this node. If it cannot, the next report gives the id back."""
        self._changed[room_id] = None
        try:
            hosted = self._rooms.open(room_id, options, self._fleet.clock())
        except RelayError as error:
            if error.code is ErrorCode.SERVER_FULL:
                self._shunned_until = self._fleet.clock() + _SHUN_S
            raise
        self._live += 1
        self._load += options.max_players * options.tick_rate
        return hosted

    def release_seat(self, room_id: str, player: int) -> None:
        """The player has been answered. If the room never opened, its id is given back too."""
        self._answered.append((room_id, player))
        self._changed[room_id] = None

    async def ask(self, call: Callable[[Directory], Awaitable[T]]) -> T:
        """While there is trouble this refuses at once, and only `renew` tries again."""
        if not self.trouble:
            with suppress(DirectoryError):
                return await self._call(call)
        raise RelayError(ErrorCode.UNAVAILABLE, "the relay cannot use its directory now; try again")

    async def _call(self, call: Callable[[Directory], Awaitable[T]]) -> T:
        monitor, began = self._context.monitor, self._fleet.clock()
        try:
            answer = await call(self._fleet.directory)
            if self._fleet.clock() - began > CALL_S:
                # This process stalled, and what it was promised may have gone to another node since.
                raise DirectoryError("its answer was read too late to be trusted")
        except DirectoryError as error:
            monitor.count("directory_calls", "failed")
            if not self.failure:
                monitor.log("error", "directory_down", cause=str(error))
            self.failure = f"the directory failed: {error}"
            raise
        monitor.count("directory_calls", "ok")
        return answer

    async def catch_up(self) -> None:
        """Reports now if anything has changed, so that the directory's next answer takes it into account."""
        if self.trouble:
            return
        overdue = self._fleet.clock() - self._renewed_at > 2 * RENEW_S
        if overdue or self._changed or self._accepting != self._is_accepting():
            with suppress(DirectoryError):
                await self._report_all()

    async def renew(self) -> None:
        """Raises DirectoryError."""
        self._live, self._load = len(self._rooms.live()), self._rooms.player_ticks()
        self._changed |= self._superseded  # the id may be free again
        await self._report_all()
        if self.failure:
            self.failure = ""
            self._context.monitor.log("info", "directory_up")

    async def _report_all(self) -> None:
        while await self._report():
            pass
        while marks := self._unfiled_tickets[-_PER_CALL:]:
            await self._call(lambda directory: directory.spend(self._fleet.address, marks))
            del self._unfiled_tickets[-_PER_CALL:]

    async def _report(self) -> bool:
        """Returns whether another must follow. Rooms that merely change meanwhile can wait for the next."""
        batch = {each: self._rooms.get(each) for each in itertools.islice(self._changed, _PER_CALL)}
        for room_id in batch:
            del self._changed[room_id]
        answered, self._answered = self._answered, []
        node, began = self._describe_node(), self._fleet.clock()
        rooms = [describe(hosted, node.region) for hosted in batch.values() if hosted]
        closed = [room_id for room_id, hosted in batch.items() if not hosted]
        report = Report(node, self._stamp, self._context.random_bytes(8).hex(), rooms, closed, answered)
        try:
            receipt = await self._call(lambda directory: directory.report(report))
        except DirectoryError:
            self._changed |= dict.fromkeys(batch)
            raise
        if receipt.on_file is not None:
            self._start_again(receipt.on_file)
        self._stamp, self._renewed_at, self._accepting = report.stamp, began, node.accepting
        self._apply_receipt(batch, receipt)
        return len(batch) == _PER_CALL or bool(
            self._changed and (receipt.orders or receipt.on_file is not None)
        )

    def _start_again(self, on_file: list[str]) -> None:
        self._changed |= dict.fromkeys([*(hosted.id for hosted in self._rooms.live()), *on_file])
        self._unfiled_tickets = list(self._context.store.spent)
        if self._stamp:
            self._refilled_at = self._fleet.clock() + REFILL_S
            self._context.monitor.log("warning", "directory_refilling", rooms=self._live)

    def _apply_receipt(self, batch: Iterable[str], receipt: Receipt) -> None:
        for room_id in batch:
            hosted = self._rooms.get(room_id)
            if hosted and room_id in receipt.taken:
                self._give_way(hosted)
            else:
                self._superseded.pop(room_id, None)
        for room_id, order in receipt.orders.items():
            if not self._rooms.get(room_id):
                with suppress(RelayError):
                    self.open(room_id, read_order(order))

    def _give_way(self, hosted: HostedRoom) -> None:
        """Another node has the id. A lobby is taken back; a match plays on, for those who are in it."""
        if hosted.id not in self._superseded:
            self._superseded[hosted.id] = None
            self._context.monitor.count("rooms_superseded")
            self._context.monitor.log("warning", "room_superseded", room=hosted.id, match=hosted.match_id)
        if hosted.state.phase is Phase.LOBBY:
            self._rooms.withdraw(hosted)

    def _is_accepting(self) -> bool:
        rooms = self._rooms
        has_space = len(rooms.by_match) < self._context.policy.max_rooms
        return has_space and not rooms.draining and self._fleet.clock() >= self._shunned_until

    def _describe_node(self) -> NodeInfo:
        rooms, policy = self._rooms, self._context.policy
        return NodeInfo(
            self._fleet.address,
            policy.region,
            self._live,
            rooms.connections(),
            self._load,
            policy.max_player_ticks,
            self._is_accepting(),
            rooms.draining,
        )
