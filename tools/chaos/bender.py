"""A member who has its keys, writes its own datagrams, and bends every rule that it can."""

from bisect import bisect_left
from collections.abc import Callable, Iterable
from dataclasses import replace
from random import Random
from typing import Any

from relayd import Frame, Input, Role
from relayd.testing import Link, Simulator
from relayd.testing.simulator import Endpoint
from relayd_protocol import datagrams, limits, wire
from relayd_protocol.codes import DatagramKind, DownItem, Method, PieceFlag, Request, UpItem
from relayd_protocol.handshake import Challenge, Join, Welcome, encode_hello
from relayd_protocol.keys import OPEN_SECRET, Keys, connection_keys, resume_key
from relayd_protocol.tickets import split_ticket

PLAYER = 66
TRICKS = (
    *("tiny_commands", "large_commands", "endless_report", "requests_out_of_turn", "unplayed_hashes"),
    *("scattered_gaps", "gaps_past_the_head", "false_acks", "inputs_for_others", "inputs_far_ahead"),
    *("resumes", "comes_and_goes"),
)
"""Each is a method of `Bender`."""
_FORGED = -66
"""The `move_y` of inputs that must never be in a frame."""
_WHOLE = PieceFlag.FIRST | PieceFlag.LAST
_RETRY_S = 0.3


class Bender:
    """Joins the room "room", and does its `trick` `hz` times a second until it is stopped."""

    def __init__(
        self, net: Simulator, role: Role, trick: str, hz: float, options: dict[str, Any] | None = None
    ) -> None:
        self.trick = trick
        self.welcomes = 0
        self.endpoint = Endpoint(net, Link(rtt_ms=4))
        self.endpoint.on_datagram = self._read
        self._net, self._period_s = net, 1 / hz
        self._random = Random(net.random.random())
        self._join = Join(self._random.randbytes(16), Method.OPEN, role=role, room="room")
        if net.relay.policy.secrets:
            ticket = net.ticket(PLAYER, room="room", role=role, options=options)
            unsigned, self._secret = split_ticket(ticket)
            self._join = replace(self._join, method=Method.TICKET, ticket=unsigned)
        else:
            self._secret = OPEN_SECRET
            self._join = replace(self._join, player=PLAYER, options=options or {})
        self._offered: dict[bytes, Keys] = {}
        """By client nonce."""
        self._connection: tuple[int, Keys] | None = None
        self._sequence = self._heard = self._head = self._hashes = 0
        self._heard_at = self._hello_at = -1.0
        self._log_lengths: list[tuple[float, int]] = []
        """The relay's records, from time to time."""
        self._leaked = 0
        self._stopped = False
        self._turn()

    def stop(self) -> None:
        self._stopped = True

    def check(self, frames: Iterable[Frame]) -> None:
        """Raises if a trick has worked."""
        assert all(each.move_y != _FORGED for frame in frames for each in frame.inputs), "an input was forged"
        assert not self._leaked, f"a spectator got {self._leaked} records before their time"

    # Staying connected

    def _turn(self) -> None:
        if self._stopped:
            return
        now = self._net.now
        self._net.call_later(self._period_s, self._turn)
        if hosted := self._hosted():
            self._log_lengths.append((now, hosted.state.records))
        if now - max(self._heard_at, self._hello_at) > _RETRY_S:
            self._hello()
        if self._connection:
            trick: Callable[[], None] = getattr(self, self.trick)
            trick()

    def _hosted(self) -> Any:
        """Looks inside the relay, which spares this client a copy of the log."""
        core = self._net.relay.core
        member = core and core._rooms.members.by_id.get(self._join.member)
        return core and member and core._rooms.by_match.get(member.match_id)

    def _hello(self) -> None:
        self._hello_at = self._net.now
        self.endpoint.send(encode_hello(self._random.randbytes(16)))

    def _read(self) -> None:
        for data, _ in self.endpoint.receive():
            if data[3] == DatagramKind.CHALLENGE and not self._stopped:
                challenge = Challenge.decode(data)
                keys = connection_keys(self._secret, challenge.client_nonce, challenge.server_nonce)
                self._offered[challenge.client_nonce] = keys
                self.endpoint.send(keys.up.seal(self._next_join().encode(challenge)))
            elif data[3] == DatagramKind.WELCOME:
                self._take_welcome(data)
            elif data[3] == DatagramKind.DOWN:
                self._take_down(data)

    def _next_join(self) -> Join:
        """A resume poses as a new process, and may claim an old part of the log, which must be looked up."""
        if self._join.method is not Method.RESUME:
            return self._join
        records = self._random.choice((0, self._random.randrange(self._head + 1)))
        return replace(self._join, instance=self._random.randbytes(16), records=records)

    def _take_welcome(self, data: bytes) -> None:
        keys = self._offered[data[wire.PREFIX.size :][: limits.NONCE_BYTES]]
        self.welcomes += 1
        self._connection = Welcome.decode(data).connection, keys
        self._sequence, self._heard, self._hashes = keys.up_sequence, keys.down_sequence, 0
        if self._join.method is not Method.RESUME:
            member = self._join.instance
            self._secret = resume_key(self._secret, member)
            self._join = Join(member, Method.RESUME, member, role=self._join.role)

    def _take_down(self, data: bytes) -> None:
        fields = wire.unpack(datagrams.DOWN, data[: -limits.TAG_BYTES])
        _, _, self._heard, _, _, first, self._hashes, _, items = fields
        self._heard_at = self._net.now
        end = first + sum(kind < DownItem.HEARTBEAT for kind, _ in wire.items(items))
        self._head = max(self._head, end)
        if self._join.role is Role.SPECTATOR and (hosted := self._hosted()):
            delay_ago = bisect_left(self._log_lengths, (self._net.now - hosted.options.spectator_delay_s,))
            if delay_ago < len(self._log_lengths):
                self._leaked = max(self._leaked, end - self._log_lengths[delay_ago][1])

    def _send(self, items: bytes = b"", *, inputs: Iterable[Input] = (), tick: int = 0, **lies: int) -> None:
        assert self._connection
        connection, keys = self._connection
        self._sequence = (self._sequence + 1) & limits.U32
        status = {"sent_us": 0, "heard": self._heard, "acked": 0, "rtt_ms": 0, "redundancy": 1} | lies
        encoded = [each.encode() for each in inputs]
        shape = tick, len(encoded[0]) if encoded else 0, len(encoded)
        head = datagrams.UP.pack(datagrams.UP_PREFIX, connection, self._sequence, *status.values(), *shape)
        self.endpoint.send(keys.up.seal(head + b"".join(encoded) + items))

    def _send_messages(self, messages: list[bytes]) -> None:
        hosted = self._hosted()
        seat = hosted and hosted.state.seats.get(PLAYER)
        first = datagrams.MESSAGES.pack(seat.messages if seat else 0)
        self._send(wire.item(UpItem.MESSAGES, first + b"".join(messages)))

    def _send_gaps(self, gaps: Iterable[tuple[int, int]]) -> None:
        self._send(wire.item(UpItem.GAPS, b"".join(datagrams.GAP.pack(*gap) for gap in gaps)))

    @property
    def _tick(self) -> int:
        return hosted.state.tick if (hosted := self._hosted()) else 0

    # The tricks

    def tiny_commands(self) -> None:
        self._send_messages([_piece(Request.COMMAND, _WHOLE, 1)] * limits.MESSAGES_IN_FLIGHT)

    def large_commands(self) -> None:
        self._send_messages([_piece(Request.COMMAND, _WHOLE, limits.PIECE_BYTES)] * 8)

    def endless_report(self) -> None:
        self._send_messages([_piece(Request.REPORT, PieceFlag.FIRST, limits.PIECE_BYTES)] * 8)

    def requests_out_of_turn(self) -> None:
        """Should it be the leader, it hands the role over first."""
        kinds = (Request.READY, Request.START, Request.LOADED, Request.UNPAUSE)
        requests = [wire.item(kind.number) for kind in kinds] + [wire.item(99), _piece(Request.COMMAND, 0, 1)]
        hosted = self._hosted()
        if hosted and hosted.state.leader != PLAYER:
            kick = wire.item(Request.KICK.number, datagrams.MESSAGE_TARGET.pack(1))
            requests += [kick, wire.item(Request.PAUSE.number), wire.item(Request.END.number)]
        self._send_messages([wire.item(Request.HAND_OVER.number), *self._random.choices(requests, k=31)])

    def unplayed_hashes(self) -> None:
        ticks = (self._tick + self._random.choice((1000, limits.U32)) for _ in range(limits.HASHES_IN_FLIGHT))
        hashes = b"".join(datagrams.HASH.pack(tick, 0) for tick in ticks)
        self._send(wire.item(UpItem.HASHES, datagrams.HASHES.pack(self._hashes) + hashes))

    def scattered_gaps(self) -> None:
        self._send_gaps((self._random.randrange(self._head + 1), 1) for _ in range(limits.GAPS))

    def gaps_past_the_head(self) -> None:
        self._send_gaps([(self._head, limits.U16), (max(self._head - 1, 0), limits.U16), (limits.U64, 9)])

    def false_acks(self) -> None:
        choice = self._random.choice
        self._send(
            wire.item(UpItem.GAPS, datagrams.GAP.pack(0, limits.U16)),
            acked=choice((0, self._head, self._head + 50, limits.U64)),
            heard=(self._heard + choice((0, 1, 200, -200, 1 << 31))) & limits.U32,
            rtt_ms=choice((0, limits.U16)),
            redundancy=choice((0, 255)),
        )

    def inputs_for_others(self) -> None:
        self._send(inputs=[Input(self._random.randint(1, 6), 0, _FORGED)] * 8, tick=self._tick + 1)

    def inputs_far_ahead(self) -> None:
        tick = self._random.choice((self._tick + 1000, limits.U64))
        self._send(inputs=[Input(PLAYER, 0, _FORGED)] * 100, tick=tick)

    def resumes(self) -> None:
        self._hello()
        self._send()

    def comes_and_goes(self) -> None:
        """Stays silent until it is dropped, and then resumes."""


def _piece(request: Request, flags: int, size: int) -> bytes:
    return wire.item(request.number, datagrams.MESSAGE_PIECE.pack(flags) + bytes(size))
