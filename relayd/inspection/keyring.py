"""The keys of a capture's encrypted connections, worked out from its handshakes as the relay did."""

from collections.abc import Sequence
from contextlib import suppress
from typing import BinaryIO

from relayd.inspection.capture import Capture
from relayd_protocol import tickets, wire
from relayd_protocol.codes import DatagramKind, Method
from relayd_protocol.errors import DecodeError
from relayd_protocol.handshake import Challenge, Join, Welcome
from relayd_protocol.keys import Keys, Sealer, connection_keys, resume_key, sealer
from relayd_protocol.limits import NONCE_BYTES, SUITE_ENCRYPTED, TAG_BYTES

NONCE = slice(wire.PREFIX.size, wire.PREFIX.size + NONCE_BYTES)
"""The client's, in every datagram of a handshake."""
_CONNECTION = slice(wire.PREFIX.size, wire.PREFIX.size + 4)


def is_encrypted(payload: bytes) -> bool:
    return payload[2] == SUITE_ENCRYPTED


class Keyring:
    def __init__(self, stream: BinaryIO | None = None, secrets: Sequence[str] = ()) -> None:
        """Given secrets, it reads the whole capture first, since a DOWN may come before its WELCOME."""
        self._wrong_secret = False
        """Whether a ticket in the capture is signed with none of the secrets."""
        self._secrets = secrets
        self._handshakes: dict[bytes, Keys] = {}
        """By the client's nonce."""
        self._resume_keys: dict[bytes, bytes] = {}
        """By member."""
        self._sealers: dict[bytes, tuple[Sealer, Sealer]] = {}
        """Up and down, by connection."""
        if stream and secrets:
            # Damage is for whoever reads the capture next to report.
            with suppress(DecodeError):
                for packet in Capture(stream):
                    self._learn(packet.udp.payload)

    def holds(self, payload: bytes) -> bool:
        """Whether it has the keys of this datagram's connection."""
        return payload[_CONNECTION] in self._sealers

    def open(self, payload: bytes) -> bytes | None:
        """A datagram of a connection that it holds, in the clear and with its tag. None if not authentic."""
        up, down = self._sealers[payload[_CONNECTION]]
        clear = (up if payload[3] == DatagramKind.UP else down).open(payload)
        return clear and clear + payload[-TAG_BYTES:]

    def explain(self, unreadable: int) -> str | None:
        """Says why it lacks the keys of that many datagrams, if there are any."""
        if not self._secrets:
            cause = "give the relay's secret with --secret-file"
        elif self._wrong_secret:
            cause = "the secret is most likely wrong; after a rotation, give --secret-file for each"
        else:
            cause = "their keys come from a handshake, or a first join, that the capture does not hold"
        return f"{unreadable} encrypted datagrams cannot be read: {cause}" if unreadable else None

    def _learn(self, payload: bytes) -> None:
        kind = wire.KINDS.get(payload[: wire.PREFIX.size])
        with suppress(DecodeError):
            if kind is DatagramKind.JOIN:
                self._learn_join(payload)
            elif kind is DatagramKind.WELCOME:
                self._learn_welcome(payload)

    def _learn_join(self, payload: bytes) -> None:
        join, echo = Join.decode(payload), Challenge.decode(payload)
        is_first = join.method is Method.TICKET
        if is_first:
            candidates = [tickets.sign(secret, join.ticket) for secret in self._secrets]
        else:
            candidates = [self._resume_keys[join.member]] if join.member in self._resume_keys else []
        for secret in candidates:
            keys = connection_keys(secret, echo.client_nonce, echo.server_nonce)
            if keys.up.verifies(payload):
                self._handshakes[echo.client_nonce] = keys
                if is_first:
                    self._resume_keys.setdefault(join.instance, resume_key(secret, join.instance))
                return
        self._wrong_secret |= is_first

    def _learn_welcome(self, payload: bytes) -> None:
        welcome, keys = Welcome.decode(payload), self._handshakes.get(payload[NONCE])
        if keys and keys.down.verifies(payload) and welcome.suite == SUITE_ENCRYPTED:
            suite, up, down, *_ = keys.traffic(welcome.suite)
            self._sealers[welcome.connection.to_bytes(4)] = sealer(suite, up), sealer(suite, down)


NO_KEYS = Keyring()
