"""Runs the core's directory jobs under trio, beside the tick loop."""

import math
from collections.abc import Awaitable, Callable
from time import monotonic
from typing import TypeVar

import trio

from relayd.core.directory.fleet import Fleet, Job, fleet_of_one
from relayd.core.directory.interface import DirectoryError, Lifetimes, NodeInfo
from relayd.core.relay import Relay
from relayd.daemon.directory.url import read_url
from relayd_protocol.codes import ErrorCode
from relayd_protocol.errors import RelayError, invalid
from relayd_protocol.options import Options

T = TypeVar("T")
_ORDER_S = 10.0
"""Long enough for an order that went to a dead node to lapse, and be placed again."""
_ORDER_POLL_S = 0.1


class DirectoryRunner:
    def __init__(self, url: str | None, address: str) -> None:
        """`address` is the one that this node advertises. With no URL it is alone. Raises UsageError."""
        self._submit, self._jobs = trio.open_memory_channel[Job](math.inf)
        self._redis = None
        self.fleet = fleet_of_one(monotonic, address)
        if url:
            from relayd.daemon.directory.redis import RedisDirectory  # coredis is slow to import, and large

            self._redis = RedisDirectory(read_url(url), Lifetimes())
            self.fleet = Fleet(self._redis, address, monotonic, self._submit.send_nowait)

    async def run(
        self,
        relay: Relay,
        wake: Callable[[], None],
        supervised: bool,
        task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED,
    ) -> None:
        """Has started once the node has made its first report. Until then it may raise UsageError."""
        self._relay, self._wake = relay, wake
        if not self._redis:
            task_status.started()
            return
        async with self._redis.connected():
            if not (failure := await self._first_report(supervised)):
                task_status.started()
                async for job in self._jobs:  # each turn is a checkpoint, so ticks run between jobs
                    await job()
                    wake()
        raise invalid(f"cannot use the directory: {failure}")

    async def _first_report(self, supervised: bool) -> DirectoryError | None:
        """A server that is away must not keep a node from resuming its matches.

        Nor may it stop one that systemd runs, which takes a refusal to start as final.
        """
        try:
            await self._relay.register()
        except DirectoryError as error:
            if error.denied or not (supervised or self._relay.statistics().live_rooms):
                return error
        return None

    async def create_room(self, room_id: str, options: Options) -> str:
        """Returns, once the room is open, its node's address. Raises RelayError."""
        give_up_at = monotonic() + _ORDER_S
        while monotonic() < give_up_at:
            place = await self._as_job(lambda: self._relay.create_room(room_id, options))
            if not place.promised or place.node == self.fleet.address:
                return place.node
            await trio.sleep(_ORDER_POLL_S)
        raise RelayError(ErrorCode.UNAVAILABLE, f"no node opened the room within {_ORDER_S:g} s")

    async def nodes(self) -> list[NodeInfo]:
        """Raises RelayError."""
        return await self._as_job(self._relay.nodes)

    async def _as_job(self, work: Callable[[], Awaitable[T]]) -> T:
        send, receive = trio.open_memory_channel[T | RelayError](1)

        async def job() -> None:
            outcome: T | RelayError = RelayError(ErrorCode.UNAVAILABLE, "the relay met a fault; see its log")
            try:
                outcome = await work()
            except RelayError as error:
                outcome = error
            finally:
                send.send_nowait(outcome)

        self._relay.run_job(job)
        self._wake()
        if isinstance(outcome := await receive.receive(), RelayError):
            raise outcome
        return outcome
