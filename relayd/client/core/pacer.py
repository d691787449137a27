"""Hands frames out evenly, from a buffer just deep enough for the link. All times are in ticks.

A playhead moves through the ticks, and a frame is due once the playhead reaches it. The playhead is steered
to trail the frames' usual arrival by a depth that rises when a frame is late and sinks while none is.
"""

import math

_SMOOTHING = 16
_LEAST_DEPTH = 0.1
_MOST_DEPTH_S = 0.25
_DEPTH_UP = 0.25
_DEPTH_DOWN = 0.002
_STEP = 2
"""A frame this far outside the depth means a pause, a stall or a new route, and not jitter."""
_SLOWEST, _FASTEST = 0.75, 2
_SMOOTH_BEHIND_S = 1


class Pacer:
    def __init__(self) -> None:
        self.alpha = 0.0
        self._transit: float | None = None
        """The usual time at which a frame is first seen, less its tick."""
        self._depth = _LEAST_DEPTH
        self._playhead = 0.0
        self._polled_at = 0.0
        self._awaited = 0
        """The first tick that had not arrived at the last poll."""

    def take(self, next_tick: int, waiting: int, most: int, now_s: float, tick_rate: int) -> int:
        """How many to hand out now of the `waiting` frames, which start at `next_tick`."""
        now, awaited = now_s * tick_rate, next_tick + waiting
        if self._transit is None:
            if not waiting:
                return 0
            self._transit, self._playhead, self._polled_at = now - (awaited - 1), next_tick - 1, now
        elif awaited > self._awaited:
            self._transit = self._learn(self._transit, now - (awaited - 1), tick_rate)
        self._steer(now - self._transit - self._depth, now - self._polled_at)
        self._polled_at, self._awaited = now, awaited

        # Far behind, smoothness is worth less than getting back to the others.
        earliest = max(next_tick, awaited - _SMOOTH_BEHIND_S * tick_rate) - 1
        # A starved playhead waits at the missing frame, so that those after it do not come in a burst.
        self._playhead = min(max(self._playhead, earliest), awaited)
        count = min(math.floor(self._playhead) - next_tick + 1, waiting, most)
        self.alpha = min(self._playhead - (next_tick + count - 1), 1.0)
        return count

    def _learn(self, usual: float, transit: float, tick_rate: int) -> float:
        """Adapts the depth, and returns the usual transit with the newest frame's taken in."""
        # Lateness counts up to the last poll that lacked the frame, so a hitch in the game adds none.
        late = self._polled_at - usual - self._awaited + _LEAST_DEPTH
        depth = min(max(late, self._depth - _DEPTH_DOWN), self._depth + _DEPTH_UP, _MOST_DEPTH_S * tick_rate)
        self._depth = max(depth, _LEAST_DEPTH)
        error = transit - usual
        return transit if abs(error) > self._depth + _STEP else usual + error / _SMOOTHING

    def _steer(self, target: float, elapsed: float) -> None:
        error = target - (self._playhead + elapsed)
        step = elapsed + error * min(elapsed / _SMOOTHING, 1)
        self._playhead += min(max(step, _SLOWEST * elapsed), _FASTEST * elapsed)
