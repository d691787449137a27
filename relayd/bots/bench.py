"""Loads a real relay, which runs in a process of its own with tickets, journals and metrics on."""

import heapq
import resource
import secrets
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from time import monotonic, sleep
from typing import NamedTuple

from relayd.bots.bot import Bot, agree
from relayd.bots.lean import LeanPlayer, LeanRoom
from relayd.bots.scrape import Scrape
from relayd.bots.tickets import fresh_ticket
from relayd.client.client import Client
from relayd.testing import RelayProcess

TICK_RATE = 30
FULL_CLIENTS = 10
_WARM_UP_S = 3.0
# The bench looks for the limits, and all its players come from one address.
UNLIMITED = {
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
    with relay_with_tickets(**UNLIMITED) as (relay, secret), ExitStack() as stack:
        full, load = min(players, room_size, FULL_CLIENTS), Load(relay, secret, stack)
        for number in range((players - full) // room_size):
            load.seat_lean_room(f"lean-{number}", room_size)
        load.seat_bots(full)
        load.play_for(_WARM_UP_S)
        return _measure(load, relay.admin, seconds)


def _measure(load: "Load", admin: str, seconds: float) -> Figures:
    with ThreadPoolExecutor(1) as scraper:
        before, began, frames = scraper.submit(Scrape.take, admin), monotonic(), load.frames()
        load.play_for(seconds)
        after, ended, frames = scraper.submit(Scrape.take, admin), monotonic(), load.frames() - frames
        digests_agree = load.finish()
    spent = after.result() - before.result()
    # A relay that falls behind is not credited with the ticks that it left out.
    sent = max(1, frames)
    return Figures(
        load.players,
        round(spent["relayd_process_cpu_seconds_total"] * 1e6 / sent, 2),
        round(spent.quantile("relayd_tick_lateness_seconds", 0.99) * 1000, 2),
        round(min(1, frames / ((ended - began) * TICK_RATE * load.players)), 4),
        round(min(1, spent.by_label("relayd_inputs_total")["accepted"] / sent), 4),
        round(spent.by_label("relayd_bytes_total")["out"] / sent, 1),
        round(after.result()["relayd_process_resident_memory_bytes"] / 2**20, 1),
        digests_agree,
    )


class Load:
    """Every player, in one plain loop: where two cores share hardware, what this costs slows the relay."""

    def __init__(self, relay: RelayProcess, secret: str, stack: ExitStack) -> None:
        self.players = 0
        self._address = relay.address
        self._secret = secret
        self._stack = stack
        self._rooms: list[LeanRoom] = []
        self._bots: list[Bot] = []
        self._turns: list[tuple[float, int, Callable[[float], float]]] = []
        """When each is due. A turn returns when the next is."""

    def _tickets(self, room: str, size: int) -> list[str]:
        self.players += size
        options = {"min_players": size, "tick_rate": TICK_RATE}
        return [fresh_ticket(self._secret, player, room=room, options=options) for player in range(size)]

    def seat_lean_room(self, name: str, size: int) -> None:
        self._rooms.append(room := self._stack.enter_context(closing(LeanRoom(TICK_RATE))))
        heapq.heappush(self._turns, (monotonic(), len(self._turns), room.play))
        for ticket in self._tickets(name, size):
            room.players.append(LeanPlayer(self._address, ticket))
            self.take_due_turns()

    def seat_bots(self, count: int) -> None:
        for ticket in self._tickets("full", count):
            client = self._stack.enter_context(closing(Client(self._address, ticket=ticket)))
            self._bots.append(Bot(client, sys.maxsize))
        heapq.heappush(self._turns, (monotonic(), len(self._turns), self._poll_bots))

    def _poll_bots(self, now: float) -> float:
        for bot in self._bots:
            for frame in bot.client.poll(min(bot.ticks - bot.frames, TICK_RATE)):
                bot.take(frame)
            bot.error = bot.client.error
        return now + 1 / TICK_RATE

    def take_due_turns(self) -> None:
        turns, began = self._turns, monotonic()
        while turns[0][0] <= began:
            _, number, turn = turns[0]
            heapq.heapreplace(turns, (turn(monotonic()), number, turn))

    def play_for(self, seconds: float) -> None:
        until = monotonic() + seconds
        while (now := monotonic()) < until:
            sleep(max(0, min(self._turns[0][0], until) - now))
            self.take_due_turns()

    def frames(self) -> int:
        lean = (player.frames for room in self._rooms for player in room.players)
        return sum(lean) + sum(bot.frames for bot in self._bots)

    def finish(self) -> bool:
        """Plays on until the bots are at one tick, and returns whether they agree there."""
        last_tick = max(bot.frames for bot in self._bots)
        for bot in self._bots:
            bot.ticks = last_tick
        while any(bot.frames < last_tick and not bot.error for bot in self._bots):
            self.play_for(0.1)
        self.play_for(0.5)
        return last_tick > 0 and agree(self._bots)
