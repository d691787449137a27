"""The handshake, up to the point where a client has proved who it is. Checks run cheapest first."""

from collections import OrderedDict, deque
from collections.abc import Callable

from relayd.core.applicant import Applicant, instance_in_use
from relayd.core.context import Context, Path
from relayd.core.cookies import Cookies
from relayd.core.members import Members
from relayd.core.ratelimit import HandshakeLimiter
from relayd_protocol import datagrams, handshake, layouts, limits, tickets, wire
from relayd_protocol.codes import DatagramKind, ErrorCode, Method
from relayd_protocol.errors import DecodeError, RelayError
from relayd_protocol.handshake import Challenge, Join, Redirect, Welcome
from relayd_protocol.keys import OPEN_SECRET, connection_keys, resume_key

_QUEUE = 1024
_ANSWERS = 20_000
_UNSENT_CHARS = 44
"""Of a ticket: its last dot and its signature."""
_RESUMES = (Method.RESUME, Method.AUTO_RESUME)


class Gate:
    def __init__(
        self,
        context: Context,
        members: Members,
        admit: Callable[[Applicant], None],
        list_rooms: Callable[[Challenge, str, Path], None],
    ) -> None:
        """`admit` must lead to one call of `answer`, at once or later."""
        self.queue: deque[tuple[bytes, Challenge, Path]] = deque()
        """Handshakes cost far more than inputs, so they wait for gaps between ticks."""
        self._context = context
        self._members = members
        self._admit = admit
        self._list_rooms = list_rooms
        self._cookies = Cookies(context.random_bytes(32))
        self._limiter = HandshakeLimiter(context.policy)
        self._answers: OrderedDict[bytes, tuple[float, bytes]] = OrderedDict()
        """By server nonce, until its cookie has expired: a repeat must never yield the same keys again."""

    def receive(self, data: bytes, path: Path, now: float) -> str | None:
        """Takes any datagram but a well-sized UP. Returns why it was dropped, if it was."""
        if len(data) > limits.DATAGRAM_BYTES:
            return "oversized"
        kind = wire.KINDS.get(data[: wire.PREFIX.size])
        if kind is DatagramKind.HELLO and len(data) >= limits.HELLO_BYTES:
            client_nonce = datagrams.HELLO.unpack_from(data)[1]
            challenge = self._cookies.challenge(client_nonce, self._context.random_bytes(16), path, now)
            self._context.outbox.append((challenge.encode(), path))
            return None
        if kind in (DatagramKind.JOIN, DatagramKind.LIST) and len(data) > datagrams.CHALLENGE.size:
            return self._enqueue(data, path, now)
        if kind in (DatagramKind.HELLO, DatagramKind.JOIN, DatagramKind.LIST, DatagramKind.UP):
            return "truncated"
        if (
            len(data) >= limits.HELLO_BYTES
            and data.startswith(layouts.MAGIC)
            and data[3] == DatagramKind.HELLO
        ):
            message = (
                f"the relay speaks version {limits.VERSION}, suite {limits.SUITE}; not {data[1]}, {data[2]}"
            )
            self.refuse_unsigned(
                datagrams.HELLO.unpack_from(data)[1], ErrorCode.VERSION_MISMATCH, message, path
            )
            return "wrong_version"
        return "garbage"

    def _enqueue(self, data: bytes, path: Path, now: float) -> str | None:
        echo = Challenge.decode(data)
        if not self._cookies.accepts(echo, path, now):
            return "bad_cookie"
        if echo.server_nonce in self._answers:
            if answer := self._answers[echo.server_nonce][1]:
                self._context.outbox.append((answer, path))
            return None
        if (
            len(self.queue) >= _QUEUE
            or len(self._answers) >= _ANSWERS
            or not self._limiter.allows(path[0][0], now)
        ):
            self.refuse_unsigned(
                echo.client_nonce, ErrorCode.RATE_LIMITED, "too many handshakes; try again", path
            )
            return "handshake_rate"
        self._answers[echo.server_nonce] = now + limits.COOKIE_S + 1, b""
        self.queue.append((data, echo, path))
        return None

    def work(self) -> None:
        """Handles the oldest waiting JOIN or LIST."""
        data, echo, path = self.queue.popleft()
        applicant = None
        try:
            if data[3] == DatagramKind.LIST:
                self._list_rooms(echo, handshake.decode_list(data), path)
            else:
                applicant = self._authenticate(data, echo, path)
        except DecodeError:
            self._context.monitor.drop("malformed")
        if not applicant:
            # No keys were used, so the nonces may be tried again: a forged JOIN must not block the real one.
            self._answers.pop(echo.server_nonce, None)
            return
        try:
            self._identify(applicant)
        except RelayError as error:
            self.answer(applicant, error)
        else:
            self._admit(applicant)

    def _authenticate(self, data: bytes, echo: Challenge, path: Path) -> Applicant | None:
        join = Join.decode(data)
        code, secrets = ErrorCode.AUTH_FAILED, self._context.policy.secrets
        if join.method in _RESUMES:
            member = self._members.by_id.get(join.member)
            candidates = [member.key] if member else []
            code, message = ErrorCode.RECONNECT_FAILED, "this relay holds no seat for the resume token"
        elif join.method is Method.OPEN:
            candidates = [] if secrets else [OPEN_SECRET]
            message = "this relay needs a ticket" if secrets else "the handshake's tag is wrong"
        else:
            candidates = [tickets.sign(secret, join.ticket) for secret in secrets]
            message = "the ticket is not signed with any of this relay's secrets"
            message = message if secrets else "this relay is in open mode, and takes no tickets"
        for secret in candidates:
            keys = connection_keys(secret, echo.client_nonce, echo.server_nonce)
            if keys.up.verifies(data):
                return Applicant(echo, join, path, keys, secret)
        self._note_refusal(join, RelayError(code, message), path)
        self.refuse_unsigned(echo.client_nonce, code, message, path)
        return None

    def _identify(self, applicant: Applicant) -> None:
        """Finds the member that the applicant is, or else reads its ticket."""
        join, policy = applicant.join, self._context.policy
        applicant.member = self._members.by_id.get(join.member if join.method in _RESUMES else join.instance)
        if join.method in _RESUMES:
            return
        if applicant.member:
            # The same client again, whose WELCOME was lost. Its ticket is spent, but its key is known.
            if applicant.member.key != resume_key(applicant.secret, join.instance):
                raise instance_in_use()
        elif join.method is Method.TICKET:
            if len(join.ticket) + _UNSENT_CHARS > limits.TICKET_CHARS:
                raise RelayError(
                    ErrorCode.AUTH_FAILED, f"the ticket has over {limits.TICKET_CHARS} characters"
                )
            wall_now = self._context.wall_clock()
            applicant.claims = tickets.read_claims(
                join.ticket, wall_now, audience=policy.audience, region=policy.region
            )

    def answer(self, applicant: Applicant, answer: Welcome | Redirect | RelayError) -> None:
        nonce = applicant.challenge.client_nonce
        if isinstance(answer, RelayError):
            self._note_refusal(
                applicant.join, answer, applicant.path, room=applicant.room, player=applicant.player
            )
            data = applicant.keys.down.seal(handshake.encode_refusal(nonce, answer))
        else:
            outcome = "ok" if isinstance(answer, Welcome) else "redirected"
            self._context.monitor.count("resumes" if applicant.join.method in _RESUMES else "joins", outcome)
            data = applicant.keys.down.seal(answer.encode(nonce))
        if pending := self._answers.get(applicant.challenge.server_nonce):
            self._answers[applicant.challenge.server_nonce] = pending[0], data
        self._context.outbox.append((data, applicant.path))

    def expire(self, now: float) -> None:
        self._limiter.expire(now)
        while self._answers and self._answers[oldest := next(iter(self._answers))][0] < now:
            del self._answers[oldest]

    def _note_refusal(self, join: Join, error: RelayError, path: Path, **fields: object) -> None:
        monitor = self._context.monitor
        monitor.count("resumes" if join.method in _RESUMES else "joins", error.code)
        monitor.log("warning", "refused", code=error.code, cause=error.message, peer=path[0][0], **fields)

    def refuse_unsigned(self, client_nonce: bytes, code: ErrorCode, message: str, path: Path) -> None:
        refusal = handshake.encode_refusal(client_nonce, RelayError(code, message))
        self._context.outbox.append((refusal + handshake.UNSIGNED, path))
