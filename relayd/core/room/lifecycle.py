"""The transitions that a room makes by itself, with every time limit, as one table.

    lobby -> loading -> running <-> paused, and from any of them -> ended

Players' requests make the other transitions (`requests.RULES`). Every transition is an event in the log.
"""

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

from relayd.core.room.log import RoomLog
from relayd_protocol.codes import EndReason, EventKind, Phase, Reason
from relayd_protocol.events import PauseTime, Running, Started
from relayd_protocol.model import Event
from relayd_protocol.state import RoomState


def always(_: RoomState) -> bool:
    return True


def enough_online(state: RoomState) -> bool:
    return sum(seat.online for seat in state.seats.values()) >= state.options.min_players


def may_start(state: RoomState) -> bool:
    all_ready = all(seat.ready for seat in state.seats.values() if seat.online)
    start = state.options.start
    return enough_online(state) and (start == "auto" or (start == "ready" and all_ready))


def all_loaded(state: RoomState) -> bool:
    return all(seat.loaded for seat in state.seats.values())


def has_verdict(state: RoomState) -> bool:
    return state.verdict is not None


def all_reported(state: RoomState) -> bool:
    return state.options.ending != "referee" and not state.unreported and bool(state.reported)


def is_closing(state: RoomState) -> bool:
    return state.is_closing


def all_left(state: RoomState) -> bool:
    return not state.seats and not state.is_closing


def nobody_online(state: RoomState) -> bool:
    """A room that was opened ahead of time waits for its first player."""
    return state.joins > 0 and not any(seat.online for seat in state.seats.values())


def out_of_ticks(state: RoomState) -> bool:
    """Unlike a timer, the count of ticks outlives a restart."""
    return state.tick >= state.options.max_match_s * state.options.tick_rate


def option(name: str) -> Callable[[RoomState], float]:
    return lambda state: state.options[name]


def at_once(_: RoomState) -> float:
    return 0


def empty_wait_s(state: RoomState) -> float:
    """The referee may still be stepping through the last frames."""
    options, is_played = state.options, state.phase in PLAYING
    return max(
        options.empty_timeout_s, options.result_wait_s if is_played and options.ending == "referee" else 0
    )


def pause_left_s(state: RoomState) -> float:
    total_s = state.options.pause_total_s
    return min(state.options.max_pause_s, math.inf if total_s is None else total_s - state.paused_ms / 1000)


class Transition(NamedTuple):
    phases: tuple[Phase, ...]
    condition: Callable[[RoomState], bool]
    wait_s: Callable[[RoomState], float]
    """For how long the condition must hold without a break."""
    outcome: EndReason | EventKind


LOBBY, LOADING, PAUSED = (Phase.LOBBY,), (Phase.LOADING,), (Phase.PAUSED,)
PLAYING = (Phase.RUNNING, Phase.PAUSED)
AUTOMATIC = (
    # A released client takes any new reason for an abort, so a verdict ends the match as a report does.
    Transition(LOBBY + LOADING + PLAYING, has_verdict, at_once, EndReason.REPORTED),
    Transition(PLAYING, all_reported, at_once, EndReason.REPORTED),
    # With no report at all, `Room.end` calls it abandoned.
    Transition(PLAYING, is_closing, option("result_wait_s"), EndReason.RESULT_WAIT),
    Transition(LOADING + PLAYING, all_left, at_once, EndReason.ABANDONED),
    Transition(LOBBY + LOADING + PLAYING, nobody_online, empty_wait_s, EndReason.ABANDONED),
    Transition(LOBBY, always, option("lobby_timeout_s"), EndReason.LOBBY_TIMEOUT),
    Transition(PLAYING, out_of_ticks, at_once, EndReason.TIME_LIMIT),
    # The spare time covers the lead-in, so that a match with no pause gets all of its ticks.
    Transition(PLAYING, always, lambda state: state.options.max_match_s + 2, EndReason.TIME_LIMIT),
    Transition(LOBBY, may_start, at_once, EventKind.STARTED),
    Transition(LOADING, all_loaded, at_once, EventKind.RUNNING),
    Transition(LOADING, always, option("load_timeout_s"), EventKind.RUNNING),
    Transition(PAUSED, always, pause_left_s, EventKind.UNPAUSED),
)
"""Of those that are due, the first is made."""


_GATHER_S = 15.0


class Lifecycle:
    def __init__(
        self,
        log: RoomLog,
        end: Callable[[EndReason], None],
        new_seed: Callable[[], int],
        lead_in_s: Callable[[], float],
    ) -> None:
        """`lead_in_s` is how long it takes for ticks to run again after a pause."""
        self._log = log
        self._state = log.state
        self._end = end
        self._new_seed = new_seed
        self._lead_in_s = lead_in_s
        self._since: dict[Transition, float] = {}
        self._emitted, self.next_at = -1, 0.0
        """No transition is due until the log has more events than this, or this time comes."""
        self._paused_at: float | None = None
        self._expected: set[int] = set()

    def gather(self, players: Iterable[int]) -> None:
        """For its first seconds, the lobby does not start by itself without all of these."""
        self._expected = set(players)

    def start(self) -> None:
        self._log.emit(Started(self._new_seed()))

    def unpause(self, player: int, reason: Reason, now: float) -> None:
        state, log = self._state, self._log
        if state.options.pause_total_s is not None:
            # The lead-in counts too, or many short pauses would stop the match for nothing.
            used_s = now - (now if self._paused_at is None else self._paused_at) + self._lead_in_s()
            log.emit(PauseTime(state.paused_ms + math.ceil(used_s * 1000)))
        self._paused_at = None
        log.emit(Event(EventKind.UNPAUSED, player, reason))

    def advance(self, now: float) -> None:
        """Makes transitions until none is due."""
        if self._log.emitted == self._emitted and now < self.next_at and not out_of_ticks(self._state):
            return
        if self._state.phase is Phase.PAUSED and self._paused_at is None:
            self._paused_at = now
        while transition := self._due(now):
            match transition.outcome:
                case EndReason() as reason:
                    self._end(reason)
                case EventKind.STARTED:
                    self.start()
                case EventKind.RUNNING:
                    self._log.emit(Running())
                case EventKind.UNPAUSED:
                    self.unpause(self._state.leader or 0, Reason.TIMEOUT, now)

    def _due(self, now: float) -> Transition | None:
        state = self._state
        holding = (each for each in AUTOMATIC if state.phase in each.phases and each.condition(state))
        self._since = {each: self._since.get(each, now) for each in holding}
        self._emitted, self.next_at = self._log.emitted, math.inf
        for transition, since in self._since.items():
            due_at = since + transition.wait_s(state)
            if transition.outcome is EventKind.STARTED and not self._expected <= state.seats.keys():
                due_at = max(due_at, _GATHER_S)
            if now >= due_at:
                return transition
            self.next_at = min(self.next_at, due_at)
        return None
