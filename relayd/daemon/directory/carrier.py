"""Carries the core's exchanges and calls to the directory and back, beside the tick loop."""

from collections.abc import Callable
from contextlib import aclosing
from typing import Any

import trio

from relayd.clock import monotonic
from relayd.core.directory.copies import Answer, Call
from relayd.core.directory.interface import (
    DirectoryError,
    Fleet,
    Lifetimes,
    NodeInfo,
    Question,
    Reply,
    Update,
)
from relayd.core.relay import Relay
from relayd.daemon.directory.copies import RedisCopies
from relayd.daemon.directory.redis import RedisDirectory
from relayd.daemon.directory.url import read_url
from relayd_protocol.address import NodeAddresses
from relayd_protocol.codes import ErrorCode
from relayd_protocol.errors import RelayError, invalid
from relayd_protocol.options import Options

_ORDER_S = 10.0
"""Long enough for an order that went to a dead node to lapse, and be placed again."""
_ORDER_POLL_S = 0.1


class DirectoryCarrier:
    def __init__(self, url: str | None, address: str, public: NodeAddresses | None = None) -> None:
        """`address` and `public` are as in `Fleet`. With no URL it is alone. Raises UsageError."""
        exchanges, self._exchanges = trio.open_memory_channel[tuple[Update, list[Question[Any]]]](1)
        self._to_task, self._calls = trio.open_memory_channel[Call](1)
        self._servers = None
        self._polled: RedisCopies | None = None
        """Set while the tick loop has a call under way."""
        self.fleet = Fleet(address, None, public)
        if url:
            server = read_url(url)
            self._servers = RedisDirectory(server, Lifetimes()), RedisCopies(server)
            self.fleet = Fleet(address, lambda *exchange: exchanges.send_nowait(exchange), public, self._call)

    async def run(
        self,
        relay: Relay,
        wake: Callable[[], None],
        supervised: bool,
        task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED,
    ) -> None:
        """Has started once the first exchange is over. Until then it may raise UsageError."""
        self._relay, self._wake = relay, wake
        if not self._servers:
            task_status.started()
            return
        directory, copies = self._servers
        async with aclosing(directory.connection), trio.open_nursery() as nursery:
            nursery.start_soon(self._carry_calls, copies)
            reply = await self._carry_exchange(directory)
            # A server that is away must not keep a node from resuming its matches. Nor may it stop
            # one that systemd runs, which takes a refusal to start as final.
            must_start = supervised or relay.statistics().live_rooms
            if isinstance(reply, Reply) or (must_start and not reply.denied):
                task_status.started()
                while True:
                    await self._carry_exchange(directory)
            nursery.cancel_scope.cancel()
        raise invalid(f"cannot use the directory: {reply}")

    async def _carry_exchange(self, directory: RedisDirectory) -> Reply | DirectoryError:
        reply: Reply | DirectoryError
        try:
            reply = await directory.exchange(*await self._exchanges.receive())
        except DirectoryError as error:
            reply = error
        self._relay.directory_replied(reply, monotonic())
        self._wake()
        return reply

    def _call(self, call: Call) -> None:
        """Frames wait for a call, so the tick loop carries it itself, unless it has to connect first."""
        assert self._servers
        if (copies := self._servers[1]).connection.is_open:
            copies.begin(call)
            self._polled = copies
        else:
            self._to_task.send_nowait(call)

    def poll(self, wait_s: float) -> bool:
        """Moves the tick loop's call on, waiting up to that long. Returns whether one was under way."""
        if not self._polled:
            return False
        answer: Answer | DirectoryError | None
        try:
            answer = self._polled.poll(wait_s)
        except DirectoryError as error:
            answer = error
        if answer:
            self._polled = None
            self._relay.copies_answered(answer, monotonic())
        return True

    async def _carry_calls(self, copies: RedisCopies) -> None:
        try:
            async for call in self._calls:
                answer: Answer | DirectoryError
                try:
                    answer = await copies.call(call)
                except DirectoryError as error:
                    answer = error
                self._relay.copies_answered(answer, monotonic())
                self._wake()
        finally:
            self._polled = None  # the tick loop may take another turn
            await copies.connection.aclose()

    async def create_room(self, room_id: str, options: Options) -> str:
        """Returns, once the room is open, its node's address. Raises RelayError."""
        give_up_at = monotonic() + _ORDER_S
        while monotonic() < give_up_at:
            place = await self._outcome(self._relay.create_room, room_id, options)
            if not place.promised or place.node == self.fleet.address:
                return str(place.node)
            await trio.sleep(_ORDER_POLL_S)
        raise RelayError(ErrorCode.UNAVAILABLE, f"no node opened the room within {_ORDER_S:g} s")

    async def nodes(self) -> list[NodeInfo]:
        """Raises RelayError."""
        return list(await self._outcome(self._relay.nodes))

    async def _outcome(self, verb: Callable[..., None], *arguments: object) -> Any:
        send, receive = trio.open_memory_channel[object](1)
        verb(*arguments, monotonic(), send.send_nowait)
        self._wake()
        if isinstance(outcome := await receive.receive(), RelayError):
            raise outcome
        return outcome
