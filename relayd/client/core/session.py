"""The client core's whole boundary: `receive`, `handle_timer` and `deadline`."""

import math

from relayd.client.core.connection import Connection
from relayd.client.core.credentials import Credentials
from relayd.client.core.donor import Donor
from relayd.client.core.fetcher import Fetcher
from relayd.client.core.handshake import kind_of
from relayd.client.core.joining import Joining
from relayd.client.core.messenger import Messenger
from relayd.client.core.network import Network
from relayd.client.core.parcels import Parcels
from relayd.client.core.replica import Replica
from relayd.client.core.sender import Sender
from relayd.client.core.wakeups import Wakeups
from relayd_protocol import datagrams, wire
from relayd_protocol.address import NodeAddresses
from relayd_protocol.codes import DatagramKind, DownItem, ErrorCode, Phase, Role
from relayd_protocol.errors import DecodeError, RelayError
from relayd_protocol.events import decode_desync
from relayd_protocol.handshake import ResumeToken, decode_node, decode_nodes
from relayd_protocol.lanes import decode_piece, decode_receipt

SILENCE_S = 1.5
FLUSH_S = 3.0
GOODBYE_S = 1.5
_SPARE_PATIENCE_S = 10.0
_FRESH_HEARTBEAT_S = 0.25
"""One that is read longer than this after our last UP has waited for a game that was not polling."""
_SEALED = (DatagramKind.DOWN, DatagramKind.PROBE, DatagramKind.CLOSE)


class Session:
    """One stay in a room, over as many connections as it takes."""

    def __init__(self, network: Network, from_tick: int) -> None:
        self.replica = Replica(from_tick)
        self.parcels = Parcels()
        self.donor = Donor(self.parcels, self.replica)
        self.fetcher = Fetcher(self.parcels, self.replica)
        self.messenger = Messenger(
            self.parcels, self.replica.notices.append, int.from_bytes(network.random_bytes(4))
        )
        self.wakeups = Wakeups()
        self.error: RelayError | None = None
        self.token: ResumeToken | None = None
        self.connection: Connection | None = None
        """The newest connection, which may be gone."""
        self.joining: Joining | None = None
        self.dropped = self.resumes = 0
        self._network = network
        self._sender: Sender | None = None
        self._flush_until = self._leave_until = math.inf
        self._failure: RelayError | None = None
        """It becomes `error` once all that has come is read, since the match's end may be in that."""
        self._told_desync = False
        self._other_nodes: list[NodeAddresses] = []
        """Those that the relay has named, where its room may be found next."""

    def start(self, credentials: Credentials) -> None:
        self._credentials = credentials
        self._addresses = credentials.addresses
        """Those that led to the node, and may again if its path changes."""
        self.replica.asked_options = credentials.join.options
        self.joining = Joining(self._network, credentials)

    @property
    def active(self) -> bool:
        """Whether there is work left."""
        return bool(self._sender or self.joining or self._failure)

    @property
    def waiting_for_delay(self) -> bool:
        """Whether the relay says that its log is empty, as it does only to a delayed spectator."""
        heard = self._sender and not self.joining and self._sender.connection.heard
        welcome = self.replica.welcome
        return bool(heard and welcome and welcome.role is Role.SPECTATOR and not self.replica.inbox.head)

    @property
    def deadline(self) -> float:
        if self.replica.can_read and not self.error:
            return 0.0
        return min(part.deadline if part else math.inf for part in (self._sender, self.joining))

    def leave(self, now: float) -> None:
        """Sends what is still queued, for a bounded time, and then gives up the seat."""
        self.replica.hashes.release_messages()
        self._flush_until = min(self._flush_until, now + FLUSH_S)
        self._leave_until = min(self._leave_until, now + FLUSH_S + GOODBYE_S)

    def stop(self, error: RelayError | None = None) -> None:
        self._sender = self.joining = self._failure = None
        if error and self._leave_until == math.inf:
            self.error = self.error or error

    def receive(self, data: bytes, path: str, now: float) -> None:
        kind = kind_of(data)
        try:
            if kind in _SEALED and self._sender and (clear := self._sender.connection.open(data, now)):
                self._take_sealed(kind, clear, self._sender.connection, now)
            elif (
                kind is DatagramKind.UNKNOWN_CONNECTION
                and self._sender
                and self._sender.connection.is_disowned_by(data)
            ):
                self._resume()
            elif not kind or kind in _SEALED or not self.joining:
                self.dropped += 1
            else:
                self.joining.receive(data, path, now)
                if self.joining.connection:
                    self._adopt(self.joining.connection, self.joining)
        except DecodeError:
            self.dropped += 1
        except RelayError as error:
            self._give_up(error, now)

    def handle_timer(self, now: float) -> None:
        self.wakeups.note(now, self._sender.input_at if self._sender else math.inf)
        if self.joining:
            self.fetcher.note_progress()
        self.fetcher.handle_timer(now)
        self._read(now)
        if self._sender and self._sender.connection.spent:
            self._sender = None
            self._resume()
        if self._sender and now - self._sender.connection.heard_at > SILENCE_S:
            self._resume()
        if self._leave_until < math.inf:
            self._go_on_leaving(now)
        try:
            if self.joining:
                self.joining.handle_timer(now)
        except RelayError as error:
            self._give_up(error, now)
        if self._sender:
            self._sender.handle_timer(now, self.wakeups.lateness_s)
        if self._failure and not self.replica.can_read:
            self.stop(self._failure)

    def _read(self, now: float) -> None:
        if self.error:
            return
        try:
            self.replica.read()
        except DecodeError as error:
            self.stop()
            self.error = RelayError(ErrorCode.DIGEST_MISMATCH, str(error))
        if self.replica.state.ended:
            self.joining = None
            self.leave(now)

    def _go_on_leaving(self, now: float) -> None:
        replica = self.replica
        pressing = replica.inputs.pressing and replica.state.phase is Phase.RUNNING
        flushed = (
            replica.state.ended
            or now >= self._flush_until
            or not (
                replica.messages
                or replica.hashes
                or pressing
                or self.messenger.unconfirmed
                or self.messenger.has_verdict
            )
        )
        if flushed:
            self._leave_until = min(self._leave_until, now + GOODBYE_S)
        if now >= self._leave_until or (
            flushed and not self.token and self.joining and not self.joining.challenged
        ):
            self.stop()
        elif self._sender and flushed:
            self._sender.leave(now)

    # Connecting

    def _adopt(self, connection: Connection, joining: Joining) -> None:
        self.resumes += self.token is not None
        node, term = joining.node_of(connection), connection.welcome.term
        if not self.connection or term > self.connection.welcome.term:
            self.token = self._credentials.token_at(node)
        self._addresses = (
            joining.addresses.redirected(node, connection.transport) if term else joining.addresses
        )
        self.replica.take_welcome(connection.welcome)
        self.connection, self.joining = connection, None
        self._sender = Sender(self._network, connection, self.replica, self.parcels)
        self.fetcher.note_progress()
        unconfirmed = self.messenger.unconfirmed
        if self.parcels.take_welcome(connection.welcome.post):
            self.donor.start_over()
            self.fetcher.start_over()
            self.messenger.start_over(unconfirmed)

    def _resume(self) -> None:
        """Starts a new handshake. Until that is through, the old connection may still come back to life."""
        state = self.replica.state
        if state.ended:
            self.stop()
        elif self.connection and not self.joining:
            addresses, term = self._addresses, self.connection.welcome.term
            if term or self._other_nodes:
                addresses = addresses.with_fleet(self._other_nodes)
            credentials = self._credentials.auto_resume(
                addresses, self.connection.way_back, state, self.connection.rtt_s, term
            )
            # A pause stops the grace, and the last leader's seat lasts for as long as the empty room does.
            held_s = max(state.options.grace_s + state.options.max_pause_s, state.options.empty_timeout_s)
            patience_s = state.options.offline_after_s + held_s + _SPARE_PATIENCE_S
            self.joining = Joining(self._network, credentials, patience_s)

    def _take_move(self, owner: NodeAddresses, connection: Connection) -> None:
        self._other_nodes = [owner, *(node for node in self._other_nodes if node != owner)]
        self.stop()
        self._resume()
        if self.joining:
            self.joining.follow(owner, connection.transport)

    def _give_up(self, error: RelayError, now: float) -> None:
        self.joining = None
        if not self._sender or now - self._sender.connection.heard_at > SILENCE_S / 3:
            self._fail(error)

    def _fail(self, error: RelayError) -> None:
        self.stop()
        self._failure = error

    # Connected

    def _take_sealed(self, kind: DatagramKind, data: bytes, connection: Connection, now: float) -> None:
        if kind is DatagramKind.PROBE:
            connection.proof = wire.unpack(datagrams.PROBE, data)[3]
        elif kind is DatagramKind.CLOSE:
            *_, code, message = wire.unpack(datagrams.CLOSE, data)
            error = RelayError(ErrorCode.from_number(code), wire.text(message))
            if error.retryable:
                self._sender = None
                self._resume()
            else:
                self._fail(error)
        else:
            if self.joining and not self.joining.challenged:
                self.joining = None
            self._take_down(data, connection, now)

    def _take_down(self, data: bytes, connection: Connection, now: float) -> None:
        _, _, sequence, lag_us, epoch_us, first, hashes, lost, body = wire.unpack(datagrams.DOWN, data)
        items = list(wire.items(body))
        connection.take_header(sequence, lag_us, epoch_us, lost, now)
        self.replica.hashes.acknowledge(hashes)
        self.replica.inbox.add(first, [item for item in items if item[0] < DownItem.HEARTBEAT])
        for kind, body in items:
            if kind == DownItem.HEARTBEAT:
                relay_us, players = wire.unpack(datagrams.HEARTBEAT, body)
                if now - connection.sent_at < _FRESH_HEARTBEAT_S:
                    connection.take_relay_time(relay_us, now)
                self.replica.quality = {
                    player: (rtt_ms, missed / 255, behind)
                    for player, rtt_ms, missed, behind in wire.unpack_all(datagrams.LINK, players)
                }
            elif kind == DownItem.NODES:
                self._other_nodes = decode_nodes(body)
            elif kind == DownItem.MOVED:
                self._take_move(decode_node(body), connection)
            elif kind == DownItem.DESYNC and not self._told_desync:
                self.replica.notices.append(decode_desync(body))
                self._told_desync = True
            elif kind == DownItem.RECEIPT:
                self.parcels.take_receipt(decode_receipt(body), lag_us, now, connection.rtt_s)
            elif kind == DownItem.PARCEL_PIECE and self.parcels.post and (piece := decode_piece(body)):
                self.fetcher.note_progress()
                for parcel in self.parcels.take_piece(piece):
                    self.donor.receive(parcel)
                    self.fetcher.receive(parcel)
                    self.messenger.receive(parcel)
