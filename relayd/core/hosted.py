"""A room on the network: its members, their connections, and the pulse that sends to them."""

from collections import deque
from typing import TYPE_CHECKING

from relayd.core.connection import NO_LAG, Connection
from relayd.core.context import Path
from relayd.core.feed import Delay, Feed
from relayd.core.heartbeat import encode_heartbeat
from relayd.core.members import FAREWELLS, Member
from relayd.core.room.log import RoomLog
from relayd.core.room.room import Room
from relayd.core.room.schedule import GRID_S, STALL_S
from relayd_protocol import datagrams, wire
from relayd_protocol.codes import DatagramKind, DownItem, ErrorCode, Phase, Reason, Role
from relayd_protocol.events import Opened, encode_desync
from relayd_protocol.handshake import Join
from relayd_protocol.keys import Keys
from relayd_protocol.limits import PLAYERS
from relayd_protocol.model import Stats

if TYPE_CHECKING:
    from relayd.core.rooms import Rooms

BEAT_S = 0.2
"""Timers run, and everyone hears from the relay, at least this often."""
_EAGER_S = 0.5
"""With no ticks to carry it again, news is repeated at the tick rate for this long."""
LINGER_S = 30.0
"""An ended room waits this long for absent members to fetch its end; ten times that for present ones."""


class HostedRoom:
    def __init__(self, rooms: "Rooms", opened: Opened, log: RoomLog, stats: Stats, now: float) -> None:
        self.context = context = rooms.context
        self.id, self.match_id, self.options = opened.room, opened.match_id, opened.options
        self.opened_at_ms = opened.opened_at_ms
        self.state = log.state
        self.room = Room(
            log,
            stats,
            now,
            slots=context.slots,
            monitor=context.monitor,
            new_seed=lambda: int.from_bytes(context.random_bytes(8)),
            on_vacate=self._vacated,
        )
        self.members: dict[Member, Connection | None] = {}
        self.players = Feed(log, context.outbox)
        self.spectators = Feed(log, context.outbox)
        self.players.head = log.state.records
        self.wake_at = float("inf")
        self._rooms = rooms
        self._retired: deque[Member] = deque(maxlen=PLAYERS)
        self._absent_since: dict[Member, float] = {}
        records_per_s = max(self.options.tick_rate, round(1 / GRID_S))
        self._delay = Delay(self.options.spectator_delay_s, log.state.records, records_per_s, now)
        self._pulsed_at = self._beat_at = self._report_at = self._eager_until = now
        self._reported = self.room.aggregator.stats()
        self._reported_desyncs = len(log.state.desyncs)
        self._ended_at: float | None = None

    def log(self, event: str, **fields: object) -> None:
        self.context.monitor.log("info", event, room=self.id, match=self.match_id, **fields)

    # Members and connections

    def seated(self, player: int) -> Member | None:
        return next(
            (each for each in self.members if each.role is Role.PLAYER and each.player == player), None
        )

    def watching(self) -> list[Member]:
        return [member for member in self.members if member.role is Role.SPECTATOR]

    def enrol(self, member: Member) -> None:
        """Takes in a member, with a new seat if the player has none."""
        self._rooms.members.add(member)
        if member.retired:
            self._retired.append(member)
            return
        self.members[member] = None
        if member.role is Role.PLAYER:
            if member.player not in self.state.seats:
                self.room.seats.join(member.player, member.data)
            member.seat = self.state.seats[member.player].number

    def connect(self, member: Member, keys: Keys, path: Path, join: Join, now: float) -> Connection:
        if older := self.members[member]:
            self.disconnect(older, None if member.holder == join.instance else ErrorCode.REPLACED)
        connection = Connection(self._rooms.new_connection_id(), self, member, keys, path, join)
        self.members[member] = self._rooms.connections[connection.id] = connection
        self._absent_since.pop(member, None)
        connection.feed.connections.append(connection)
        if member.role is Role.PLAYER and not self.state.ended:
            self.room.rtt_s = max(self.room.rtt_s, join.rtt_ms / 1000)
            self.room.mailbox.clear(member.player)
            self.room.awaited.discard(member.player)
            self.room.seats.come_online(member.player)
        self._eager_until = now + _EAGER_S if not self.room.schedule else self._eager_until
        return connection

    def disconnect(self, connection: Connection, code: ErrorCode | None = None) -> None:
        """Forgets a connection and, given a code, tells the client. The member may still resume."""
        if code:
            self._send_close(connection, code.number, FAREWELLS[code])
        self.members[connection.member] = None
        connection.feed.connections.remove(connection)
        del self._rooms.connections[connection.id]
        self._rooms.repairs.rounds.pop(connection, None)

    def dismiss(self, connection: Connection, code: ErrorCode) -> None:
        """Closes a connection that cannot be served. Its player is offline."""
        self.disconnect(connection, code)
        self._went_silent([connection])

    def leave(self, connection: Connection) -> None:
        self._send_close(connection, 0, "")
        self.disconnect(connection)
        if connection.spectator or self.state.ended:
            self.retire(
                connection.member, ErrorCode.ROOM_CLOSED if self.state.ended else ErrorCode.RECONNECT_FAILED
            )
        else:
            self.room.seats.vacate(connection.player, Reason.LEFT)

    def retire(self, member: Member, code: ErrorCode) -> None:
        if connection := self.members[member]:
            self.disconnect(connection, code)
        del self.members[member]
        self._absent_since.pop(member, None)
        self._retired.append(member)
        self._rooms.members.retire(member, code)

    def save_members(self) -> None:
        self.context.store.save_members(
            self.match_id, [each.to_json() for each in (*self._retired, *self.members)]
        )

    def _vacated(self, player: int, reason: Reason) -> None:
        self.log("left", player=player, reason=reason)
        if member := self.seated(player):
            self.retire(member, ErrorCode.KICKED if reason is Reason.KICKED else ErrorCode.RECONNECT_FAILED)

    def _send_close(self, connection: Connection, code: int, message: str) -> None:
        head = datagrams.CLOSE.pack(
            wire.prefix(DatagramKind.CLOSE), connection.id, connection.next_sequence(), code
        )
        self.context.outbox.append((connection.seal(head + message.encode()), connection.path))

    def _went_silent(self, connections: list[Connection]) -> None:
        players = [connection.player for connection in connections if not connection.spectator]
        for player in players:
            self.log("offline", player=player)
            self.room.mailbox.clear(player)
        if not self.state.ended:
            self.room.seats.go_offline(players)

    # The pulse

    def deadline(self) -> float:
        schedule, record_at = self.room.schedule, self.room.deadline
        if self._pulsed_at < self._eager_until:
            beat_at = self._pulsed_at + GRID_S
        elif schedule and schedule.period < BEAT_S and record_at is not None:
            return record_at
        else:
            beat_at = self._beat_at
        return beat_at if record_at is None else min(record_at, beat_at)

    def pulse(self, now: float) -> float | None:
        """Runs what is due, and sends everyone one datagram. After a tick, returns when it was due."""
        room, players = self.room, self.players
        if now - self.wake_at > STALL_S:
            # What waited in the socket's buffer says nothing of the link.
            for connection in players.connections:
                connection.lag_us = NO_LAG
        self._pulsed_at = now
        beat = now >= self._beat_at
        if beat:
            self._beat_at = now + BEAT_S
            self._sweep(now)
        was_ticking = room.schedule
        due = room.step(now)
        epoch_us = room.schedule.epoch_us if room.schedule else 0
        if due is None and (self.state.records > players.head or epoch_us != players.epoch_us):
            self._eager_until = (room.deadline if room.schedule else None) or now + _EAGER_S
        elif was_ticking and not room.schedule:
            self._eager_until = now + _EAGER_S
        players.head, players.epoch_us = self.state.records, epoch_us
        report = beat and now >= self._report_at
        if report:
            self._report_at = now + 1
            self._take_stock()
        players.send_newest(
            encode_heartbeat(now, players.connections) if report or (beat and due is None) else b""
        )
        if self.spectators.connections or self.options.spectator_delay_s:
            self._feed_spectators(now, beat)
        if self.state.ended and self._ended_at is None and not room.log.waiting:
            self._ended_at = room.clock
            self.conclude()
        return due

    def _feed_spectators(self, now: float, beat: bool) -> None:
        feed = self.spectators
        head = self._delay.visible(self.state.records, now)
        if head > feed.head or beat:
            feed.head = head
            feed.send_newest(encode_heartbeat(now, []) if beat else b"")
        for connection in feed.connections if beat else ():
            if hashes := connection.spectator:
                hashes.check(self.room.hashes)
                if hashes.desync:
                    feed.send([connection], head, wire.item(DownItem.DESYNC, encode_desync(hashes.desync)))

    def _sweep(self, now: float) -> None:
        room = self.room
        connections = self.players.connections + self.spectators.connections
        if self.state.phase is Phase.LOADING:
            for connection in connections:
                connection.heard_at = room.clock
        heard_by = room.clock - self.options.offline_after_s
        if silent := [connection for connection in connections if connection.heard_at < heard_by]:
            for connection in silent:
                self.disconnect(connection)
            self._went_silent(silent)
        if len(self.members) > len(connections):
            for member in [member for member in self.watching() if not self.members[member]]:
                if room.clock - self._absent_since.setdefault(member, room.clock) >= self.options.grace_s:
                    self.retire(member, ErrorCode.RECONNECT_FAILED)
        room.sweep(now)

    def _take_stock(self) -> None:
        """The once-a-second work."""
        room, monitor = self.room, self.context.monitor
        stats, before = room.aggregator.stats(), self._reported
        for connection in self.players.connections + self.spectators.connections:
            connection.credit = self.context.policy.datagrams_per_s
            if stats.frames > before.frames and not connection.spectator:
                missed = room.intake.misses[connection.player] / (stats.frames - before.frames)
                connection.miss_rate += (missed - connection.miss_rate) / 4
        room.rtt_s = max((connection.rtt_ms for connection in self.players.connections), default=0) / 1000
        room.intake.misses.clear()
        room.log.journal.forget_reads()
        if not self.state.ended:
            room.hashes.expire()
        monitor.count("inputs", "late", stats.late - before.late)
        monitor.count("inputs", "future", stats.reject - before.reject)
        monitor.count("inputs", "duplicate", stats.dupe - before.dupe)
        for desync in self.state.desyncs[self._reported_desyncs :]:
            monitor.count("desyncs")
            self.log("desync", tick=desync.tick, players=list(desync.players))
        self._reported, self._reported_desyncs = stats, len(self.state.desyncs)

    def conclude(self) -> None:
        if result := self.state.result:
            self._take_stock()
            self.context.store.publish(result)
            self.context.monitor.count("matches", result.reason)
            self.log("ended", reason=result.reason, frames=result.stats.frames)

    @property
    def finished(self) -> bool:
        """Whether the room has ended and nobody is left to hear of it."""
        if self._ended_at is None:
            return False
        linger_s = self.options.spectator_delay_s + LINGER_S * (10 if any(self.members.values()) else 1)
        return not self.members or self.room.clock - self._ended_at > linger_s
