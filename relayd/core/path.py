"""Where a datagram came from, or is to go."""

from typing import Any, Literal, NamedTuple


class Path(NamedTuple):
    transport: Literal["udp"]
    host: str
    port: int
    route: Any = None
    """The transport's own handle for the way back. The core only compares it."""


Datagram = tuple[bytes, Path]
