"""When to send an input so that it just makes its tick.

The relay reports each datagram's lag: its own clock on arrival less ours on sending. That is the way up
plus the offset between the clocks, which is all that sending on time needs. No time of receipt enters it,
so a game that polls rarely has as good a clock as any.
"""

from relayd_protocol.limits import U32
from relayd_protocol.wire import nearest

_DEVIATIONS = 2.5
_MARGIN_US = 2_000
_FIRST_DEVIATION_US = 8_000
_EASE = 0.03
"""The lead falls by at most this much of the time that passes: slowly, yet faster than clocks drift."""
_OUTLIER_US = 120_000
_OUTLIERS_FOR_A_STEP = 3


class Clock:
    def __init__(self) -> None:
        self.known = False
        self.mean_us = 0.0
        self._deviation_us = 0.0
        self._safe_us = 0.0
        self._sampled_at = 0.0
        self._outliers = 0

    def sample(self, lag_us: int, now: float) -> None:
        lag_us = nearest(lag_us, int(self.mean_us))
        error = lag_us - self.mean_us
        if self.known and abs(error) > _OUTLIER_US + _DEVIATIONS * self._deviation_us:
            self._outliers += 1
            if self._outliers < _OUTLIERS_FOR_A_STEP:
                return
            self.known = False
        self._outliers = 0
        if self.known:
            self.mean_us += error / 8
            self._deviation_us += (abs(error) - self._deviation_us) / 16
        else:
            self.known, self.mean_us, self._safe_us, self._deviation_us = (
                True,
                lag_us,
                lag_us,
                _FIRST_DEVIATION_US,
            )
        eased_us = self._safe_us - _EASE * (now - self._sampled_at) * 1e6
        self._safe_us = max(self.mean_us + _DEVIATIONS * self._deviation_us + _MARGIN_US, lag_us, eased_us)
        self._sampled_at = now

    def send_by(self, epoch_us: int, tick: int, tick_rate: int, now: float) -> float:
        """The latest time, on our clock, at which an input for the tick is safe to send."""
        due_us = (epoch_us + tick * 1_000_000 // tick_rate) & U32
        return (nearest(due_us, int(now * 1e6 + self._safe_us)) - self._safe_us) / 1e6

    @property
    def lead_s(self) -> float:
        return (self._safe_us - self.mean_us) / 1e6

    @property
    def slack_s(self) -> float:
        """How long after `send_by` a lucky input could still make it."""
        return self.lead_s + 2 * self._deviation_us / 1e6
