"""Puts a room's parts together, and decides when the next record is written."""

from collections.abc import Callable
from dataclasses import replace

from relayd.aggregator import Aggregator
from relayd.core.monitor import Monitor
from relayd.core.room.hashes import Hashes
from relayd.core.room.intake import Intake
from relayd.core.room.lifecycle import Lifecycle, out_of_ticks
from relayd.core.room.log import RoomLog
from relayd.core.room.mailbox import Mailbox
from relayd.core.room.requests import Requests
from relayd.core.room.schedule import GRID_S, STALL_S, Schedule, Slots
from relayd.core.room.seats import Seats
from relayd.core.storage.writer import CHECKPOINT_EVERY
from relayd_protocol.codes import EndReason, Phase, Reason
from relayd_protocol.events import Ended
from relayd_protocol.frames import encode_frame
from relayd_protocol.model import Stats

RECOVERY_WAIT_S = 3.0
_LONGEST_STEP_S = 0.3
_LEAD_IN = 0.25, 3.0
"""Seconds and round trips for every client to hear of ticks, fetch what it lacks, and get an input here."""
_LEAD_IN_AFTER_PAUSE = 0.1, 1.5
"""Those who sat out a pause have the log and the relay's clock already."""
_LONGEST_LEAD_IN_S = 2.0
_RUNNING = Phase.RUNNING


class Room:
    def __init__(
        self,
        log: RoomLog,
        stats: Stats,
        now: float,
        *,
        slots: Slots,
        monitor: Monitor,
        new_seed: Callable[[], int],
        on_vacate: Callable[[int, Reason], None],
    ) -> None:
        self.log = log
        self.state = state = log.state
        after = replace(stats, frames=state.tick, missing=state.missing, digest=state.digest)
        self.aggregator = Aggregator(state.options.window, after=after)
        self.intake = Intake(self.aggregator)
        self.seats = Seats(state, log.emit, self._vacated)
        self.mailbox = Mailbox()
        self.hashes = Hashes(log)
        self.schedule: Schedule | None = None
        self.clock = 0.0
        """What the room's timers run on. It stands still while the relay is stalled."""
        self.rtt_s = 0.0
        """The longest round trip of any player."""
        self.awaited = set(self.seats.online())
        """Players who were online when the last process stopped, and are not back yet."""
        self._lifecycle = Lifecycle(log, self.end, new_seed)
        self._requests = Requests(log, self.seats, self._lifecycle, self.end)
        self._slots = slots
        self._monitor = monitor
        self._on_vacate = on_vacate
        self._stepped_at = now
        self._next_record_at = now
        self._lead_in = _LEAD_IN

    @property
    def deadline(self) -> float | None:
        """When the next record is due, if one is."""
        if self.schedule:
            return self.schedule.due(self.state.tick)
        return self._next_record_at if self.log.waiting or self.mailbox.queues else None

    def step(self, now: float) -> float | None:
        """Writes the record that is due, if any. For a frame, returns when it was due."""
        self.clock += min(now - self._stepped_at, _LONGEST_STEP_S)
        self._stepped_at = now
        if self.schedule and (self.log.waiting or self.state.phase is not _RUNNING):
            self._settle(now)
        due = self.deadline
        if due is None or now < due:
            return None
        if not self.schedule:
            self._write_events(now)
            return None
        if now - due > STALL_S:
            self._monitor.count("stalls")
            # This tick still runs, so that an overloaded relay slows its rooms and does not halt them.
            self.schedule.move(self.state.tick + 1, now + self.schedule.period)
        self._write_frame(now)
        return due

    def sweep(self, now: float) -> None:
        """Runs the timers."""
        if self.state.ended:
            return
        if self.awaited and self.clock >= RECOVERY_WAIT_S and self.state.phase is not Phase.LOADING:
            self.seats.go_offline(sorted(self.awaited))
            self.awaited.clear()
        self.seats.expire(self.clock)
        self._settle(now)

    def end(self, reason: EndReason) -> None:
        if not self.state.ended:
            self.hashes.expire(everything=True)
            stats = self.aggregator.stats()
            self.log.emit(Ended(reason, stats.late, stats.dupe, stats.reject))
            self.mailbox.queues.clear()

    def flush(self) -> None:
        """Stops the ticks and writes all that waits, before the room is put away."""
        self._stop_ticking()
        self.hashes.expire()
        while self.log.waiting:
            self.log.append()
        self.log.journal.checkpoint(self.state, self.aggregator.stats())

    def _write_frame(self, now: float) -> None:
        state = self.state
        if self.mailbox.queues:
            self._handle_messages(len(encode_frame(state.inputs, self.aggregator.peek(), 0)))
        inputs = self.intake.commit(state.seats)
        self._monitor.counts["inputs", "accepted"] += len(inputs)
        frame = state.frame_body(inputs, self.aggregator.digest)
        if self.log.waiting or out_of_ticks(state):
            self._settle(now)
        self._append(frame)

    def _write_events(self, now: float) -> None:
        self._handle_messages(0)
        self._lifecycle.settle(self.clock)
        if self.log.waiting:
            self._append(b"")
        self._next_record_at = now + GRID_S
        self._settle(now)

    def _append(self, frame: bytes) -> None:
        log = self.log
        log.append(frame)
        if self.state.records >= log.checkpoint_at and not log.waiting:
            log.checkpoint_at = self.state.records + CHECKPOINT_EVERY
            log.journal.checkpoint(self.state, self.aggregator.stats())

    def _handle_messages(self, frame_bytes: int) -> None:
        for player, message in self.mailbox.take(self.log.space_beside(frame_bytes)):
            code = self._requests.handle(player, message)
            self._monitor.count("requests", code or "ok")

    def _settle(self, now: float) -> None:
        """Moves the phase on, and starts or stops the ticks to match."""
        self._lifecycle.settle(self.clock)
        if self.state.phase is not Phase.RUNNING or self.awaited or not self.seats.online():
            self._stop_ticking()
            self._lead_in = _LEAD_IN_AFTER_PAUSE if self.state.phase is Phase.PAUSED else _LEAD_IN
        elif not self.schedule and not self.log.waiting:
            seconds, round_trips = self._lead_in
            lead_in_s = min(seconds + round_trips * self.rtt_s, _LONGEST_LEAD_IN_S)
            players, tick_rate = len(self.state.seats), self.state.options.tick_rate
            self.schedule = Schedule(self._slots, players, tick_rate, self.state.tick, now + lead_in_s)

    def _stop_ticking(self) -> None:
        if self.schedule:
            self.schedule.stop()
            self.schedule = None

    def _vacated(self, player: int, reason: Reason) -> None:
        self.aggregator.withdraw(player)
        self.mailbox.clear(player)
        self.awaited.discard(player)
        self._on_vacate(player, reason)
