"""Plays short matches without a break against a relay of its own, and checks that nothing piles up.

Players join, leave early, crash and resume throughout. In the first quarter the relay is killed or stopped,
and restarted, again and again. One process then serves the rest, so that a leak has time to show. It is
measured at rest, after a warm-up and at the end. Exits 1 if anything has grown or a match has failed.
"""

import itertools
import os
import sys
import time
from collections import Counter
from random import Random
from typing import NamedTuple

import click
import trio

from relayd import Client
from relayd.bots.bench import relay_with_tickets
from relayd.bots.bot import Bot, agree
from relayd.bots.scrape import Scrape
from relayd.bots.tickets import fresh_ticket
from relayd.testing import RelayProcess

_FINISHED = ("journals", "results")
_REST_WITHIN_S = 400
_MOST_PLAYERS = 5


class Footprint(NamedTuple):
    rss_mb: float
    descriptors: int
    files: list[str]


class Soak:
    def __init__(self, relay: RelayProcess, secret: str, seed: int, lanes: int) -> None:
        self.counts: Counter[str] = Counter()
        self._relay = relay
        self._secret = secret
        self._random = Random(seed)
        self._lanes = lanes
        self._relay_is_up = True
        self._rooms = (f"room-{number}" for number in itertools.count())

    async def play(self, seconds: float, restart_every_s: float | None = None) -> None:
        until = trio.current_time() + seconds

        async def lane() -> None:
            while trio.current_time() < until:
                await self._match()

        async with trio.open_nursery() as nursery:
            for _ in range(self._lanes):
                nursery.start_soon(lane)
            while restart_every_s and trio.current_time() + restart_every_s < until:
                await trio.sleep(restart_every_s * self._random.uniform(0.5, 1))
                self._relay_is_up = False
                await trio.to_thread.run_sync(self._random.choice([self._relay.kill, self._relay.stop]))
                await trio.to_thread.run_sync(self._relay.start)
                self._relay_is_up = True
                self.counts["relay restarts"] += 1

    async def _match(self) -> None:
        random, room = self._random, next(self._rooms)
        players, ticks = random.randint(2, _MOST_PLAYERS), random.randint(30, 150)
        finishers: list[Bot] = []

        async def seat(player: int) -> None:
            leaves_early = player and random.random() < 0.2
            bot = Bot(await self._join(room, player, players), ticks // 2 if leaves_early else ticks)
            if not leaves_early and not bot.client.error and random.random() < 0.3:
                bot = await self._crash_and_resume(bot)
            await bot.play()
            self.counts["joins"] += 1
            if bot.error or not leaves_early:
                finishers.append(bot)

        async with trio.open_nursery() as nursery:
            for player in range(players):
                nursery.start_soon(seat, player)
        self.counts["matches"] += 1
        if not agree(finishers):
            self.counts["failed matches"] += 1
            click.echo(f"{room}: {[bot.error or bot.digest for bot in finishers]}", err=True)

    async def _join(self, room: str, player: int, players: int) -> Client:
        """A restart can outlast a first join, and a kill can fall between a ticket's use and its seat."""
        while True:
            restarts = self.counts["relay restarts"]
            options = {"min_players": players}
            ticket = fresh_ticket(self._secret, player, room=room, options=options, life_s=30)
            client = Client(self._relay.address, ticket=ticket)
            while client.state == "connecting":
                await trio.sleep(0.01)
                client.pump()
            if not client.error or (restarts == self.counts["relay restarts"] and self._relay_is_up):
                return client
            self.counts["joins tried again"] += 1

    async def _crash_and_resume(self, bot: Bot) -> Bot:
        with trio.CancelScope() as crash:
            await Bot(bot.client, bot.ticks, on_frame=lambda frame: frame.tick < 10 or crash.cancel()).play()
        self.counts["client crashes"] += 1
        return Bot(Client(self._relay.address, resume=bot.client.resume_token), bot.ticks)

    def rest(self, ignored: tuple[str, ...]) -> Footprint:
        """Waits for ended rooms to be put away and spent tickets to expire."""
        relay, give_up_at = self._relay, time.monotonic() + _REST_WITHIN_S
        while True:
            time.sleep(1)
            paths = [path.relative_to(relay.state_dir) for path in relay.state_dir.glob("*/*")]
            files = sorted(str(path) for path in paths if path.parts[0] not in ignored)
            if not files or time.monotonic() > give_up_at:
                descriptors = len(os.listdir(f"/proc/{relay.process.pid}/fd"))
                rss_mb = Scrape.take(relay.admin)["relayd_process_resident_memory_bytes"] / 2**20
                return Footprint(round(rss_mb, 1), descriptors, files)


def soak(
    seconds: float, seed: int = 1, lanes: int = 6, ignored: tuple[str, ...] = _FINISHED
) -> tuple[Footprint, Footprint, Counter[str]]:
    """The footprint at the start and at the end, less the `ignored` folders, and what happened between."""
    with relay_with_tickets() as (relay, secret):
        run = Soak(relay, secret, seed, lanes)
        trio.run(run.play, seconds / 4, min(15, seconds / 8))
        trio.run(run.play, seconds / 20)
        before = run.rest(ignored)
        trio.run(run.play, seconds * 0.7)
        return before, run.rest(ignored), run.counts


@click.command(help=__doc__)
@click.option("--minutes", type=click.FloatRange(0.1, 600), default=20, help="Of play. The rests add to it.")
@click.option("--seed", default=1)
def main(minutes: float, seed: int) -> None:
    before, after, counts = soak(minutes * 60, seed)
    click.echo(f"{dict(counts)}\nbefore: {before}\nafter:  {after}")
    grown = after.rss_mb > before.rss_mb + 2 or after.descriptors > before.descriptors or after.files
    sys.exit(bool(grown or counts["failed matches"]))


if __name__ == "__main__":
    main()
