"""What the relay does with an UP datagram, in the order of the spec's checks."""

from itertools import islice

from relayd.core.connection import Connection
from relayd.core.context import Path
from relayd.core.room.mailbox import Message
from relayd.core.rooms import Rooms
from relayd_protocol import datagrams, limits, wire
from relayd_protocol.codes import DatagramKind, Request, UpItem
from relayd_protocol.datagrams import UP
from relayd_protocol.errors import DecodeError
from relayd_protocol.limits import TAG_BYTES, U16, U32
from relayd_protocol.model import INPUT

_SHAPE = slice(UP.size - 2, UP.size + 4)
"""The inputs' size and count, and the first one's player."""
_BODY = slice(UP.size, -TAG_BYTES)
_ITEMS = 16
"""No more are read: a datagram holds 379 empty ones, which would take half a millisecond."""
_REQUESTS = {request.number: request for request in Request}


class Items:
    """What follows a datagram's inputs. It is parsed whole first, so that a bad one changes nothing."""

    def __init__(self, data: bytes) -> None:
        self.gaps: list[tuple[int, int]] = []
        self.messages: list[Message] = []
        self.hashes: list[tuple[int, int]] = []
        self.first_message = self.first_hash = 0
        self.proof = b""
        self.leave = False
        for kind, body in islice(wire.items(data), _ITEMS):
            match kind:
                case UpItem.GAPS:
                    self.gaps = wire.unpack_all(datagrams.GAP, body)[: limits.GAPS]
                case UpItem.MESSAGES:
                    self.first_message, rest = wire.unpack(datagrams.MESSAGES, body)
                    messages = islice(wire.items(rest), limits.MESSAGES_IN_FLIGHT)
                    self.messages = [_message(*each) for each in messages]
                case UpItem.HASHES:
                    self.first_hash, rest = wire.unpack(datagrams.HASHES, body)
                    self.hashes = wire.unpack_all(datagrams.HASH, rest)[: limits.HASHES_IN_FLIGHT]
                case UpItem.PROOF:
                    self.proof = body
                case UpItem.LEAVE:
                    self.leave = True


def _message(kind: int, body: bytes) -> Message:
    request = _REQUESTS.get(kind, Request.UNKNOWN)
    if request in (Request.COMMAND, Request.REPORT):
        flags, data = wire.unpack(datagrams.MESSAGE_PIECE, body)
        if len(data) > limits.PIECE_BYTES:
            raise DecodeError(f"a piece has over {limits.PIECE_BYTES} bytes")
        return Message(request, flags, data)
    if request in (Request.KICK, Request.HAND_OVER) and body:
        return Message(request, target=wire.unpack(datagrams.MESSAGE_TARGET, body)[0])
    return Message(request)


class _Dropped(Exception):
    """Its text is the reason."""


def _read_body(
    connection: Connection, body: bytes, size: int, count: int
) -> tuple[list[bytes], Items | None]:
    end = size * count
    if end > len(body) or (count and size != INPUT.size + connection.hosted.options.extra_bytes):
        raise _Dropped("malformed")
    inputs = [body[at : at + size] for at in range(0, end, size or 1)]
    for encoded in inputs:
        if connection.spectator or int.from_bytes(encoded[:4]) != connection.player:
            raise _Dropped("foreign_input")
    try:
        return inputs, Items(body[end:]) if end < len(body) else None
    except DecodeError:
        raise _Dropped("malformed") from None


class Uplink:
    def __init__(self, rooms: Rooms) -> None:
        self._rooms = rooms
        self._context = rooms.context
        self._connections = rooms.connections

    def receive(self, data: bytes, path: Path, now: float, now_us: int) -> str | None:
        """Returns why the datagram was dropped, if it was.

        Runs once per player per tick: steady play takes the straight line through it, with few calls.
        """
        _, number, sequence, sent_us, heard, acked, rtt_ms, redundancy, tick, size, count = UP.unpack_from(
            data
        )
        connection = self._connections.get(number)
        if connection is None:
            return self._tell_unknown(data, number, sequence, path)
        if not connection.up.verifies(data):
            return "bad_tag"
        window = connection.window
        if sequence == window.newest + 1:
            window.newest = sequence
        elif not window.accept(sequence):
            return "replayed"
        if not connection.credit:
            return "rate_limited"
        connection.credit -= 1
        if acked > connection.feed.head and acked > connection.acked:
            return "bad_ack"

        if data[_SHAPE] == connection.usual_shape and len(data) == connection.usual_bytes:
            inputs, items = [data[_BODY]], None
        else:
            try:
                inputs, items = _read_body(connection, data[_BODY], size, count)
            except _Dropped as dropped:
                return str(dropped)

        room = connection.hosted.room
        if acked > connection.acked:
            connection.acked, connection.heard_at = acked, room.clock
        elif (connection.sequence - heard) & U32 < (connection.sequence - connection.heard) & U32:
            connection.heard, connection.heard_at = heard, room.clock
        if (lag_us := now_us - sent_us) > connection.lag_us:
            connection.lag_us = lag_us
        connection.rtt_ms = rtt_ms
        connection.redundancy = redundancy
        try:
            if room.state.started is not None and room.state.ended is None:
                for encoded in inputs:
                    room.intake.offer(tick, connection.player, encoded)
                    tick += 1
            elif inputs:
                self._context.monitor.drop("wrong_phase")
            if path != connection.path and sequence == window.newest:
                self._consider_move(connection, path, items.proof if items else b"")
            if items is not None:
                self._take_items(connection, items, now)
        except Exception as error:
            self._rooms.abort(connection.hosted, error)
        return None

    def _tell_unknown(self, data: bytes, number: int, sequence: int, path: Path) -> str:
        prefix = wire.prefix(DatagramKind.UNKNOWN_CONNECTION)
        reply = datagrams.UNKNOWN_CONNECTION.pack(prefix, number, sequence, data[-TAG_BYTES:])
        self._context.outbox.append((reply, path))
        return "unknown_connection"

    def _consider_move(self, connection: Connection, path: Path, proof: bytes) -> None:
        """Play moves to a new address once a token sent there has come back from there."""
        if connection.probe == (path, proof):
            connection.path, connection.probe = path, None
            self._context.monitor.count("address_changes")
            return
        if not connection.probe or connection.probe[0] != path:
            connection.probe = path, self._context.random_bytes(8)
        prefix, token = wire.prefix(DatagramKind.PROBE), connection.probe[1]
        probe = datagrams.PROBE.pack(prefix, connection.id, connection.next_sequence(), token)
        self._context.outbox.append((connection.down.seal(probe), path))

    def _take_items(self, connection: Connection, items: Items, now: float) -> None:
        hosted, monitor = connection.hosted, self._context.monitor
        if items.gaps:
            self._rooms.repairs.request(connection, items.gaps, now)
        for tick, value in items.hashes[(connection.hashes - items.first_hash) & U16 :]:
            connection.hashes = (connection.hashes + 1) & U16
            if connection.spectator:
                connection.spectator.waiting.append((tick, value))
            elif hosted.state.ended or not hosted.room.hashes.report(connection.player, tick, value):
                monitor.drop("unusable_hash")
        if items.messages and (connection.spectator or hosted.state.ended):
            monitor.drop("wrong_phase" if hosted.state.ended else "spectator_message")
        elif items.messages:
            logged = hosted.state.seats[connection.player].messages
            hosted.room.mailbox.post(connection.player, logged, items.first_message, items.messages)
        if items.leave:
            hosted.leave(connection)
        self._rooms.wake(hosted, now)
