"""When a room moves on by itself. `relayd_protocol.state.TRANSITIONS` says where each event leads."""

from collections.abc import Callable

from relayd.core.room.log import RoomLog
from relayd_protocol.codes import EndReason, EventKind, Phase, Reason
from relayd_protocol.events import Running, Started
from relayd_protocol.model import Event


class Lifecycle:
    def __init__(self, log: RoomLog, end: Callable[[EndReason], None], new_seed: Callable[[], int]) -> None:
        self._log = log
        self._state = log.state
        self._end = end
        self._new_seed = new_seed
        self._since: dict[str, float] = {}

    def enough_online(self) -> bool:
        return sum(seat.online for seat in self._state.seats.values()) >= self._state.options.min_players

    def start(self) -> None:
        self._log.emit(Started(self._new_seed()))

    def unpause(self, player: int, reason: Reason) -> None:
        self._log.emit(Event(EventKind.UNPAUSED, player, reason))

    def settle(self, now: float) -> None:
        """Makes every move that is due."""
        phase = None
        while phase is not self._state.phase and not self._state.ended:
            phase = self._state.phase
            self._move(now)

    def _move(self, now: float) -> None:
        state, options, phase = self._state, self._state.options, self._state.phase
        seats = state.seats.values()
        online = [seat for seat in seats if seat.online]
        reports = sum(seat.report is not None for seat in seats)
        reports_left = sum(seat.report is not None for seat in state.departed.values())
        majority = 2 * (reports + reports_left) > len(seats) + reports_left
        started = phase is not Phase.LOBBY

        def lasted(name: str, holds: bool, limit_s: float) -> bool:
            """Whether a condition has held without a break for that long."""
            if not holds:
                self._since.pop(name, None)
            return holds and now - self._since.setdefault(name, now) >= limit_s

        # Every timer is read on every pass, so that each restarts when its condition breaks.
        endings = {
            EndReason.REPORTED: started and reports == len(seats) and reports + reports_left > 0,
            EndReason.RESULT_WAIT: lasted("majority", majority, options.result_wait_s),
            EndReason.ABANDONED: lasted("empty", not online and state.joins > 0, options.empty_timeout_s)
            or (started and not seats),
            EndReason.LOBBY_TIMEOUT: lasted("lobby", not started, options.lobby_timeout_s),
            # The ticks count too, since a restart resets the timers.
            EndReason.TIME_LIMIT: lasted(
                "match", phase in (Phase.RUNNING, Phase.PAUSED), options.max_match_s + 2
            )
            or state.tick >= options.max_match_s * options.tick_rate,
        }
        load_is_over = lasted("loading", phase is Phase.LOADING, options.load_timeout_s)
        pause_is_over = lasted("pause", phase is Phase.PAUSED, options.max_pause_s)
        all_agree = options.start == "auto" or (
            options.start == "ready" and all(seat.ready for seat in online)
        )

        if reason := next((reason for reason, due in endings.items() if due), None):
            self._end(reason)
        elif not started and all_agree and self.enough_online():
            self.start()
        elif load_is_over or (phase is Phase.LOADING and all(seat.loaded for seat in seats)):
            self._log.emit(Running())
        elif pause_is_over:
            self.unpause(state.leader or 0, Reason.TIMEOUT)
