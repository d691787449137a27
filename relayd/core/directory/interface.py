"""What a node may ask of the directory. Each call is atomic, and safe to repeat."""

from dataclasses import dataclass, field
from typing import Protocol

from relayd_protocol.model import RoomListing

CALL_S = 2.0
"""A call that takes longer has failed. A join acts on a promise within two calls, which `hold_s` covers."""


@dataclass(frozen=True, slots=True)
class Lifetimes:
    lease_s: float = 6
    """A node, and all of its rooms, from its last report."""
    hold_s: float = 5
    """An id or a seat that is kept for a client on its way."""
    ticket_s: float = 240
    """The longest that a ticket can be valid, and a minute for the nodes' clocks to differ."""


@dataclass(frozen=True, slots=True)
class NodeInfo:
    address: str
    """Where clients reach it. It is also the node's name."""
    region: str
    rooms: int
    connections: int
    load: int
    capacity: int
    """Both in player-ticks a second."""
    accepting: bool
    """Whether it takes new rooms."""
    draining: bool


@dataclass(frozen=True, slots=True)
class RoomInfo:
    """One room."""

    id: str
    options: str
    """A fingerprint."""
    opened_at_ms: int
    pool: str = ""
    """Lobbies that quick join may choose among share a pool. Other rooms have none."""
    seats: int = 0
    """How many players quick join should send in all."""
    seated: tuple[int, ...] = ()
    barred: tuple[int, ...] = ()
    listing: RoomListing | None = None


@dataclass(frozen=True, slots=True)
class Report:
    """What has changed on a node since its last report."""

    node: NodeInfo
    previous: str
    stamp: str
    """Each report names the one before it, so that a directory that has missed any can say so."""
    rooms: list[RoomInfo] = field(default_factory=list)
    closed: list[str] = field(default_factory=list)
    answered: list[tuple[str, int]] = field(default_factory=list)
    """The rooms and players whose seats need no longer be held."""


@dataclass(frozen=True, slots=True)
class Receipt:
    taken: list[str]
    """The report's rooms whose ids belong to other nodes."""
    orders: dict[str, str]
    """The rooms that the node is asked to open, with their options."""
    on_file: list[str] | None
    """If reports are missing: every id that the directory still has under this node."""


@dataclass(frozen=True, slots=True)
class Search:
    """For a room by its id, or else for a lobby of a pool, where a seat is then held for the player.

    That is the lobby where the player has a seat, or one held already, or else the oldest with a seat free.
    """

    asker: str
    room: str = ""
    pool: str = ""
    player: int = 0
    opening: RoomInfo | None = None
    """If there is no such room: the one to promise to the least loaded node of the asker's region."""
    load: int = 0
    order: str = ""
    """The new room's options, if its node should not wait for a client to bring them."""


@dataclass(frozen=True, slots=True)
class Place:
    node: str
    room: str
    options: str
    promised: bool
    """Whether the node has yet to report the room open."""
    order: str = ""


class DirectoryError(Exception):
    """A call failed, and may or may not have taken effect."""

    def __init__(self, message: str, *, denied: bool = False) -> None:
        super().__init__(message)
        self.denied = denied
        """Whether the server is there, and refuses the credentials."""


class Directory(Protocol):
    async def report(self, report: Report) -> Receipt:
        """Renews the node's lease, and files its rooms under those ids that no other node has."""

    async def locate(self, search: Search) -> Place | None:
        """Only a search with an `opening` finds promised rooms. It fails unless the asker has a lease."""

    async def spend(self, node: str, marks: list[bytes]) -> bool:
        """Gives the node each ticket that no other has. Returns whether it now has them all."""

    async def refund(self, node: str, mark: bytes) -> None:
        """Takes back a ticket that the node has not used after all."""

    async def rooms(self, after: str, limit: int) -> list[RoomListing]:
        """The first public rooms whose ids sort above `after`."""

    async def nodes(self) -> list[NodeInfo]:
        """In order of address."""
