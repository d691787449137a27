"""How late ticks are and how long they take, at a cost that suits thousands of ticks a second."""

from bisect import bisect_left

LATENESS_BOUNDS_S = (
    *(step / 4000 for step in range(1, 13)),
    0.004,
    0.005,
    0.0075,
    0.01,
    0.02,
    0.05,
    0.1,
    0.25,
)
DURATION_BOUNDS_S = (0.00005, 0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.05)


class TickHistograms:
    """Each count is of one bucket alone, and the last is of what passed every bound."""

    def __init__(self) -> None:
        self.lateness = [0] * (len(LATENESS_BOUNDS_S) + 1)
        self.duration = [0] * (len(DURATION_BOUNDS_S) + 1)
        self.lateness_sum_s = self.duration_sum_s = 0.0

    def observe(self, dues: list[float], began: float, sent: float) -> None:
        """For ticks that ran together, and so share their duration."""
        for due in dues:
            self.lateness[bisect_left(LATENESS_BOUNDS_S, sent - due)] += 1
        self.lateness_sum_s += sent * len(dues) - sum(dues)
        self.duration[bisect_left(DURATION_BOUNDS_S, (sent - began) / len(dues))] += len(dues)
        self.duration_sum_s += sent - began
