"""All that the rest of the core knows of the data path.

It knows no rules and calls nothing back. Steady play stays inside it, and what is unusual is returned.
`python.py` and `c/compiled.c` both implement it, to the byte.
"""

from collections.abc import Mapping
from typing import NamedTuple, Protocol

from relayd.core.path import Datagram, Path
from relayd_protocol.codes import DatagramKind
from relayd_protocol.keys import Traffic
from relayd_protocol.model import Stats
from relayd_protocol.options import Options
from relayd_protocol.upstream import Items

MESSAGES_PER_CREDIT = 16
"""Messages are slow to decode, so this many count as one more datagram towards a connection's rate."""


class Connection(Protocol):
    """The keys and sequence numbers of one handshake, and what the client last said of its link."""

    id: int
    match_id: str
    path: Path
    sequence: int
    """Of the last datagram sent. Under suite 2 nothing is sent once the next would repeat a nonce."""
    acked: int
    """Records that the client has, with no gap."""
    rtt_ms: int
    redundancy: int
    follows: bool
    """While it is false, `send_newest` sends this connection heartbeats only."""
    heard_at: float
    """When, on its channel's clock, the client last showed that it hears the relay."""

    def send(self, first: int, items: bytes, /) -> int:
        """One DOWN, with items whose first record has this number. Returns its sequence number."""

    def send_control(self, kind: DatagramKind, body: bytes, path: Path, /) -> None:
        """A PROBE or a CLOSE. The body is all that follows its sequence number."""

    def close(self) -> None:
        """From here on its datagrams are those of an unknown connection."""


class Feed(Protocol):
    """The connections that may read a room's log up to one point."""

    head: int
    """Records that these connections may have."""
    epoch_us: int
    """When tick 0 would have been due, or 0 while no ticks run."""

    def send_newest(self, tail: list[bytes], heartbeat: bytes, /) -> None:
        """One datagram each, with as many of the records before the head as each one lacks and asked for."""

    def forget_lag(self) -> None:
        """Reports no lag for the datagrams received so far."""


class Inputs(Protocol):
    """A room's inputs and state hashes, gathered until the room asks for them."""

    playing: bool
    """While it is false, both are dropped."""

    def seat(self, player: int, /) -> None: ...

    def withdraw(self, player: int, /) -> None:
        """Forgets a player who has left, with the inputs that wait."""

    def commit(self, before: list[bytes], /) -> tuple[list[bytes], int, bytes]:
        """Closes a tick. Returns its inputs, its digest, and its frame as a difference from `before`."""

    def frame_bytes(self, before: list[bytes], /) -> int:
        """The size of the frame that `commit` would return now."""

    def stats(self) -> Stats: ...

    def take_misses(self) -> Mapping[int, int]:
        """How many ticks each player has been absent from since the last call."""

    def take_hashes(self, everything: bool, /) -> tuple[bytes, dict[int, dict[int, int]]]:
        """The hashes on which every seat agrees, packed as HASH; and then the others, by tick and player.

        Each is of a tick that was played, not too long ago, and is above that player's last. Those that
        only lack a seat's report wait for one more call, unless it is for `everything`. The order
        of the players is the same on both paths, since it decides who is asked for a dump.
        """


class Channel(Inputs, Protocol):
    """One room's share of the data path."""

    clock: float
    """The room's own, which its owner keeps up to date."""

    @property
    def players(self) -> Feed: ...

    @property
    def spectators(self) -> Feed: ...

    def connect(
        self, traffic: Traffic, path: Path, player: int | None, acked: int, rtt_ms: int, delayed: bool, /
    ) -> Connection:
        """With no `player`, it may send no inputs. A `delayed` one is on the spectators' feed."""

    def is_calm(self, heard_by: float, /) -> bool:
        """Whether no waiting hashes differ, and all on the players' feed have been heard since that time."""


class Unusual(NamedTuple):
    """An authentic UP that came from a new path, or has more than inputs and a player's hashes."""

    connection: Connection
    new_path: Path | None
    heard: int
    """The newest sequence number that the client had received when it wrote the items."""
    items: Items
    """Its hashes have been acknowledged, and may be repeats."""


class DataPath(Protocol):
    def open_channel(self, match_id: str, options: Options, after: Stats, /) -> Channel:
        """`after` is how far the match has come."""

    def receive(self, batch: list[Datagram], now: float, /) -> tuple[list[Unusual], list[Datagram]]:
        """Returns what is unusual, and the datagrams of handshakes. What it drops, it counts."""
