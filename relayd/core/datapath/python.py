"""The data path in plain Python. `interface.py` says what each call means."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable

from relayd.aggregator import Aggregator
from relayd.core.datapath.interface import Unusual
from relayd.core.monitor import Monitor
from relayd.core.path import Datagram, Path
from relayd.core.policy import Policy
from relayd.intake import Intake
from relayd_protocol import datagrams, layouts, wire
from relayd_protocol.codes import DatagramKind
from relayd_protocol.datagrams import DOWN, DOWN_PREFIX, UP, UP_PREFIX
from relayd_protocol.errors import DecodeError
from relayd_protocol.frames import encode_frame
from relayd_protocol.keys import Traffic, sealer
from relayd_protocol.limits import DATAGRAM_BYTES, RECORD_BYTES, TAG_BYTES, U16, U32
from relayd_protocol.model import INPUT, Stats
from relayd_protocol.options import Options
from relayd_protocol.upstream import Items, decode_items
from relayd_protocol.window import ReplayWindow

_NO_LAG = -(1 << 80)
"""Below any real lag, and 0 on the wire."""
_PREFIX = slice(len(UP_PREFIX))
_SHAPE = slice(UP.size - 2, UP.size + 4)
"""The inputs' size and count, and the first one's player."""
_BODY = slice(UP.size, -TAG_BYTES)
_UP_SIZES = frozenset(range(UP.size + TAG_BYTES, DATAGRAM_BYTES + 1))
_HANDSHAKE_KINDS = {bytes([kind]) for kind in (DatagramKind.HELLO, DatagramKind.JOIN, DatagramKind.LIST)}


class _Dropped(Exception):
    """Its text is the reason."""


class DataPath:
    def __init__(
        self, policy: Policy, monitor: Monitor, random_bytes: Callable[[int], bytes], outgoing: list[Datagram]
    ) -> None:
        self.connections: dict[int, Connection] = {}
        self.outgoing = outgoing
        self._policy = policy
        self._monitor = monitor
        self._random_bytes = random_bytes

    def open_channel(self, match_id: str, options: Options, after: Stats) -> "Channel":
        return Channel(self, match_id, options, after)

    def unused_id(self) -> int:
        while (number := int.from_bytes(self._random_bytes(4))) in self.connections:
            pass
        return number

    def receive(self, batch: Iterable[Datagram], now: float) -> tuple[list[Unusual], list[Datagram]]:
        unusual, handshakes, now_us = [], [], int(now * 1e6)
        for data, path in batch:
            if data[_PREFIX] == UP_PREFIX and len(data) in _UP_SIZES:
                try:
                    if found := self._receive_up(data, path, now, now_us):
                        unusual.append(found)
                except _Dropped as dropped:
                    self._monitor.drop(str(dropped))
            elif len(data) > DATAGRAM_BYTES:
                self._monitor.drop("oversized")
            elif data.startswith(layouts.MAGIC) and data[3:4] in _HANDSHAKE_KINDS:
                handshakes.append((data, path))
            else:
                self._monitor.drop("truncated" if data[_PREFIX] == UP_PREFIX else "garbage")
        return unusual, handshakes

    def _receive_up(self, data: bytes, path: Path, now: float, now_us: int) -> Unusual | None:
        """The checks come in the order of the spec."""
        _, number, sequence, sent_us, heard, acked, rtt_ms, redundancy, tick, size, count = UP.unpack_from(
            data
        )
        connection = self.connections.get(number)
        if connection is None:
            prefix = wire.prefix(DatagramKind.UNKNOWN_CONNECTION)
            reply = datagrams.UNKNOWN_CONNECTION.pack(prefix, number, sequence, data[-TAG_BYTES:])
            self.outgoing.append((reply, path))
            raise _Dropped("unknown_connection")
        if connection.up.open(data) is None:
            raise _Dropped("bad_tag")
        window = connection.window
        if sequence == window.newest + 1:
            window.newest = sequence
        elif not window.accept(sequence):
            raise _Dropped("replayed")
        if now >= connection.refill_at:
            connection.credit, connection.refill_at = self._policy.datagrams_per_s, now + 1
        if not connection.credit:
            raise _Dropped("rate_limited")
        connection.credit -= 1
        if acked > connection.feed.head and acked > connection.acked:
            raise _Dropped("bad_ack")
        if data[_SHAPE] == connection.usual_shape and len(data) == connection.usual_bytes:
            inputs, items = [data[_BODY]], None
        else:
            inputs, items = connection.read_body(data[_BODY], size, count)

        channel = connection.channel
        if acked > connection.acked:
            connection.acked, connection.heard_at = acked, channel.clock
        elif (connection.sequence - heard) & U32 < (connection.sequence - connection.heard) & U32:
            connection.heard, connection.heard_at = heard, channel.clock
        if (lag_us := now_us - sent_us) > connection.lag_us:
            connection.lag_us = lag_us
        connection.rtt_ms = rtt_ms
        connection.redundancy = redundancy
        if channel.inputs.playing:
            for encoded in inputs:
                channel.inputs.intake.offer(tick, connection.player, encoded)
                tick += 1
        elif inputs:
            self._monitor.drop("wrong_phase")

        if items and items.hashes:
            connection.take_hashes(items)
        if path is not connection.path and path != connection.path and sequence == window.newest:
            return Unusual(connection, path, items or Items())
        if items and (items.messages or items.gaps or items.hashes or items.leave):
            return Unusual(connection, None, items)
        return None


class Channel:
    def __init__(self, data_path: DataPath, match_id: str, options: Options, after: Stats) -> None:
        self.clock = 0.0
        self.inputs = Inputs(options.window, after)
        self.players = Feed(data_path.outgoing)
        self.spectators = Feed(data_path.outgoing)
        self.match_id = match_id
        self.input_bytes = INPUT.size + options.extra_bytes
        self.data_path = data_path

    def connect(
        self, traffic: Traffic, path: Path, player: int | None, acked: int, rtt_ms: int
    ) -> "Connection":
        connection = Connection(self, traffic, path, player, acked, rtt_ms)
        self.data_path.connections[connection.id] = connection
        connection.feed.connections.append(connection)
        return connection


class Inputs:
    def __init__(self, window: int, after: Stats) -> None:
        self.playing = False
        self.hashes: list[tuple[int, int, int]] = []
        self._aggregator = Aggregator(window, after=after)
        self.intake = Intake(self._aggregator)

    def commit(self, seated: Collection[int], before: list[bytes]) -> tuple[list[bytes], int, bytes]:
        inputs, digest = self.intake.commit(seated), self._aggregator.digest
        return inputs, digest, encode_frame(before, inputs, digest)

    def frame_bytes(self, before: list[bytes]) -> int:
        return len(encode_frame(before, self._aggregator.peek(), 0))

    def withdraw(self, player: int) -> None:
        self._aggregator.withdraw(player)

    def stats(self) -> Stats:
        return self._aggregator.stats()

    def take_misses(self) -> Counter[int]:
        misses, self.intake.misses = self.intake.misses, Counter()
        return misses

    def take_hashes(self) -> list[tuple[int, int, int]]:
        hashes, self.hashes = self.hashes, []
        return hashes


class Feed:
    def __init__(self, outgoing: list[Datagram]) -> None:
        self.connections: list[Connection] = []
        self.head = self.epoch_us = 0
        self._outgoing = outgoing

    def send_newest(self, tail: list[bytes], heartbeat: bytes) -> None:
        head = self.head
        by_count: defaultdict[int, list[Connection]] = defaultdict(list)
        for connection in self.connections:
            count = head - connection.acked
            by_count[connection.redundancy + 1 if count > connection.redundancy else count].append(connection)
        for count, connections in by_count.items():
            records = tail[-count:] if count > 0 else []
            while len(body := b"".join(records)) > RECORD_BYTES:
                del records[0]
            if len(body) + len(heartbeat) > RECORD_BYTES:
                self.send(connections, head, heartbeat)
            else:
                body += heartbeat
            self.send(connections, head - len(records), body)

    def send(self, connections: list["Connection"], first: int, body: bytes) -> None:
        pack, post, epoch_us, first = DOWN.pack, self._outgoing.append, self.epoch_us, first & U32
        for connection in connections:
            connection.sequence = sequence = (connection.sequence + 1) & U32
            lag_us, connection.lag_us = connection.lag_us & U32, _NO_LAG
            lost = connection.window.lost & 0xFF
            header = pack(
                DOWN_PREFIX, connection.id, sequence, lag_us, epoch_us, first, connection.hashes, lost
            )
            post((connection.down.seal(header + body), connection.path))

    def forget_lag(self) -> None:
        for connection in self.connections:
            connection.lag_us = _NO_LAG


class Connection:
    def __init__(
        self, channel: Channel, traffic: Traffic, path: Path, player: int | None, acked: int, rtt_ms: int
    ) -> None:
        self.id = channel.data_path.unused_id()
        self.match_id = channel.match_id
        self.channel = channel
        self.watching = player is None
        self.player = player or 0
        self.path = path
        self.up, self.down = sealer(traffic.suite, traffic.up), sealer(traffic.suite, traffic.down)

        self.window = ReplayWindow(traffic.up_sequence)
        self.credit, self.refill_at = 0, float("-inf")
        self.lag_us = _NO_LAG
        self.rtt_ms = rtt_ms
        self.hashes = 0
        self.usual_shape = b"" if self.watching else bytes([channel.input_bytes, 1]) + self.player.to_bytes(4)
        self.usual_bytes = UP.size + channel.input_bytes + TAG_BYTES
        """With the shape, it tells an UP that holds one input of this player's, and nothing else."""

        self.feed = channel.spectators if self.watching else channel.players
        self.sequence = self.heard = traffic.down_sequence
        self.heard_at = channel.clock
        self.acked = acked
        self.redundancy = 1

    def read_body(self, body: bytes, size: int, count: int) -> tuple[list[bytes], Items | None]:
        """All of it is parsed first, so that a bad datagram changes nothing."""
        end = size * count
        if end > len(body) or (count and size != self.channel.input_bytes):
            raise _Dropped("malformed")
        inputs = [body[at : at + size] for at in range(0, end, size or 1)]
        for encoded in inputs:
            if self.watching or int.from_bytes(encoded[:4]) != self.player:
                raise _Dropped("foreign_input")
        try:
            return inputs, decode_items(body[end:]) if end < len(body) else None
        except DecodeError:
            raise _Dropped("malformed") from None

    def take_hashes(self, items: Items) -> None:
        """Acknowledges the new ones. A player's wait with the inputs, and a spectator's stay in the items."""
        items.hashes = items.hashes[(self.hashes - items.first_hash) & U16 :]
        self.hashes = (self.hashes + len(items.hashes)) & U16
        if not self.watching:
            for tick, value in items.hashes:
                self.channel.inputs.hashes.append((self.player, tick, value))
            items.hashes = ()

    def send(self, first: int, body: bytes) -> None:
        self.feed.send([self], first, body)

    def send_probe(self, path: Path, token: bytes) -> None:
        self._post(datagrams.PROBE.pack(*self._next_header(DatagramKind.PROBE), token), path)

    def send_close(self, code: int, message: str) -> None:
        head = datagrams.CLOSE.pack(*self._next_header(DatagramKind.CLOSE), code)
        self._post(head + message.encode(), self.path)

    def close(self) -> None:
        self.feed.connections.remove(self)
        del self.channel.data_path.connections[self.id]

    def _next_header(self, kind: DatagramKind) -> tuple[bytes, int, int]:
        self.sequence = (self.sequence + 1) & U32
        return wire.prefix(kind), self.id, self.sequence

    def _post(self, data: bytes, path: Path) -> None:
        self.channel.data_path.outgoing.append((self.down.seal(data), path))
