"""How late the caller may be for what falls due, so that inputs can go that much sooner."""

from typing import NamedTuple

_HARMLESS_S = 0.0005


class _Limits(NamedTuple):
    longest_s: float
    ease: float
    """The estimate falls by this share of the time that passes."""


_POLLING = _Limits(0.2, 0.02)
_PUNCTUAL = _Limits(0.03, 0.001)
"""A busy machine is late now and then, where a game's loop shows its pace in every turn."""


class Wakeups:
    def __init__(self) -> None:
        self.punctual = False
        """Whether the caller sleeps until the session's deadline. A game's loop keeps its own pace."""
        self.lateness_s = 0.0
        """A high estimate."""
        self._woke_at: float | None = None

    def note(self, now: float, due_at: float) -> None:
        """`due_at` is when a punctual caller meant to wake. A game's loop may be late by a whole turn."""
        gap_s, self._woke_at = 0 if self._woke_at is None else now - self._woke_at, now
        longest_s, ease = _PUNCTUAL if self.punctual else _POLLING
        late_s = now - due_at - _HARMLESS_S if self.punctual else gap_s
        # Easing now would put off the input that the caller woke for, and cost it another wake-up.
        woke_for_input = self.punctual and now >= due_at
        eased_s = self.lateness_s - (0 if woke_for_input else ease * min(gap_s, longest_s))
        self.lateness_s = min(max(late_s, eased_s, 0), longest_s)
