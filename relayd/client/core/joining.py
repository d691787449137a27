"""The handshake that takes a seat or retakes it, through refusals and redirects."""

from dataclasses import replace

from relayd.client.core.connection import Connection
from relayd.client.core.credentials import Credentials
from relayd.client.core.handshake import PATIENCE_S, Handshake
from relayd.client.core.network import Network
from relayd_protocol.codes import DatagramKind, ErrorCode, Method
from relayd_protocol.errors import RelayError
from relayd_protocol.handshake import Challenge, Redirect, Welcome, decode_refusal
from relayd_protocol.keys import connection_keys

_CHALLENGE_S, _ANSWER_S = 1.5, 3.0
"""A node that a redirect names has this long to send its challenge, and its answer."""
_DOUBT_S = 3.0
_REDIRECTS = 8


class Joining(Handshake):
    def __init__(self, network: Network, credentials: Credentials, patience_s: float = PATIENCE_S) -> None:
        super().__init__(network, credentials.addresses, patience_s)
        self.connection: Connection | None = None
        """Set by the WELCOME, which ends the handshake."""
        self._credentials = credentials
        self._join = credentials.join
        self._automatic = self._join.method is Method.AUTO_RESUME
        if self._automatic:
            self._silence_code = ErrorCode.RECONNECT_FAILED
            self._longest_rtt_s = min(2 * self._join.rtt_ms / 1000, self._longest_rtt_s)
        self._redirects = 0
        self._redirected_at = 0.0
        self._fall_back_s = _CHALLENGE_S

    def _encode_request(self, challenge: Challenge) -> bytes:
        self._keys = connection_keys(self._credentials.secret, challenge.client_nonce, challenge.server_nonce)
        self._fall_back_s = _ANSWER_S
        return self._keys.up.seal(replace(self._join, rtt_ms=round(self._rtt_s * 1000)).encode(challenge))

    def _take_answer(self, kind: DatagramKind, data: bytes, path: str, now: float) -> None:
        signed = self.challenged and self._keys.down.verifies(data)
        if kind is DatagramKind.WELCOME and signed:
            self.connection = Connection(Welcome.decode(data), self._keys, path, self._rtt_s, now)
        elif kind is DatagramKind.REDIRECT and signed:
            self._follow(Redirect.decode(data))
        elif kind is DatagramKind.REFUSED:
            self._take_refusal(decode_refusal(data), path, signed)

    def _check_timeouts(self) -> None:
        super()._check_timeouts()
        if self._join.hops and self._elapsed - self._redirected_at >= self._fall_back_s:
            self._fall_back()

    def _follow(self, redirect: Redirect) -> None:
        self._redirects += 1
        if self._redirects > _REDIRECTS:
            raise self._refusal or RelayError(
                ErrorCode.UNAVAILABLE,
                f"after {_REDIRECTS} redirects, {redirect.address} has not taken the join",
            )
        self._join = replace(self._join, hops=self._join.hops + 1)
        self._redirected_at, self._fall_back_s = self._elapsed, _CHALLENGE_S
        self._give_up_at = self._elapsed + PATIENCE_S
        self.deadline = 0.0
        self._dial([redirect.address])

    def _fall_back(self) -> None:
        self._join = replace(self._join, hops=0)
        self._dial(self._credentials.addresses)

    def _take_refusal(self, error: RelayError, path: str, signed: bool) -> None:
        self._refusal = error
        if error.code is ErrorCode.RATE_LIMITED and not signed:
            return
        if self._join.hops and error.retryable:
            self._fall_back()
        elif self._automatic and not signed:
            # Anyone on the way could have sent it, so the real relay gets time to answer.
            self._give_up_at = min(self._give_up_at, self._elapsed + _DOUBT_S)
        elif self._automatic and error.retryable:
            self._start_over()
        elif not signed and len(self._addresses) > 1:
            self._dial([other for other in self._addresses if other != path])
        else:
            raise error
