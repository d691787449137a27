"""What a shell may know of the relay: frozen copies, never the live objects."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from relayd.core.path import Path
from relayd_protocol.codes import Phase
from relayd_protocol.model import Stats
from relayd_protocol.options import Options

STAYING = {
    "old_clients": "a client is too old to follow",
    "no_space": "no other node has space, or the same listeners",
    "disk": "the journal is behind on a full disk",
}
"""Why a drain cannot move a room."""


@dataclass(frozen=True, slots=True)
class Statistics:
    rooms: Mapping[Phase, int]
    """An ended room stays until its members have heard."""
    players: int
    spectators: int
    referees: int
    """All three count those who are connected."""
    player_ticks: int
    """The load that has been promised, a second."""
    remembered_members: int
    """Those of every room, and those who have gone and would still be told why."""
    unrecoverable_rooms: int
    """Live rooms whose journal on disk is behind the match."""
    unsaved_files: int
    unwritten_journals: int
    """Both count what the disk has refused, and which waits in memory."""
    draining: bool
    overloaded: bool
    """Whether most ticks are late, so that the relay opens no rooms."""
    directory_problem: str
    """Why the directory is of no use now, if there is a reason."""
    copies: int
    copy_lag_s: float
    """The longest that the directory has lately taken to accept a record."""
    highest_term: int
    held_rooms: int
    """Those that stand still for their copies."""
    unfinished_matches: int
    """Those on their way here or just gone from here, or whose results the directory has yet to accept."""
    staying: Mapping[str, int]
    """In a drain that moves rooms, those that cannot go, by the reason."""

    @property
    def live_rooms(self) -> int:
        return sum(count for phase, count in self.rooms.items() if phase is not Phase.ENDED)

    @property
    def connections(self) -> int:
        return self.players + self.spectators + self.referees


@dataclass(frozen=True, slots=True)
class ConnectionView:
    path: Path
    rtt_ms: int
    miss_rate: float
    records_behind: int


@dataclass(frozen=True, slots=True)
class SeatView:
    player: int
    data: str
    online: bool
    ready: bool
    connection: ConnectionView | None
    properties: Mapping[str, Any]


@dataclass(frozen=True, slots=True)
class RoomView:
    id: str
    match_id: str
    options: Options
    opened_at_ms: int
    phase: Phase
    leader: int | None
    seats: tuple[SeatView, ...]
    spectators: int
    has_referee: bool
    properties: Mapping[str, Any]
    desyncs: int
    recoverable: bool
    stats: Stats
    term: int
    """0 if it has no copy."""
    uncopied_records: int
    is_held: bool
