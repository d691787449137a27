"""A full client that plays by a script, and checks every frame that it gets."""

from collections.abc import Callable, Collection
from random import Random

import trio

from relayd.aggregator import Aggregator
from relayd.client.client import Client
from relayd_protocol.codes import ErrorCode
from relayd_protocol.errors import RelayError
from relayd_protocol.model import Frame

CHANGES_PER_S = 5
_OFFLINE_FOR_S = 1.0


class Bot:
    def __init__(
        self,
        client: Client,
        ticks: int,
        drop_at: int | None = None,
        on_frame: Callable[[Frame], object] = lambda frame: None,
    ) -> None:
        """If it leads at tick `drop_at`, it falls silent until it has been offline for a second."""
        self.client = client
        self.ticks = ticks
        self.error: RelayError | None = None
        self._drop_at = drop_at
        self._on_frame = on_frame
        self._aggregator = Aggregator()
        self._random = Random()

    @property
    def frames(self) -> int:
        return self._aggregator.current

    @property
    def digest(self) -> int:
        """The chain over every frame so far, so two bots that agree on it agree on them all."""
        return self._aggregator.digest

    async def play(self) -> None:
        """Plays its ticks and leaves. A failure is kept in `error`."""
        try:
            async with self.client as client:
                await self._play(client)
        except RelayError as error:
            self.error = error

    async def _play(self, client: Client) -> None:
        async for frame in client:
            self.take(frame)
            if self.frames >= self.ticks:
                client.report_result(f"{self.digest:08x}".encode())
                return
            if client.options and frame.tick == self._drop_at and client.leader == client.player:
                await trio.sleep(client.options.offline_after_s + _OFFLINE_FOR_S)
        raise RelayError(ErrorCode.ROOM_CLOSED, f"the match ended after {self.frames} of {self.ticks} ticks")

    def take(self, frame: Frame) -> None:
        """Checks the next frame, and now and then moves the controls."""
        client, random = self.client, self._random
        for input in frame.inputs:
            self._aggregator.submit(frame.tick, input)
        if self._aggregator.advance().digest != frame.digest:
            raise RelayError(ErrorCode.DIGEST_MISMATCH, f"tick {frame.tick}'s inputs give another digest")
        self._on_frame(frame)
        if client.options and random.random() < CHANGES_PER_S / client.options.tick_rate:
            client.set_input(random.randint(-1, 1), random.randint(-1, 1), random.randrange(4))


async def play_together(bots: Collection[Bot]) -> None:
    """Returns when all have played their ticks, or as soon as one has failed."""

    async def play(bot: Bot) -> None:
        await bot.play()
        if bot.error:
            nursery.cancel_scope.cancel()

    async with trio.open_nursery() as nursery:
        for bot in bots:
            nursery.start_soon(play, bot)


def agree(bots: Collection[Bot]) -> bool:
    return not any(bot.error for bot in bots) and len({(bot.frames, bot.digest) for bot in bots}) == 1
