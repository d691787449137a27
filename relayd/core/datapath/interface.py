"""All that the rest of the core knows of the data path.

It knows no rules and calls nothing back. Steady play stays inside it, and what is unusual is returned.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple, Protocol

from relayd.core.path import Datagram, Path
from relayd_protocol.keys import Traffic
from relayd_protocol.model import Stats
from relayd_protocol.options import Options
from relayd_protocol.upstream import Items


class Connection(Protocol):
    """The keys and sequence numbers of one handshake, and what the client last said of its link."""

    id: int
    match_id: str
    path: Path
    acked: int
    """Records that the client has, with no gap."""
    rtt_ms: int
    heard_at: float
    """When, on its channel's clock, the client last showed that it hears the relay."""

    def send(self, first: int, body: bytes) -> None:
        """One DOWN, with items whose first record has this number."""

    def send_probe(self, path: Path, token: bytes) -> None: ...

    def send_close(self, code: int, message: str) -> None: ...

    def close(self) -> None:
        """From here on its datagrams are those of an unknown connection."""


class Feed(Protocol):
    """The connections that may read a room's log up to one point."""

    head: int
    """Records that these connections may have."""
    epoch_us: int
    """When tick 0 would have been due, or 0 while no ticks run."""

    def send_newest(self, tail: list[bytes], heartbeat: bytes) -> None:
        """One datagram each, with as many of the records before the head as each one lacks and asked for."""

    def forget_lag(self) -> None:
        """Reports no lag for the datagrams received so far."""


class Inputs(Protocol):
    """A room's inputs and state hashes, gathered until the room asks for them."""

    playing: bool
    """While it is false, inputs are dropped."""

    def commit(self, seated: Collection[int], before: list[bytes]) -> tuple[list[bytes], int, bytes]:
        """Closes a tick. Returns its inputs, its digest, and its frame as a difference from `before`."""

    def frame_bytes(self, before: list[bytes]) -> int:
        """The size of the frame that `commit` would return now."""

    def withdraw(self, player: int) -> None:
        """Forgets the waiting inputs of a player who has left."""

    def stats(self) -> Stats: ...

    def take_misses(self) -> Mapping[int, int]:
        """How many ticks each player has been absent from since the last call."""

    def take_hashes(self) -> Sequence[tuple[int, int, int]]:
        """Each player, tick and value that has come since the last call."""


class Channel(Protocol):
    """One room's share of the data path."""

    clock: float
    """The room's own, which its owner keeps up to date."""

    @property
    def inputs(self) -> Inputs: ...

    @property
    def players(self) -> Feed: ...

    @property
    def spectators(self) -> Feed: ...

    def connect(
        self, traffic: Traffic, path: Path, player: int | None, acked: int, rtt_ms: int
    ) -> Connection:
        """With no `player`, it is a spectator's."""


class Unusual(NamedTuple):
    """An authentic UP that came from a new path, or has more than inputs and a player's hashes."""

    connection: Connection
    new_path: Path | None
    items: Items
    """Of its hashes, only a spectator's new ones are left."""


class DataPath(Protocol):
    def open_channel(self, match_id: str, options: Options, after: Stats) -> Channel:
        """`after` is how far the match has come."""

    def receive(self, batch: Iterable[Datagram], now: float) -> tuple[list[Unusual], list[Datagram]]:
        """Returns what is unusual, and the datagrams of handshakes. What it drops, it counts."""
