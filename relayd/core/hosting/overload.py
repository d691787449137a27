"""Tells when the machine is slower than the budget assumed."""

_LATE_S = 0.02
_SECONDS = 2
"""One stall makes each room late once. Overload makes most ticks late, second after second."""


class Overload:
    def __init__(self) -> None:
        self._ticks = self._late = self._late_seconds = 0

    @property
    def holds(self) -> bool:
        return self._late_seconds >= _SECONDS

    def count_ticks(self, dues: list[float], now: float) -> None:
        """They are of one run, so the first stands for them all."""
        self._ticks += len(dues)
        if dues and now - dues[0] > _LATE_S:
            self._late += len(dues)

    def end_second(self) -> None:
        self._late_seconds = self._late_seconds + 1 if 2 * self._late > self._ticks else 0
        self._ticks = self._late = 0
