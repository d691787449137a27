"""What joining and listing share: HELLO until a CHALLENGE comes, then one request until it is answered."""

from abc import ABC, abstractmethod

from relayd.client.core.network import Network
from relayd_protocol import layouts, limits, wire
from relayd_protocol.codes import DatagramKind, ErrorCode
from relayd_protocol.errors import RelayError
from relayd_protocol.handshake import Challenge, encode_hello

PATIENCE_S = 4.5
REPEAT_S = 0.15
_ANSWER_S = 1.2
_LONGEST_STEP_S = 0.5
_NONCE = slice(wire.PREFIX.size, wire.PREFIX.size + limits.NONCE_BYTES)


def kind_of(data: bytes) -> DatagramKind | None:
    """None for a datagram of another protocol or version, except REFUSED, which every version reads."""
    if data.startswith(layouts.MAGIC) and data[3:4] == bytes([DatagramKind.REFUSED]):
        return DatagramKind.REFUSED
    return wire.KINDS.get(data[: wire.PREFIX.size])


class Handshake(ABC):
    """`receive` and `handle_timer` raise RelayError when the handshake has failed for good."""

    _silence_code = ErrorCode.NETWORK_ERROR
    _longest_rtt_s = 0.5

    def __init__(self, network: Network, addresses: list[str], patience_s: float) -> None:
        self.deadline = 0.0
        self._network = network
        self._give_up_at = patience_s
        self._elapsed = 0.0
        """The clock of all time-outs. It runs only while the game polls, so loading fails nothing."""
        self._called_at: float | None = None
        self._refusal: RelayError | None = None
        self._dial(addresses)

    @property
    def challenged(self) -> bool:
        """Whether the request has taken the place of HELLO."""
        return self._path is not None

    def handle_timer(self, now: float) -> None:
        self._pass_time(now)
        self._check_timeouts()
        if now >= self.deadline:
            self.deadline = now + REPEAT_S
            for path in self._targets():
                self._network.send(self._datagram, path)

    def receive(self, data: bytes, path: str, now: float) -> None:
        """Raises DecodeError for a malformed answer."""
        kind = kind_of(data)
        if not kind or data[_NONCE] != self._nonce or path not in self._targets():
            return
        self._pass_time(now)
        if kind is not DatagramKind.CHALLENGE:
            self._take_answer(kind, data, path, now)
        elif not self.challenged:
            self._take_challenge(Challenge.decode(data), path)

    @abstractmethod
    def _encode_request(self, challenge: Challenge) -> bytes: ...

    @abstractmethod
    def _take_answer(self, kind: DatagramKind, data: bytes, path: str, now: float) -> None: ...

    def _dial(self, addresses: list[str]) -> None:
        self._addresses = addresses
        self._start_over()

    def _start_over(self) -> None:
        self._nonce = self._network.random_bytes(limits.NONCE_BYTES)
        self._datagram = encode_hello(self._nonce)
        self._path: str | None = None
        """Where the CHALLENGE came from."""
        self._stage_at = self._elapsed
        self._rtt_s = 0.0

    def _targets(self) -> list[str]:
        return [self._path] if self._path else self._addresses

    def _take_challenge(self, challenge: Challenge, path: str) -> None:
        # Lost HELLOs count as round trip, so the estimate has a ceiling.
        self._rtt_s = min(self._elapsed - self._stage_at, self._longest_rtt_s)
        self._datagram = self._encode_request(challenge)
        self._path, self._stage_at, self.deadline = path, self._elapsed, 0.0

    def _check_timeouts(self) -> None:
        if self._elapsed >= self._give_up_at:
            raise self._refusal or RelayError(
                self._silence_code, f"no answer from a relay at {' or '.join(self._addresses)}"
            )
        if self.challenged and self._elapsed - self._stage_at > _ANSWER_S + self._rtt_s:
            self._start_over()

    def _pass_time(self, now: float) -> None:
        if self._called_at is not None:
            self._elapsed += min(now - self._called_at, _LONGEST_STEP_S)
        self._called_at = now
