"""Virtual time."""

import heapq
import itertools
import math
from collections.abc import Callable


class Timeline:
    def __init__(self, now: float) -> None:
        self.now = now
        self._queue: list[tuple[float, int, Callable[[], None]]] = []
        self._order = itertools.count()

    def call_at(self, at: float, action: Callable[[], None]) -> None:
        heapq.heappush(self._queue, (at, next(self._order), action))

    def run_until(self, end: float) -> None:
        """An action may call this too, as a client does that blocks in `leave`."""
        while self._queue and self._queue[0][0] <= end:
            at, _, action = heapq.heappop(self._queue)
            self.now = max(self.now, at)
            action()
        self.now = max(self.now, end)


class Alarm:
    """Runs an action once, at the earliest of the times that it has been set to since it last ran."""

    def __init__(self, timeline: Timeline, action: Callable[[], None]) -> None:
        self._timeline = timeline
        self._action = action
        self._at = math.inf

    def set(self, at: float) -> None:
        at = max(at, self._timeline.now)
        if at < self._at:
            self._at = at
            self._timeline.call_at(at, self._ring)

    def _ring(self) -> None:
        if self._at <= self._timeline.now:
            self._at = math.inf
            self._action()
