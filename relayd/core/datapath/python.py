"""The data path in plain Python, which is the reference. `interface.py` says what each call means."""

import math
from collections import Counter, deque
from collections.abc import Callable
from operator import eq

from relayd.aggregator import Aggregator
from relayd.core.datapath.interface import MESSAGES_PER_CREDIT, Unusual
from relayd.core.monitor import Monitor
from relayd.core.path import Datagram, Path
from relayd.core.policy import Policy
from relayd.intake import Intake
from relayd_protocol import datagrams, layouts, limits, wire
from relayd_protocol.codes import DatagramKind
from relayd_protocol.datagrams import DOWN, HEADER, UP
from relayd_protocol.errors import DecodeError
from relayd_protocol.frames import encode_frame
from relayd_protocol.keys import Traffic, sealer
from relayd_protocol.limits import RECORD_BYTES, SUITE_ENCRYPTED, SUITE_SIGNED, TAG_BYTES, U16, U32
from relayd_protocol.model import INPUT, Stats
from relayd_protocol.options import Options
from relayd_protocol.upstream import Items, decode_items
from relayd_protocol.window import ReplayWindow

_NO_LAG = -(1 << 63)
"""Below any real lag, and 0 on the wire."""
_CLOCK_MASK = (1 << 62) - 1
"""With it, a lag fits in 64 bits whatever a client's clock says."""
_UP_SUITES = {wire.prefix(DatagramKind.UP, suite): suite for suite in (SUITE_SIGNED, SUITE_ENCRYPTED)}
_HANDSHAKE_KINDS = {bytes([kind]) for kind in (DatagramKind.HELLO, DatagramKind.JOIN, DatagramKind.LIST)}


class _Dropped(Exception):
    """Its text is the reason."""


class DataPath:
    def __init__(
        self, policy: Policy, monitor: Monitor, random_bytes: Callable[[int], bytes], outgoing: list[Datagram]
    ) -> None:
        self.connections: dict[int, Connection] = {}
        self.monitor = monitor
        self.outgoing = outgoing
        self._policy = policy
        self._random_bytes = random_bytes

    def open_channel(self, match_id: str, options: Options, after: Stats) -> "Channel":
        return Channel(self, match_id, options, after)

    def unused_id(self) -> int:
        while (number := int.from_bytes(self._random_bytes(4))) in self.connections:
            pass
        return number

    def receive(self, batch: list[Datagram], now: float) -> tuple[list[Unusual], list[Datagram]]:
        unusual, handshakes = [], []
        for data, path in batch:
            try:
                if len(data) > limits.DATAGRAM_BYTES:
                    raise _Dropped("oversized")
                if suite := _UP_SUITES.get(data[: wire.PREFIX.size]):
                    if found := self._receive_up(data, suite, path, now):
                        unusual.append(found)
                elif data.startswith(layouts.MAGIC) and data[3:4] in _HANDSHAKE_KINDS:
                    handshakes.append((data, path))
                else:
                    raise _Dropped("garbage")
            except _Dropped as dropped:
                self.monitor.drop(str(dropped))
        return unusual, handshakes

    def _receive_up(self, data: bytes, suite: int, path: Path, now: float) -> Unusual | None:
        """The checks come in the order of the spec."""
        if len(data) < UP.size + TAG_BYTES:
            raise _Dropped("truncated")
        _, number, sequence = HEADER.unpack_from(data)
        connection = self.connections.get(number)
        if connection is None:
            prefix = wire.prefix(DatagramKind.UNKNOWN_CONNECTION)
            reply = datagrams.UNKNOWN_CONNECTION.pack(prefix, number, sequence, data[-TAG_BYTES:])
            self.outgoing.append((reply, path))
            raise _Dropped("unknown_connection")
        if suite != connection.suite:
            raise _Dropped("wrong_suite")
        clear = connection.up.open(data)
        if clear is None:
            raise _Dropped("bad_tag")
        if not connection.window.accept(sequence):
            raise _Dropped("replayed")
        if now >= connection.refill_at:
            connection.credit, connection.refill_at = self._policy.datagrams_per_s, now + 1
        if connection.credit <= 0:
            raise _Dropped("rate_limited")
        connection.credit -= 1
        return connection.take_up(clear, path, now)


class _Seat:
    def __init__(self) -> None:
        self.hashes: deque[tuple[int, int]] = deque()
        self.hashed_below = 0
        """Its next state hash must be of this tick or a later one."""
        self.overdue_below = 0
        """Hashes of earlier ticks have waited through a call of `take_hashes`."""


class Channel:
    def __init__(self, data_path: DataPath, match_id: str, options: Options, after: Stats) -> None:
        self.clock = 0.0
        self.playing = False
        self.players, self.spectators = Feed(), Feed()
        self.data_path = data_path
        self.match_id = match_id
        self.input_bytes = INPUT.size + options.extra_bytes
        self.seats: dict[int, _Seat] = {}
        self._aggregator = Aggregator(options.window, after=after)
        self.intake = Intake(self._aggregator)
        self._hash_window = limits.HASH_WINDOW_S * options.tick_rate
        self._other_hashes: dict[int, dict[int, int]] = {}

    def connect(
        self, traffic: Traffic, path: Path, player: int | None, acked: int, rtt_ms: int, delayed: bool
    ) -> "Connection":
        connection = Connection(self, traffic, path, player, acked, rtt_ms, delayed)
        self.data_path.connections[connection.id] = connection
        connection.feed.connections.append(connection)
        return connection

    def seat(self, player: int) -> None:
        self.seats.setdefault(player, _Seat())

    def withdraw(self, player: int) -> None:
        if seat := self.seats.pop(player, None):
            self._set_apart(player, seat, seat.hashed_below)
        self.intake.withdraw(player)

    def commit(self, before: list[bytes]) -> tuple[list[bytes], int, bytes]:
        inputs, digest = self.intake.commit(self.seats.keys()), self._aggregator.digest
        return inputs, digest, encode_frame(before, inputs, digest)

    def frame_bytes(self, before: list[bytes]) -> int:
        return len(encode_frame(before, self._aggregator.peek(), 0))

    def stats(self) -> Stats:
        return self._aggregator.stats()

    def take_misses(self) -> Counter[int]:
        misses, self.intake.misses = self.intake.misses, Counter()
        return misses

    def keep_hash(self, player: int, tick: int, value: int) -> bool:
        """Returns whether it is of use."""
        current, seat = self._aggregator.current, self.seats[player]
        if not max(seat.hashed_below, current - 1 - self._hash_window) <= tick < current:
            return False
        seat.hashed_below = tick + 1
        seat.hashes.append((tick, value))
        return True

    def take_hashes(self, everything: bool) -> tuple[bytes, dict[int, dict[int, int]]]:
        queues, agreed = [seat.hashes for seat in self.seats.values()], b""
        while queues and all(queue and queue[0] == queues[0][0] for queue in queues):
            agreed += datagrams.HASH.pack(*queues[0][0])
            for queue in queues:
                queue.popleft()
        differ = all(queues)
        for player, seat in sorted(self.seats.items()):
            self._set_apart(player, seat, seat.hashed_below if everything or differ else seat.overdue_below)
            seat.overdue_below = seat.hashed_below
        others, self._other_hashes = self._other_hashes, {}
        return agreed, others

    def is_calm(self, heard_by: float) -> bool:
        queues = [seat.hashes for seat in self.seats.values()]
        longest = max(queues, key=len, default=())
        return (
            not self._other_hashes
            and all(all(map(eq, queue, longest)) for queue in queues)
            and all(connection.heard_at >= heard_by for connection in self.players.connections)
        )

    def _set_apart(self, player: int, seat: _Seat, below: int) -> None:
        while seat.hashes and seat.hashes[0][0] < below:
            tick, value = seat.hashes.popleft()
            self._other_hashes.setdefault(tick, {})[player] = value


class Feed:
    def __init__(self) -> None:
        self.connections: list[Connection] = []
        self.head = self.epoch_us = 0

    def send_newest(self, tail: list[bytes], heartbeat: bytes) -> None:
        bodies = [b""]  # by how many of the newest records they hold
        for record in reversed(tail[-limits.REDUNDANCY - 1 :]):
            if len(record) + len(bodies[-1]) > RECORD_BYTES:
                break
            bodies.append(record + bodies[-1])
        for connection in self.connections:
            if not (connection.follows or heartbeat):
                continue
            lacks = max(self.head - connection.acked, 0) if connection.follows else 0
            count = min(lacks, connection.redundancy + 1, len(bodies) - 1)
            if len(bodies[count]) + len(heartbeat) <= RECORD_BYTES:
                connection.send(self.head - count, bodies[count] + heartbeat)
            else:
                connection.send(self.head, heartbeat)
                connection.send(self.head - count, bodies[count])

    def forget_lag(self) -> None:
        for connection in self.connections:
            connection.lag_us = _NO_LAG


class Connection:
    def __init__(
        self,
        channel: Channel,
        traffic: Traffic,
        path: Path,
        player: int | None,
        acked: int,
        rtt_ms: int,
        delayed: bool,
    ) -> None:
        self.id = channel.data_path.unused_id()
        self.match_id = channel.match_id
        self.path = path
        self.feed = channel.spectators if delayed else channel.players
        self.suite = traffic.suite
        self._channel = channel
        self._player = player

        self.up = sealer(traffic.suite, traffic.up)
        self.window = ReplayWindow(traffic.up_sequence)
        self.credit, self.refill_at = 0, -math.inf
        self.acked = acked
        self.rtt_ms = rtt_ms
        self.redundancy = 1
        self.follows = True
        self.lag_us = _NO_LAG
        self.heard_at = channel.clock
        self._hashes = 0

        self._down = sealer(traffic.suite, traffic.down)
        self._down_prefix = wire.prefix(DatagramKind.DOWN, traffic.suite)
        self.sequence = self._first_sequence = self._heard = traffic.down_sequence

    # The way up

    def take_up(self, clear: bytes, path: Path, now: float) -> Unusual | None:
        """Acts on an authentic UP. All of it is parsed before anything changes."""
        _, _, sequence, sent_us, heard, acked, rtt_ms, redundancy, tick, size, count = UP.unpack_from(clear)
        if acked > self.feed.head and acked > self.acked:
            raise _Dropped("bad_ack")
        inputs, items = self._read_body(clear[UP.size :], size, count)

        channel, player = self._channel, self._player
        if acked > self.acked:
            self.acked, self.heard_at = acked, channel.clock
        elif (self.sequence - heard) & U32 < (self.sequence - self._heard) & U32:
            self._heard, self.heard_at = heard, channel.clock
        self.lag_us = max(self.lag_us, int(now * 1e6) - (sent_us & _CLOCK_MASK))
        self.rtt_ms, self.redundancy = rtt_ms, redundancy

        seated = player if channel.playing and player in channel.seats else None
        if seated is not None:
            for offset, encoded in enumerate(inputs):
                channel.intake.offer(tick + offset, seated, encoded)
        elif inputs:
            channel.data_path.monitor.drop("wrong_phase")
        if items:
            self.credit -= len(items.messages) // MESSAGES_PER_CREDIT
            self._take_hashes(items, seated)
        if sequence == self.window.newest and path != self.path:
            return Unusual(self, path, heard, items or Items())
        if items and (items.has_others or player is None):
            return Unusual(self, None, heard, items)
        return None

    def _read_body(self, body: bytes, size: int, count: int) -> tuple[list[bytes], Items | None]:
        end = size * count
        if end > len(body) or (count and size != self._channel.input_bytes):
            raise _Dropped("malformed")
        inputs = [body[at : at + size] for at in range(0, end, size or 1)]
        for encoded in inputs:
            if int.from_bytes(encoded[:4]) != self._player:
                raise _Dropped("foreign_input")
        try:
            return inputs, decode_items(body[end:]) if end < len(body) else None
        except DecodeError:
            raise _Dropped("malformed") from None

    def _take_hashes(self, items: Items, seated: int | None) -> None:
        """Acknowledges the new hashes, and keeps those of a seated player."""
        new = items.hashes[(self._hashes - items.first_hash) & U16 :]
        self._hashes = (self._hashes + len(new)) & U16
        for tick, value in new if self._player is not None else ():
            if seated is None or not self._channel.keep_hash(seated, tick, value):
                self._channel.data_path.monitor.drop("unusable_hash")

    # The way down

    def send(self, first: int, items: bytes) -> int:
        lag_us, self.lag_us = self.lag_us & U32, _NO_LAG
        if self._advance():
            status = lag_us, self.feed.epoch_us, first & U32, self._hashes, self.window.lost & 0xFF
            self._post(DOWN.pack(self._down_prefix, self.id, self.sequence, *status) + items, self.path)
        return self.sequence

    def send_control(self, kind: DatagramKind, body: bytes, path: Path) -> None:
        if self._advance():
            self._post(HEADER.pack(wire.prefix(kind, self.suite), self.id, self.sequence) + body, path)

    def close(self) -> None:
        del self._channel.data_path.connections[self.id]
        self.feed.connections.remove(self)

    def _advance(self) -> bool:
        """Takes the next sequence number, unless a nonce would repeat."""
        sequence = (self.sequence + 1) & U32
        if sequence == self._first_sequence and self.suite == SUITE_ENCRYPTED:
            return False
        self.sequence = sequence
        return True

    def _post(self, data: bytes, path: Path) -> None:
        self._channel.data_path.outgoing.append((self._down.seal(data), path))
