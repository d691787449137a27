"""All that the client core asks of its caller. Datagrams and the time are handed to it."""

from collections.abc import Callable
from typing import NamedTuple


class Network(NamedTuple):
    random_bytes: Callable[[int], bytes]
    """From a cryptographic generator."""
    send: Callable[[bytes, str], object]
    """Takes a datagram and its path. What cannot be sent is lost."""
    resolve: Callable[[str], list[str]] = lambda address: [address]
    """The paths that an address is known to lead to so far. It never blocks, so ask again."""
