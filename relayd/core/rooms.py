"""All of a relay's rooms: opening, recovering, running and putting them away."""

import heapq
import itertools
from contextlib import suppress
from functools import partial

from relayd.core.connection import Connection
from relayd.core.context import Context
from relayd.core.hosted import HostedRoom
from relayd.core.members import Members
from relayd.core.pulse import Pulse
from relayd.core.recovery import mourn, revive
from relayd.core.repair import Repairs
from relayd.core.room.log import RoomLog
from relayd.core.storage.store import SavedRoom
from relayd_protocol.codes import EndReason, ErrorCode
from relayd_protocol.errors import RelayError
from relayd_protocol.events import Opened
from relayd_protocol.model import Stats
from relayd_protocol.options import Options
from relayd_protocol.state import RoomState


class Rooms:
    def __init__(self, context: Context) -> None:
        self.context = context
        self.by_match: dict[str, HostedRoom] = {}
        """Oldest first, with those that have ended and linger."""
        self.connections: dict[int, Connection] = {}
        self.members = Members()
        self.repairs = Repairs()
        self.draining = False
        self.changed: dict[str, None] = {}
        """The ids of rooms that have changed since the directory was last told, oldest first."""
        self._by_id: dict[str, HostedRoom] = {}
        self._pulses: dict[HostedRoom, Pulse] = {}
        self._timers: list[tuple[float, int, Pulse]] = []
        self._tiebreak = itertools.count()

    def get(self, room_id: str) -> HostedRoom | None:
        """A room gives up its id as soon as it ends."""
        hosted = self._by_id.get(room_id)
        return hosted if hosted and not hosted.state.ended else None

    def live(self) -> list[HostedRoom]:
        return [hosted for hosted in self.by_match.values() if not hosted.state.ended]

    def player_ticks(self) -> int:
        """The load that has been promised, in player-ticks a second."""
        return sum(hosted.places * hosted.options.tick_rate for hosted in self.live())

    def check_capacity(self, player_ticks: int) -> None:
        if self.player_ticks() + player_ticks > self.context.policy.max_player_ticks:
            raise RelayError(ErrorCode.SERVER_FULL, "the relay is at its budget of player-ticks a second")

    def new_connection_id(self) -> int:
        while (connection_id := int.from_bytes(self.context.random_bytes(4))) in self.connections:
            pass
        return connection_id

    def open(self, room_id: str, options: Options, now: float) -> HostedRoom:
        """Opens a room under an id that is free."""
        context = self.context
        if self.draining:
            raise RelayError(ErrorCode.DRAINING, "the relay is draining, and opens no new rooms")
        if len(self.by_match) >= context.policy.max_rooms:
            raise RelayError(
                ErrorCode.SERVER_FULL, f"the relay is at its limit of {context.policy.max_rooms} rooms"
            )
        self.check_capacity(options.max_players * options.tick_rate)
        match_id = context.random_bytes(16).hex()
        try:
            journal = context.store.create(match_id, context.random_bytes(16))
        except OSError as error:
            context.monitor.count("journal_failures")
            raise RelayError(
                ErrorCode.SERVER_FULL, f"the relay cannot open a journal: {error.strerror}"
            ) from None
        log = RoomLog(RoomState(), journal)
        log.emit(Opened(match_id, int(context.wall_clock() * 1000), room_id, options))
        log.append()
        hosted = self._host(log, Stats(), now)
        hosted.save_members()
        hosted.log("opened", game=options.game)
        return hosted

    def _host(self, log: RoomLog, stats: Stats, now: float) -> HostedRoom:
        opened = log.state.opened
        assert opened
        hosted = self.by_match[opened.match_id] = HostedRoom(self, opened, log, stats, now)
        self._pulses[hosted] = Pulse(hosted, now)
        log.on_change = partial(self.changed.setdefault, opened.room)
        log.on_change()
        if not log.state.ended:
            self._by_id[opened.room] = hosted
        self.wake(hosted)
        return hosted

    # Running

    @property
    def deadline(self) -> float:
        timers = self._timers
        while timers and timers[0][0] != timers[0][2].wake_at:
            heapq.heappop(timers)
        return timers[0][0] if timers else float("inf")

    def wake(self, hosted: HostedRoom, not_before: float = float("-inf")) -> None:
        """Schedules the room's next pulse. Call it after anything that may have given the room work."""
        pulse = self._pulses.get(hosted)
        if pulse and (at := max(pulse.deadline(), not_before)) < pulse.wake_at:
            pulse.wake_at = at
            heapq.heappush(self._timers, (at, next(self._tiebreak), pulse))

    def pulse_next(self, now: float) -> float | None:
        """Pulses the room whose time `deadline` has just given."""
        pulse = heapq.heappop(self._timers)[2]
        hosted = pulse.hosted
        try:
            due = pulse.run(now)
        except Exception as error:
            self.abort(hosted, error)
            return None
        pulse.wake_at = float("inf")
        if pulse.finished:
            self._put_away(hosted)
        self.wake(hosted)
        return due

    def abort(self, hosted: HostedRoom, error: Exception) -> None:
        """A bug ends its own room, with as much of a result as can be had."""
        self.context.monitor.fault(error, room=hosted.id, match=hosted.match_id)
        if hosted.match_id not in self.by_match:
            return
        with suppress(Exception):
            hosted.room.end(EndReason.FAULT)
            hosted.room.flush()
        with suppress(Exception):
            self._pulses[hosted].conclude()
        self._put_away(hosted)

    def withdraw(self, hosted: HostedRoom) -> None:
        """Takes back a lobby that should not have opened. It has no result: its id may have another's."""
        hosted.room.end(EndReason.CLOSED)
        hosted.room.flush()
        self._put_away(hosted)

    def _put_away(self, hosted: HostedRoom) -> None:
        for member in list(hosted.members):
            hosted.retire(member, ErrorCode.ROOM_CLOSED)
        self._pulses.pop(hosted).wake_at = float("inf")
        hosted.room.log.journal.close()
        self.context.store.release(hosted.match_id)
        del self.by_match[hosted.match_id]
        self.changed[hosted.id] = None
        if self._by_id.get(hosted.id) is hosted:
            del self._by_id[hosted.id]

    # Across restarts

    def shut_down(self) -> None:
        """Saves every room for the next process, and tells its clients to resume."""
        for hosted in self.by_match.values():
            try:
                hosted.room.flush()
                hosted.save_members()
                hosted.room.log.journal.seal()
            except Exception as error:
                self.context.monitor.fault(error, room=hosted.id, match=hosted.match_id)
            hosted.room.log.journal.close()
            for connection in hosted.connections:
                hosted.disconnect(connection, ErrorCode.UNAVAILABLE)
        self._timers.clear()
        self._pulses.clear()
        self.by_match.clear()
        self._by_id.clear()

    def recover(self, now: float) -> None:
        self.members.expire(now)  # sets the clock by which retired members are remembered
        for saved in self.context.store.recover():
            try:
                if isinstance(saved, SavedRoom):
                    log = RoomLog(saved.tail.state, saved.journal)
                    revive(self._host(log, saved.tail.stats, now), saved)
                else:
                    mourn(saved, self.members, self.context)
            except Exception as error:
                self.context.monitor.fault(error, match=saved.match_id)
        self.by_match = dict(sorted(self.by_match.items(), key=lambda pair: pair[1].opened_at_ms))
