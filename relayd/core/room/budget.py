"""How much of something one member may use."""

import math


class Budget:
    """A token bucket, kept as the time at which all that was spent has been earned again.

    A cost is given as the seconds that it takes to earn. It is paid after the work, when it is known, so the
    last piece of work may overdraw the budget.
    """

    def __init__(self, burst_s: float) -> None:
        self._burst_s = burst_s
        self._earned_at = -math.inf

    def allows(self, now: float) -> bool:
        return self._earned_at - now < self._burst_s

    def spend(self, cost_s: float, now: float) -> None:
        self._earned_at = max(self._earned_at, now) + cost_s
