"""Loads a real relay, which runs in a process of its own with tickets, journals and metrics on."""

import heapq
import resource
import secrets
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from time import monotonic
from typing import NamedTuple

import trio

from relayd.bots.bot import Bot, agree, play_together
from relayd.bots.lean import LeanPlayer, LeanRoom
from relayd.bots.scrape import Scrape
from relayd.bots.tickets import fresh_ticket
from relayd.client.client import Client
from relayd.testing import RelayProcess

TICK_RATE = 30
FULL_CLIENTS = 10
_SETTLE_S = 3.0
_NAP_S = 0.001
# The bench looks for the limits, and all its players come from one address.
_UNLIMITED = {
    "RELAYD_MAX_PLAYER_TICKS": "100000000",
    "RELAYD_MAX_ROOMS": "100000",
    "RELAYD_HANDSHAKES_PER_S": "100000",
}


class Figures(NamedTuple):
    players: int
    cpu_us_per_player_tick: float
    tick_lateness_p99_ms: float
    delivered: float
    """Of the frames that were due in the time."""
    inputs_on_time: float
    down_bytes_per_player_tick: float
    rss_mb: float
    digests_agree: bool


@contextmanager
def relay_with_tickets(**env: str) -> Iterator[tuple[RelayProcess, str]]:
    """A relay in a folder of its own, and its secret."""
    with TemporaryDirectory(prefix="relayd-bench-") as name:
        secret, secret_file = secrets.token_hex(32), Path(name) / "secret"
        secret_file.write_text(secret)
        with RelayProcess(Path(name), "--secret-file", str(secret_file), env=env) as relay:
            yield relay, secret


def run_bench(players: int, seconds: float, room_size: int) -> Figures:
    """One room is played by full clients. The other players are lean, and rounded down to whole rooms."""
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    with relay_with_tickets(**_UNLIMITED) as (relay, secret), ExitStack() as stack:
        full = min(players, room_size, FULL_CLIENTS)
        load = _Load(relay, secret, stack)
        return trio.run(load.measure, full, (players - full) // room_size, room_size, seconds)


class _Load:
    def __init__(self, relay: RelayProcess, secret: str, stack: ExitStack) -> None:
        self._relay = relay
        self._secret = secret
        self._stack = stack
        self._rooms: list[LeanRoom] = []
        self._due: list[tuple[float, int]] = []
        self._bots: list[Bot] = []

    def _tickets(self, room: str, size: int) -> list[str]:
        options = {"min_players": size, "tick_rate": TICK_RATE}
        return [fresh_ticket(self._secret, player, room=room, options=options) for player in range(size)]

    async def measure(self, full: int, lean_rooms: int, room_size: int, seconds: float) -> Figures:
        address = self._relay.address
        for number in range(lean_rooms):
            self._rooms.append(room := self._stack.enter_context(closing(LeanRoom(TICK_RATE))))
            heapq.heappush(self._due, (monotonic(), number))
            for ticket in self._tickets(f"lean-{number}", room_size):
                room.players.append(LeanPlayer(address, ticket))
                self._play_due_rooms()
        self._bots = [Bot(Client(address, ticket=each), sys.maxsize) for each in self._tickets("full", full)]
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._play_lean_rooms)
            async with trio.open_nursery() as bots:
                bots.start_soon(play_together, self._bots)
                await trio.sleep(_SETTLE_S)
                before, after, due, delivered = await self._watch(seconds)
                last_tick = max(bot.frames for bot in self._bots) + TICK_RATE // 2
                for bot in self._bots:
                    bot.ticks = last_tick
            nursery.cancel_scope.cancel()
        players, spent = full + lean_rooms * room_size, after - before
        # A relay that falls behind is not credited with the ticks that it left out.
        sent = max(1, delivered)
        return Figures(
            players,
            round(spent["relayd_process_cpu_seconds_total"] * 1e6 / sent, 2),
            round(spent.quantile("relayd_tick_lateness_seconds", 0.99) * 1000, 2),
            round(min(1, delivered / (due * players)), 4),
            round(min(1, spent.by_label("relayd_inputs_total")["accepted"] / sent), 4),
            round(spent.by_label("relayd_bytes_total")["out"] / sent, 1),
            round(after["relayd_process_resident_memory_bytes"] / 2**20, 1),
            agree(self._bots),
        )

    async def _watch(self, seconds: float) -> tuple[Scrape, Scrape, float, int]:
        """The metrics before and after, the ticks that were due between, and the frames that came."""
        began, frames = monotonic(), self._frames()
        before = await trio.to_thread.run_sync(Scrape.take, self._relay.admin)
        await trio.sleep(max(0, began + seconds - monotonic()))
        ended, frames = monotonic(), self._frames() - frames
        after = await trio.to_thread.run_sync(Scrape.take, self._relay.admin)
        return before, after, (ended - began) * TICK_RATE, frames

    def _frames(self) -> int:
        lean = (player.frames for room in self._rooms for player in room.players)
        return sum(lean) + sum(bot.frames for bot in self._bots)

    def _play_due_rooms(self) -> None:
        due, began = self._due, monotonic()
        while due and due[0][0] <= began:
            number = due[0][1]
            heapq.heapreplace(due, (self._rooms[number].play(monotonic()), number))

    async def _play_lean_rooms(self) -> None:
        while True:
            self._play_due_rooms()
            await trio.sleep(_NAP_S)
