"""What a client tells its game, besides frames."""

from dataclasses import dataclass
from enum import StrEnum
from typing import ClassVar

from relayd_protocol.codes import ErrorCode, Request
from relayd_protocol.model import Command, Desync, Event


class State(StrEnum):
    CONNECTING = "connecting"
    LOBBY = "lobby"
    LOADING = "loading"
    RUNNING = "running"
    PAUSED = "paused"
    RESUMING = "resuming"
    ENDED = "ended"
    CLOSED = "closed"


_REFUSALS = {
    ErrorCode.NOT_LEADER: "only the leader may ask, and only what leader_can lists",
    ErrorCode.NO_LEADER: "there is no such online player to take over",
    ErrorCode.INVALID_PHASE: "the room is not at a point where it can",
    ErrorCode.INVALID_PAYLOAD: "it names no other seated player, is malformed, or comes from a spectator",
}


@dataclass(frozen=True, slots=True)
class RequestRefused:
    kind: ClassVar[str] = "request_refused"
    request: Request
    code: ErrorCode

    @property
    def message(self) -> str:
        return f"{self.request} was refused: {_REFUSALS.get(self.code, self.code)}"


@dataclass(frozen=True, slots=True)
class InputMissed:
    kind: ClassVar[str] = "input_missed"
    tick: int


@dataclass(frozen=True, slots=True)
class OptionsIgnored:
    """The room has other values for these options than the join asked for."""

    kind: ClassVar[str] = "options_ignored"
    names: tuple[str, ...]


Notice = Event | Command | Desync | RequestRefused | InputMissed | OptionsIgnored


@dataclass(frozen=True, slots=True)
class RosterEntry:
    player: int
    data: str
    online: bool
    ready: bool
    loaded: bool
    rtt_ms: int = 0
    miss_rate: float = 0.0
    frames_behind: int = 0


@dataclass(frozen=True, slots=True)
class ClientStats:
    frames: int
    digest: int
    inputs_sent: int
    inputs_missed: int
    rtt_ms: float
    lead_ms: float
    """How long before its tick an input reaches the relay, on average."""
    loss_up: float
    loss_down: float
    datagrams_sent: int
    datagrams_received: int
    datagrams_dropped: int
    bytes_sent: int
    bytes_received: int
    resumes: int
