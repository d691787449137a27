"""Rooms as the directory sees them."""

from hashlib import sha256

from relayd.core.directory.interface import RoomInfo
from relayd.core.hosting.hosted import HostedRoom
from relayd_protocol.codes import Phase
from relayd_protocol.model import RoomListing
from relayd_protocol.options import Options, decode_options, encode_options, settle_options

_DEFAULTS = Options()


def describe(hosted: HostedRoom, region: str) -> RoomInfo:
    state, options = hosted.state, hosted.options
    if options.private:
        return RoomInfo(hosted.id, fingerprint(options), hosted.opened_at_ms)
    listing = RoomListing(
        hosted.id, state.phase, len(state.seats), options.max_players, options.game, options.metadata
    )
    if state.phase is not Phase.LOBBY:
        return RoomInfo(hosted.id, fingerprint(options), hosted.opened_at_ms, listing=listing)
    offline = sum(not seat.online for seat in state.seats.values())
    return RoomInfo(
        hosted.id,
        fingerprint(options),
        hosted.opened_at_ms,
        pool_of(options, region),
        seats_to_fill(options, offline),
        tuple(state.seats),
        tuple(state.kicked),
        listing,
    )


def seats_to_fill(options: Options, offline: int = 0) -> int:
    """A lobby that starts by itself would be gone before any further players arrived."""
    if options.start == "auto":
        return min(options.max_players, options.min_players + offline)
    return options.max_players


def pool_of(options: Options, region: str) -> str:
    return _digest(fingerprint(options).encode() + region.encode())


def fingerprint(options: Options) -> str:
    """Defaults are left out, so that releases that differ only by a new option agree."""
    return _digest(
        encode_options({name: value for name, value in options.items() if value != _DEFAULTS[name]})
    )


def write_order(options: Options) -> str:
    return encode_options(options).hex()


def read_order(order: str) -> Options:
    return settle_options(decode_options(bytes.fromhex(order)))


def _digest(data: bytes) -> str:
    return sha256(data).hexdigest()[:32]
