"""Players that only shake hands, send inputs and acknowledge, so that one core can play thousands.

They trust what they receive, and read the schedule off their own clock: the relay must be on this machine.
"""

import os
import socket
from contextlib import suppress
from functools import lru_cache
from time import monotonic

from relayd.bots.bot import CHANGES_PER_S
from relayd.client.core.connection import Connection
from relayd.client.core.credentials import read_credentials
from relayd.client.core.handshake import REPEAT_S
from relayd.client.core.joining import Joining
from relayd.client.core.network import Network
from relayd_protocol import wire
from relayd_protocol.address import split_address
from relayd_protocol.codes import DownItem
from relayd_protocol.datagrams import DOWN, DOWN_PREFIX, UP, UP_PREFIX
from relayd_protocol.keys import Signer
from relayd_protocol.limits import DATAGRAM_BYTES, NONCE_BYTES, TAG_BYTES, U32
from relayd_protocol.model import INPUT

_PATIENCE_S = 10
_HEARTBEAT, _EVENTS = int(DownItem.HEARTBEAT), int(DownItem.EVENTS)


@lru_cache(maxsize=8)
def _records(body: bytes) -> list[bool]:
    """Whether each record is a frame. A room's players get the same body, so it is parsed once."""
    return [kind != _EVENTS for kind, _ in wire.items(body) if kind < _HEARTBEAT]


class LeanPlayer:
    def __init__(self, address: str, ticket: str) -> None:
        """Blocks until it is seated. Raises RelayError if it is not, and OSError if nothing listens."""
        self.socket = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        self.socket.connect(split_address(address))
        connection = self._join(address, ticket)
        self.socket.setblocking(False)
        self.player = connection.welcome.player
        self.records = self.frames = self.epoch_us = 0
        self._connection, self._seal = connection.welcome.connection, Signer(connection.traffic.up).seal
        self._sequence, self._heard = connection.traffic.up_sequence, connection.traffic.down_sequence

    def _join(self, address: str, ticket: str) -> Connection:
        network = Network(os.urandom, lambda data, _: self.socket.send(data))
        credentials = read_credentials(os.urandom(NONCE_BYTES), address, ticket=ticket, encrypt=False)
        joining = Joining(network, credentials, _PATIENCE_S)
        self.socket.settimeout(REPEAT_S)
        while not joining.connection:
            joining.handle_timer(monotonic())
            with suppress(TimeoutError):
                joining.receive(self.socket.recv(DATAGRAM_BYTES), address, monotonic())
        return joining.connection

    def read(self, up_to: float) -> None:
        """Reads until it has that many records, or its socket is empty. What was lost is skipped."""
        while self.records < up_to:
            try:
                data = self.socket.recv(DATAGRAM_BYTES)
            except OSError:
                return
            if data[:4] == DOWN_PREFIX:
                _, _, self._heard, _, self.epoch_us, number, _, _ = DOWN.unpack_from(data)
                for is_frame in _records(data[DOWN.size : -TAG_BYTES]):
                    number += 1
                    if number > self.records:
                        self.records = number
                        self.frames += is_frame

    def seal_input(self, tick: int, move: int, now_us: int) -> bytes:
        self._sequence = sequence = (self._sequence + 1) & U32
        head = UP.pack(
            UP_PREFIX,
            self._connection,
            sequence,
            now_us,
            self._heard,
            self.records,
            1,
            1,
            tick,
            INPUT.size,
            1,
        )
        return self._seal(head + INPUT.pack(self.player, move & 0xFF, 0, 0))


class LeanRoom:
    def __init__(self, tick_rate: int) -> None:
        self.players: list[LeanPlayer] = []
        self._tick_rate = tick_rate

    def play(self, now: float) -> float:
        """Sends the inputs for the next tick. Returns when to call again: half a tick before the next."""
        first, rate, now_us = self.players[0], self._tick_rate, int(now * 1e6)
        first.read(float("inf"))
        epoch = wire.nearest(first.epoch_us, now_us - first.frames * 1_000_000 // rate) / 1e6
        tick = max(0, int((now - epoch) * rate + 1)) if first.epoch_us else 0
        with suppress(OSError):
            for each in self.players:
                each.read(first.records)
                each.socket.send(each.seal_input(tick, (tick + each.player) * CHANGES_PER_S // rate, now_us))
        return min(epoch + (tick + 0.5) / rate, now + 1.5 / rate) if first.epoch_us else now + 1 / rate

    def close(self) -> None:
        for each in self.players:
            each.socket.close()
