"""Hands frames out evenly, from a buffer just deep enough for the link's jitter. Times are in ticks."""

_LEAST_DEPTH = 0.2
_MOST_DEPTH = 1.6
_DEPTH_EASE = 0.002
_STEP = 8
"""Frames this much later or earlier than usual mean a pause or a stall, not jitter."""
_GENTLE = 0.04
_HURRY_FROM = 3


class Pacer:
    def __init__(self) -> None:
        self.alpha = 0.0
        self._delay: float | None = None
        """The usual time of a frame's arrival, less its tick."""
        self._depth = _LEAST_DEPTH
        self._playhead: float | None = None
        self._played_at = 0.0

    def arrived(self, tick: int, now: float) -> None:
        if self._delay is None or abs(now - tick - self._delay) > _STEP:
            self._delay = now - tick
        late = now - tick - self._delay
        self._delay += late / 16
        self._depth = min(max(late + _LEAST_DEPTH, self._depth - _DEPTH_EASE, _LEAST_DEPTH), _MOST_DEPTH)

    def due(self, next_tick: int, waiting: int, now: float, tick_rate: int) -> int:
        """How many of the waiting frames to hand out now."""
        if self._delay is None:
            return waiting
        target = now - self._delay - self._depth
        if self._playhead is None:
            self._playhead = min(target, next_tick)
        else:
            error = target - self._playhead - (now - self._played_at)
            speed = 2 if error > _HURRY_FROM else 1 + min(max(error / 16, -_GENTLE), _GENTLE * 2)
            self._playhead = max(self._playhead, next_tick - 2) + (now - self._played_at) * speed
        self._played_at = now
        # Over a second behind, smoothness is worth less than getting back to the others.
        self._playhead = max(self._playhead, next_tick + waiting - 1 - tick_rate)
        # A starved playhead waits at the missing frame, so that those after it do not come in a burst.
        self._playhead = min(self._playhead, next_tick + waiting)
        return min(max(int(self._playhead // 1) - next_tick + 1, 0), waiting)

    def handed_out(self, next_tick: int) -> None:
        if self._playhead is not None:
            self.alpha = min(max(self._playhead - (next_tick - 1), 0.0), 1.0)
