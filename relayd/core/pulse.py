"""What a hosted room does on time: at each record, at each beat, and once a second."""

from relayd.core.connection import NO_LAG
from relayd.core.feed import Delay
from relayd.core.heartbeat import encode_heartbeat
from relayd.core.hosted import HostedRoom
from relayd.core.room.schedule import GRID_S, STALL_S
from relayd_protocol import wire
from relayd_protocol.codes import DownItem
from relayd_protocol.events import encode_desync

BEAT_S = 0.2
"""Timers run, and everyone hears from the relay, at least this often."""
_EAGER_S = 0.5
"""With no ticks to carry it again, news is repeated at the tick rate for this long."""
LINGER_S = 30.0
"""An ended room waits this long for absent members to fetch its end; ten times that for present ones."""


class Pulse:
    def __init__(self, hosted: HostedRoom, now: float) -> None:
        self.hosted = hosted
        self.wake_at = float("inf")
        self._room = room = hosted.room
        self._state = state = hosted.state
        records_per_s = max(state.options.tick_rate, round(1 / GRID_S))
        self._delay = Delay(state.options.spectator_delay_s, state.records, records_per_s, now)
        self._ran_at = self._beat_at = self._report_at = self._eager_until = now
        self._reported = room.aggregator.stats()
        self._reported_desyncs = len(state.desyncs)
        self._ended_at: float | None = None

    def deadline(self) -> float:
        schedule, record_at = self._room.schedule, self._room.deadline
        greeting = not schedule and self._ran_at < self.hosted.connected_at + _EAGER_S
        if greeting or self._ran_at < self._eager_until:
            beat_at = self._ran_at + GRID_S
        elif schedule and schedule.period < BEAT_S and record_at is not None:
            return record_at
        else:
            beat_at = self._beat_at
        return beat_at if record_at is None else min(record_at, beat_at)

    def run(self, now: float) -> float | None:
        """Runs what is due, and sends everyone one datagram. After a tick, returns when it was due."""
        hosted, room, state = self.hosted, self._room, self._state
        players = hosted.players
        if now - self.wake_at > STALL_S:
            # What waited in the socket's buffer says nothing of the link.
            for connection in players.connections:
                connection.lag_us = NO_LAG
        self._ran_at = now
        beat = now >= self._beat_at
        if beat:
            self._beat_at = now + BEAT_S
            hosted.sweep()
            room.sweep(now)
        was_ticking = room.schedule
        due = room.step(now)
        epoch_us = room.schedule.epoch_us if room.schedule else 0
        if due is None and (state.records > players.head or epoch_us != players.epoch_us):
            self._eager_until = (room.deadline if room.schedule else None) or now + _EAGER_S
        elif was_ticking and not room.schedule:
            self._eager_until = now + _EAGER_S
        players.head, players.epoch_us = state.records, epoch_us
        report = beat and now >= self._report_at
        if report:
            self._report_at = now + 1
            self._take_stock()
        players.send_newest(
            encode_heartbeat(now, players.connections) if report or (beat and due is None) else b""
        )
        if hosted.spectators.connections or state.options.spectator_delay_s:
            self._feed_spectators(now, beat)
        if state.ended and self._ended_at is None and not room.log.waiting:
            self._ended_at = room.clock
            self.conclude()
        return due

    def _feed_spectators(self, now: float, beat: bool) -> None:
        feed = self.hosted.spectators
        head = self._delay.visible(self._state.records, now)
        if head > feed.head or beat:
            feed.head = head
            feed.send_newest(encode_heartbeat(now, []) if beat else b"")
        for connection in feed.connections if beat else ():
            if hashes := connection.spectator:
                hashes.check(self._room.hashes)
                if hashes.desync:
                    feed.send([connection], head, wire.item(DownItem.DESYNC, encode_desync(hashes.desync)))

    def _take_stock(self) -> None:
        """The once-a-second work."""
        hosted, room, monitor = self.hosted, self._room, self.hosted.context.monitor
        stats, before = room.aggregator.stats(), self._reported
        for connection in hosted.connections:
            connection.credit = hosted.context.policy.datagrams_per_s
            if stats.frames > before.frames and not connection.spectator:
                missed = room.intake.misses[connection.player] / (stats.frames - before.frames)
                connection.miss_rate += (missed - connection.miss_rate) / 4
        room.rtt_s = max((connection.rtt_ms for connection in hosted.players.connections), default=0) / 1000
        room.intake.misses.clear()
        room.log.journal.forget_reads()
        if not self._state.ended:
            room.hashes.expire()
        monitor.count("inputs", "late", stats.late - before.late)
        monitor.count("inputs", "future", stats.reject - before.reject)
        monitor.count("inputs", "duplicate", stats.dupe - before.dupe)
        for desync in self._state.desyncs[self._reported_desyncs :]:
            monitor.count("desyncs")
            hosted.log("desync", tick=desync.tick, players=list(desync.players))
        self._reported, self._reported_desyncs = stats, len(self._state.desyncs)

    def conclude(self) -> None:
        if result := self._state.result:
            context = self.hosted.context
            self._take_stock()
            context.store.publish(result)
            context.monitor.count("matches", result.reason)
            self.hosted.log("ended", reason=result.reason, frames=result.stats.frames)

    @property
    def finished(self) -> bool:
        """Whether the room has ended and nobody is left to hear of it."""
        if self._ended_at is None:
            return False
        linger_s = self._state.options.spectator_delay_s + LINGER_S * (10 if self.hosted.connections else 1)
        return not self.hosted.members or self._room.clock - self._ended_at > linger_s
