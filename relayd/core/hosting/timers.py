"""One timer for each of many things."""

import heapq
import itertools
import math
from typing import Generic, TypeVar

T = TypeVar("T")


class Timers(Generic[T]):
    def __init__(self) -> None:
        self.deadline = math.inf
        """The time of the first timer."""
        self._at: dict[T, float] = {}
        self._heap: list[tuple[float, int, T]] = []
        self._order = itertools.count()

    def set(self, thing: T, at: float) -> None:
        """Does nothing if its timer is set for an earlier time."""
        if at < self._at.get(thing, math.inf):
            self._at[thing] = at
            heapq.heappush(self._heap, (at, next(self._order), thing))
            if at < self.deadline:
                self.deadline = at

    def first(self) -> tuple[float, T]:
        at, _, thing = self._heap[0]
        return at, thing

    def move_first(self, at: float) -> None:
        thing = self._heap[0][2]
        self._at[thing] = at
        heapq.heapreplace(self._heap, (at, next(self._order), thing))
        self._drop_stale()

    def pop(self) -> tuple[float, T]:
        at, thing = self.first()
        self.cancel(thing)
        return at, thing

    def cancel(self, thing: T) -> None:
        self._at.pop(thing, None)
        self._drop_stale()

    def _drop_stale(self) -> None:
        heap, at = self._heap, self._at
        while heap and heap[0][0] != at.get(heap[0][2]):
            heapq.heappop(heap)
        self.deadline = heap[0][0] if heap else math.inf
