"""`relayd.list_rooms`."""

from contextlib import closing, suppress

from relayd.client.core.joining import FIRST_JOIN_S, RETRY_S
from relayd.client.transport import Transport, UdpTransport
from relayd_protocol import handshake, limits, wire
from relayd_protocol.address import split_address
from relayd_protocol.codes import DatagramKind, ErrorCode
from relayd_protocol.errors import DecodeError, RelayError
from relayd_protocol.handshake import Challenge
from relayd_protocol.model import RoomListing

_STEP_S = 0.002


def list_rooms(address: str, *, limit: int = 1000, transport: Transport | None = None) -> list[RoomListing]:
    """At most `limit` public rooms, in order of their ids. Blocks, and raises RelayError on failure."""
    split_address(address)
    rooms: list[RoomListing] = []
    with closing(transport or UdpTransport()) as link:
        while len(rooms) < limit:
            page, more = _fetch_page(link, address, rooms[-1].id if rooms else "")
            rooms += page
            if not (more and page):
                break
    return rooms[:limit]


def _fetch_page(transport: Transport, address: str, after: str) -> tuple[list[RoomListing], bool]:
    nonce = transport.random_bytes(limits.NONCE_BYTES)
    request, refusal = handshake.encode_hello(nonce), None
    send_at = transport.now()
    give_up_at = send_at + FIRST_JOIN_S
    while (now := transport.now()) < give_up_at:
        if now >= send_at:
            transport.send(request, address)
            send_at = now + RETRY_S
        transport.sleep(_STEP_S)
        for data in (data for data, _ in transport.receive() if data.startswith(nonce, wire.PREFIX.size)):
            with suppress(DecodeError):
                if data[3] == DatagramKind.ROOMS:
                    return handshake.decode_rooms(data)
                if data[3] == DatagramKind.CHALLENGE:
                    request, send_at = handshake.encode_list(Challenge.decode(data), after), now
                elif (
                    data[3] == DatagramKind.REFUSED
                    and not (refusal := handshake.decode_refusal(data)).retryable
                ):
                    raise refusal
    raise refusal or RelayError(ErrorCode.NETWORK_ERROR, f"no answer from a relay at {address}")
