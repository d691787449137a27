"""Sorts a capture's datagrams into connections and matches, and counts what the network did to them."""

from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import BinaryIO, NamedTuple

from relayd.inspection.capture import Capture, Packet
from relayd.inspection.datagram import kind_of
from relayd.inspection.keyring import NO_KEYS, NONCE, Keyring, is_encrypted
from relayd_protocol import datagrams, wire
from relayd_protocol.codes import DatagramKind, DownItem
from relayd_protocol.errors import DecodeError
from relayd_protocol.events import Opened
from relayd_protocol.handshake import Join, Welcome
from relayd_protocol.limits import TAG_BYTES
from relayd_protocol.model import INPUT
from relayd_protocol.state import RoomState

_REMEMBERED_SEQUENCES = 1024
_WAITING_JOINS = 4096
_EARLY_DATAGRAMS = 256
_WAITING_RECORDS = 8192


class Record(NamedTuple):
    kind: int
    body: bytes


class Offer(NamedTuple):
    """An input on its way to the relay."""

    tick: int
    encoded: bytes
    packet: int


class Flow:
    """One direction of a connection, as its sequence numbers show it."""

    def __init__(self) -> None:
        self.datagrams = self.reordered = self.repeated = 0
        self._oldest = self._newest = 0
        self._seen = 0
        """Bit N is set once the number N below the newest has come."""

    @property
    def lost(self) -> int:
        span = self._newest - self._oldest + 1 if self.datagrams else 0
        return max(0, span - self.datagrams + self.repeated)

    def is_new(self, sequence: int) -> bool:
        if not self.datagrams:
            self._oldest = self._newest = sequence
        self.datagrams += 1
        sequence = wire.nearest(sequence, self._newest)
        if sequence > self._newest:
            self._seen <<= min(sequence - self._newest, _REMEMBERED_SEQUENCES)
            self._seen &= (1 << _REMEMBERED_SEQUENCES) - 1
            self._newest = sequence
        behind = self._newest - sequence
        bit = 1 << behind if behind < _REMEMBERED_SEQUENCES else 0
        if self._seen & bit:
            self.repeated += 1
            return False
        self._seen |= bit
        self._oldest = min(self._oldest, sequence)
        self.reordered += behind > 0
        return True


@dataclass(slots=True)
class CapturedMatch:
    """A room's log, rebuilt from what was sent to any of its connections."""

    id: str
    room: str
    records: int = 0
    waiting: dict[int, Record] = field(default_factory=dict)
    """Records beyond a gap, by number."""
    records_sent: int = 0
    """How many the relay had sent, as far as the capture shows. Known once all of it has been read."""

    @property
    def left_out(self) -> int:
        return self.records_sent - self.records

    def add(self, first: int, records: list[Record]) -> Iterator[Record]:
        """Takes records numbered from `first`, and yields those that continue the log."""
        for number, record in enumerate(records, wire.nearest(first, self.records)):
            if 0 <= number - self.records < _WAITING_RECORDS:
                self.waiting.setdefault(number, record)
        while self.records in self.waiting:
            self.records += 1
            yield self.waiting.pop(self.records - 1)


@dataclass(slots=True)
class Connection:
    client: str
    """Its first address."""
    welcome: Welcome | None = None
    member: bytes | None = None
    match: CapturedMatch | None = None
    up: Flow = field(default_factory=Flow)
    down: Flow = field(default_factory=Flow)
    early: deque[tuple[int, list[Record]]] = field(default_factory=lambda: deque(maxlen=_EARLY_DATAGRAMS))
    """Records that came before it was known which match they belong to."""
    records_sent: int = 0
    """One more than the highest record number that it was sent."""


class Traffic:
    def __init__(self, stream: BinaryIO, keyring: Keyring = NO_KEYS) -> None:
        self.capture = Capture(stream)
        self.keyring = keyring
        self.encrypted = self.unreadable = self.not_authentic = 0
        """Datagrams in suite 2; those of them with no key; and those that a key does not open."""
        self.udp_datagrams = self.cut_short = self.malformed = 0
        self._earliest_s = self._latest_s = 0.0
        self.damage: str | None = None
        self.kinds: Counter[DatagramKind] = Counter()
        self.connections: dict[int, Connection] = {}
        self.matches: dict[str, CapturedMatch] = {}
        self._joining: dict[bytes, bytes] = {}
        """Members, by the nonce of their JOIN."""
        self._member_of: dict[bytes, CapturedMatch] = {}

    @property
    def duration_s(self) -> float:
        return self._latest_s - self._earliest_s

    @property
    def why_unreadable(self) -> str | None:
        return self.keyring.explain(self.unreadable)

    def read(self) -> Iterator[tuple[CapturedMatch, Record | Offer]]:
        """Yields inputs in the order captured, and each record as soon as all before it have come."""
        try:
            for packet in self.capture:
                self.udp_datagrams += 1
                self.cut_short += not packet.udp.whole
                self._earliest_s = min(self._earliest_s, packet.time_s)
                self._latest_s = max(self._latest_s, packet.time_s)
                if kind := kind_of(packet.udp.payload):
                    self.kinds[kind] += 1
                    try:
                        yield from self._take(kind, packet)
                    except DecodeError:
                        self.malformed += packet.udp.whole
        except DecodeError as error:
            self.damage = str(error)
        for connection in self.connections.values():
            # Out of order, a resumed connection can come before the one that shows its member's match.
            if match := connection.match or self._member_of.get(connection.member or b""):
                match.records_sent = max(match.records_sent, connection.records_sent)

    def _take(self, kind: DatagramKind, packet: Packet) -> Iterator[tuple[CapturedMatch, Record | Offer]]:
        _, target, payload, whole = packet.udp
        if kind in wire.SEALED:
            yield from self._take_sealed(kind, packet)
        elif kind is DatagramKind.JOIN and whole:
            join = Join.decode(payload)
            self._joining[payload[NONCE]] = join.member if any(join.member) else join.instance
            if len(self._joining) > _WAITING_JOINS:
                del self._joining[next(iter(self._joining))]
        elif kind is DatagramKind.WELCOME and whole:
            welcome = Welcome.decode(payload)
            connection = self._connection(welcome.connection, target)
            connection.welcome, connection.member = welcome, self._joining.get(payload[NONCE])
            if connection.member and connection.match:
                self._member_of[connection.member] = connection.match
            elif connection.member:
                # A client that resumes is not sent the log's first record again.
                connection.match = self._member_of.get(connection.member)

    def _take_sealed(
        self, kind: DatagramKind, packet: Packet
    ) -> Iterator[tuple[CapturedMatch, Record | Offer]]:
        source, target, payload, readable = packet.udp
        _, number, sequence, _ = wire.unpack(datagrams.HEADER, payload)
        self.encrypted += is_encrypted(payload)
        if readable and self.keyring.holds(payload):
            if not (payload := self.keyring.open(payload) or b""):
                self.not_authentic += 1
                return
        elif readable and is_encrypted(payload):
            self.unreadable += 1
            readable = False
        up = kind is DatagramKind.UP
        connection = self._connection(number, source if up else target)
        if not (connection.up if up else connection.down).is_new(sequence) or not readable:
            return
        if kind is DatagramKind.DOWN:
            yield from self._take_down(connection, payload[:-TAG_BYTES])
        elif up and (offers := _offers(connection, payload, packet.number)) and connection.match:
            yield from ((connection.match, offer) for offer in offers)

    def _connection(self, number: int, client: str) -> Connection:
        if number not in self.connections:
            self.connections[number] = Connection(client)
        return self.connections[number]

    def _take_down(self, connection: Connection, data: bytes) -> Iterator[tuple[CapturedMatch, Record]]:
        *_, first, _, _, items = wire.unpack(datagrams.DOWN, data)
        records = [Record(*item) for item in wire.items(items) if item[0] < DownItem.HEARTBEAT]
        if records:
            connection.records_sent = max(connection.records_sent, first + len(records))
        if records and not first and not connection.match:
            self._identify(connection, records[0])
        if records and (connection.match or connection.welcome):
            connection.early.append((first, records))
        while (match := connection.match) and connection.early:
            yield from ((match, record) for record in match.add(*connection.early.popleft()))

    def _identify(self, connection: Connection, first: Record) -> None:
        opened = next(iter(RoomState().read(*first)), None)
        if not isinstance(opened, Opened):
            raise DecodeError("a log's first record does not open it")
        connection.match = self.matches.setdefault(
            opened.match_id, CapturedMatch(opened.match_id, opened.room)
        )
        if connection.member:
            self._member_of[connection.member] = connection.match


def _offers(connection: Connection, payload: bytes, packet: int) -> list[Offer]:
    """An UP's inputs. If one is another player's, there are none: the relay drops such a datagram."""
    *_, first_tick, size, count, rest = wire.unpack(datagrams.UP, payload[:-TAG_BYTES])
    if size * count > len(rest) or (count and size < INPUT.size):
        raise DecodeError("an UP's inputs are cut short")
    inputs = [rest[index * size : (index + 1) * size] for index in range(count)]
    own = connection.welcome.player.to_bytes(4) if connection.welcome else b""
    if not all(each.startswith(own) for each in inputs):
        return []
    return [Offer(tick, each, packet) for tick, each in enumerate(inputs, first_tick)]
