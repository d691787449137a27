"""The client's side of the handshake: from HELLO to a link, or to an error."""

from collections.abc import Callable
from dataclasses import replace

from relayd.client.core.link import Link
from relayd_protocol import handshake, limits, wire
from relayd_protocol.codes import DatagramKind, ErrorCode, Method
from relayd_protocol.errors import RelayError
from relayd_protocol.handshake import Challenge, Join, Redirect, Welcome
from relayd_protocol.keys import Keys, connection_keys

RETRY_S = 0.15
FIRST_JOIN_S = 4.5
_START_OVER_S = 1.2
_CHALLENGE_S, _ANSWER_S = 1.5, 3.0
"""A node that a redirect names has this long to send its challenge, and its answer."""
_DOUBT_S = 3.0
_REDIRECTS = 8
_NONCE = slice(wire.PREFIX.size, wire.PREFIX.size + limits.NONCE_BYTES)


class Joining:
    """`receive` and `handle_timer` raise RelayError when the attempt has failed for good."""

    def __init__(
        self,
        addresses: list[str],
        join: Join,
        secret: bytes,
        patience_s: float,
        random_bytes: Callable[[int], bytes],
        send: Callable[[bytes, str], None],
    ) -> None:
        self.deadline = 0.0
        self.join = join
        self._addresses = self._first_addresses = addresses
        self._secret = secret
        self._patience_s = self._give_up_at = patience_s
        self._random_bytes = random_bytes
        self._send = send
        self._elapsed = 0.0
        """Counts only while the game polls, so that a long loading screen fails nothing."""
        self._called_at: float | None = None
        self._redirects = 0
        self._redirected_at = 0.0
        self._fall_back_s = _CHALLENGE_S
        self._refusal: RelayError | None = None
        self._start_over()

    @property
    def sent_join(self) -> bool:
        return self._keys is not None

    def _start_over(self) -> None:
        self._nonce = self._random_bytes(limits.NONCE_BYTES)
        self._datagram = handshake.encode_hello(self._nonce)
        self._keys: Keys | None = None
        self._targets = self._addresses
        self._stage_at = self._elapsed
        self._rtt_s = 0.0

    def handle_timer(self, now: float) -> None:
        self._pass_time(now)
        if self._elapsed >= self._give_up_at:
            resuming = self.join.method is Method.AUTO_RESUME
            code = ErrorCode.RECONNECT_FAILED if resuming else ErrorCode.NETWORK_ERROR
            raise self._refusal or RelayError(
                code, f"no answer from a relay at {' or '.join(self._addresses)}"
            )
        if self.join.hops and self._elapsed - self._redirected_at >= self._fall_back_s:
            self._fall_back()
        elif self._keys and self._elapsed - self._stage_at > _START_OVER_S + self._rtt_s:
            self._start_over()
        if now >= self.deadline:
            self.deadline = now + RETRY_S
            for address in self._targets:
                self._send(self._datagram, address)

    def _pass_time(self, now: float) -> None:
        if self._called_at is not None:
            self._elapsed += min(now - self._called_at, 0.5)
        self._called_at = now

    def receive(
        self, kind: DatagramKind, data: bytes, address: str, now: float
    ) -> tuple[Link, Welcome] | None:
        if data[_NONCE] != self._nonce or address not in self._targets:
            return None
        self._pass_time(now)
        keys = self._keys if self._keys and self._keys.down.verifies(data) else None
        if kind is DatagramKind.CHALLENGE and not self._keys:
            self._answer(Challenge.decode(data), address)
        elif kind is DatagramKind.WELCOME and keys:
            welcome = Welcome.decode(data)
            return Link(welcome.connection, keys, address, self._rtt_s, now), welcome
        elif kind is DatagramKind.REDIRECT and keys:
            self._follow(Redirect.decode(data))
        elif kind is DatagramKind.REFUSED:
            self._refused(handshake.decode_refusal(data), address, signed=keys is not None)
        return None

    def _answer(self, challenge: Challenge, address: str) -> None:
        # Lost HELLOs would count as round trip, so a resume stays near the one that its last connection had.
        self._rtt_s = min(self._elapsed - self._stage_at, 2 * self.join.rtt_ms / 1000 or 0.5, 0.5)
        self._keys = connection_keys(self._secret, challenge.client_nonce, challenge.server_nonce)
        self._datagram = self._keys.up.seal(
            replace(self.join, rtt_ms=round(self._rtt_s * 1000)).encode(challenge)
        )
        self._targets = [address]
        self._stage_at, self._fall_back_s = self._elapsed, _ANSWER_S
        self.deadline = 0.0

    def _follow(self, redirect: Redirect) -> None:
        self._redirects += 1
        if self._redirects > _REDIRECTS:
            raise self._refusal or RelayError(
                ErrorCode.UNAVAILABLE,
                f"after {_REDIRECTS} redirects, {redirect.address} has not taken the join",
            )
        self.join = replace(self.join, hops=self.join.hops + 1)
        self._addresses = [redirect.address]
        self._redirected_at, self._fall_back_s = self._elapsed, _CHALLENGE_S
        self._give_up_at = self._elapsed + self._patience_s
        self.deadline = 0.0
        self._start_over()

    def _fall_back(self) -> None:
        self.join, self._addresses = replace(self.join, hops=0), self._first_addresses
        self._start_over()

    def _refused(self, error: RelayError, address: str, signed: bool) -> None:
        self._refusal = error
        automatic = self.join.method is Method.AUTO_RESUME
        if error.code is ErrorCode.RATE_LIMITED and not signed:
            return
        if self.join.hops and error.retryable:
            self._fall_back()
        elif automatic and not signed:
            # Anyone on the path could have sent it, so the real relay gets time to answer.
            self._give_up_at = min(self._give_up_at, self._elapsed + _DOUBT_S)
        elif automatic and error.retryable:
            self._start_over()
        elif not signed and len(self._addresses) > 1:
            self._addresses = [other for other in self._addresses if other != address]
            self._start_over()
        else:
            raise error
