"""A room on the network: its members, and their connections."""

from collections import deque
from typing import TYPE_CHECKING

from relayd.core.connection import Connection
from relayd.core.context import Path
from relayd.core.feed import Feed
from relayd.core.members import FAREWELLS, Member
from relayd.core.room.log import RoomLog
from relayd.core.room.room import Room
from relayd_protocol import datagrams, wire
from relayd_protocol.codes import DatagramKind, ErrorCode, Phase, Reason, Role
from relayd_protocol.events import Opened
from relayd_protocol.handshake import Join
from relayd_protocol.keys import Keys
from relayd_protocol.limits import PLAYERS
from relayd_protocol.model import Stats

if TYPE_CHECKING:
    from relayd.core.rooms import Rooms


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
        self.connected_at = float("-inf")
        """When the newest connection was made."""
        self._rooms = rooms
        self._retired: deque[Member] = deque(maxlen=PLAYERS)
        self._absent_since: dict[Member, float] = {}

    def log(self, event: str, **fields: object) -> None:
        self.context.monitor.log("info", event, room=self.id, match=self.match_id, **fields)

    # Members

    def seated(self, player: int) -> Member | None:
        return next(
            (each for each in self.members if each.role is Role.PLAYER and each.player == player), None
        )

    def watching(self) -> list[Member]:
        return [member for member in self.members if member.role is Role.SPECTATOR]

    @property
    def places(self) -> int:
        """The seats and the spectators that the room is bound to serve, with those who may yet resume."""
        return self.options.max_players + max(0, len(self.members) - len(self.state.seats))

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

    # Connections

    @property
    def connections(self) -> list[Connection]:
        return self.players.connections + self.spectators.connections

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
        self.connected_at = now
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
        if self.state.ended:
            self.retire(connection.member, ErrorCode.ROOM_CLOSED)
        elif connection.spectator:
            self.retire(connection.member, ErrorCode.RECONNECT_FAILED)
        else:
            self.room.seats.vacate(connection.player, Reason.LEFT)

    def sweep(self) -> None:
        """Drops the connections that have gone silent, and the spectators who have not come back."""
        clock, connections = self.room.clock, self.connections
        if self.state.phase is Phase.LOADING:
            for connection in connections:
                connection.heard_at = clock
        heard_by = clock - self.options.offline_after_s
        if silent := [connection for connection in connections if connection.heard_at < heard_by]:
            for connection in silent:
                self.disconnect(connection)
            self._went_silent(silent)
        if len(self.members) > len(connections):
            for member in [member for member in self.watching() if not self.members[member]]:
                if clock - self._absent_since.setdefault(member, clock) >= self.options.grace_s:
                    self.retire(member, ErrorCode.RECONNECT_FAILED)

    def _went_silent(self, connections: list[Connection]) -> None:
        players = [connection.player for connection in connections if not connection.spectator]
        for player in players:
            self.log("offline", player=player)
            self.room.mailbox.clear(player)
        if not self.state.ended:
            self.room.seats.go_offline(players)

    def _send_close(self, connection: Connection, code: int, message: str) -> None:
        head = datagrams.CLOSE.pack(
            wire.prefix(DatagramKind.CLOSE), connection.id, connection.next_sequence(), code
        )
        self.context.outbox.append((connection.down.seal(head + message.encode()), connection.path))
