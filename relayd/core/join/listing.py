"""Answers requests for the list of rooms. Anyone may ask, so they have a budget of their own."""

from relayd.core.context import Context
from relayd.core.directory.interface import ListRooms
from relayd.core.handshake.applicant import ListRequest
from relayd.core.handshake.gate import Gate
from relayd.core.handshake.ratelimit import RateLimiter
from relayd.core.join.exchanges import ask
from relayd_protocol.codes import ErrorCode
from relayd_protocol.errors import RelayError
from relayd_protocol.handshake import encode_rooms

_PAGE = 32
_FROM_ONE_ADDRESS = 20, 64
_FROM_ALL = 100, 256
"""Pages a second, and in a burst."""


class ListRequests:
    def __init__(self, context: Context, gate: Gate) -> None:
        self._context = context
        self._gate = gate
        self._each, self._all = RateLimiter(), RateLimiter()
        self._waiting: set[bytes] = set()
        """Server nonces, whose repeats are dropped."""

    async def answer(self, request: ListRequest, now: float) -> None:
        challenge, after, path = request
        if challenge.server_nonce in self._waiting:
            return
        self._waiting.add(challenge.server_nonce)
        try:
            self._check_rate(path.host, now)
            rooms = await ask(ListRooms(after, _PAGE + 1))
        except RelayError as error:
            self._gate.refuse_unsigned(challenge.client_nonce, error.code, error.message, path)
        else:
            page = encode_rooms(challenge.client_nonce, rooms[:_PAGE], more=len(rooms) > _PAGE)
            self._context.outgoing.append((page, path))
        finally:
            self._waiting.remove(challenge.server_nonce)

    def _check_rate(self, host: str, now: float) -> None:
        if not (self._each.allows(host, now, *_FROM_ONE_ADDRESS) and self._all.allows("", now, *_FROM_ALL)):
            self._context.monitor.drop("list_rate")
            raise RelayError(ErrorCode.RATE_LIMITED, "too many requests for the list; try again")

    def expire(self, now: float) -> None:
        self._each.expire(now)
