"""The client's copy of the room: reads records in order, into frames and notices."""

from collections import deque

from relayd.client.core.controls import Controls
from relayd.client.core.inbox import Inbox
from relayd.client.core.outbox import Outbox
from relayd.client.core.pacer import Pacer
from relayd.client.core.views import InputMissed, Notice, RequestRefused, RosterEntry
from relayd_protocol.codes import ErrorCode, Request, Role
from relayd_protocol.events import Answer, LogEvent, Piece
from relayd_protocol.handshake import Welcome
from relayd_protocol.model import Command, Desync, Event, Frame
from relayd_protocol.playback import Playback
from relayd_protocol.state import SeatState

QUEUED_NOTICES = 4096
_RECORDS_PER_CALL = 256
"""Keeps a poll short while catching up."""


class Replica:
    def __init__(self, from_tick: int) -> None:
        self.inbox = Inbox()
        self.outbox = Outbox()
        self.controls = Controls()
        self.playback = Playback(from_tick=from_tick, listener=self._hear)
        self.state = self.playback.state
        self.pacer = Pacer()
        self.frames: deque[Frame] = deque()
        self.notices: deque[Notice] = deque(maxlen=QUEUED_NOTICES)
        self.welcome: Welcome | None = None
        self.links: dict[int, tuple[int, float, int]] = {}
        self._from_tick = from_tick

    @property
    def seat(self) -> SeatState | None:
        """Our own, once the log has come to it."""
        welcome = self.welcome
        seat = self.state.seats.get(welcome.player) if welcome and welcome.role is Role.PLAYER else None
        return seat if welcome and seat and seat.number == welcome.seat else None

    @property
    def records_behind(self) -> int:
        return max(0, self.inbox.head - self.state.records)

    @property
    def frames_behind(self) -> int:
        """Takes each missing record for a frame, as nearly all are."""
        skipped = max(0, self._from_tick - self.state.tick)
        return len(self.frames) + max(0, self.records_behind - skipped)

    def roster(self) -> tuple[RosterEntry, ...]:
        return tuple(
            RosterEntry(
                seat.player, seat.data, seat.online, seat.ready, seat.loaded, *self.links.get(seat.player, ())
            )
            for seat in self.state.seats.values()
        )

    def may_send(self, request: Request) -> bool:
        """Refuses, as the relay would, what a spectator or anyone after the end asks for."""
        spectating = self.welcome and self.welcome.role is Role.SPECTATOR
        if spectating or self.state.ended:
            code = ErrorCode.INVALID_PAYLOAD if spectating else ErrorCode.INVALID_PHASE
            self.notices.append(RequestRefused(request, code))
        return not (spectating or self.state.ended)

    def connected(self, welcome: Welcome) -> None:
        # A crash can cut a new seat's JOINED off the log, and the seat then comes back under another number.
        if not self.welcome or self.welcome.seat != welcome.seat:
            self.outbox.first_message = welcome.messages
        self.welcome = welcome
        self.inbox.restart(self.state.records)
        self.outbox.connected()
        while welcome.role is Role.SPECTATOR and self.outbox.messages:
            self.may_send(Request.from_number(self.outbox.messages.popleft()[0]))

    def read(self) -> None:
        state = self.state
        for _ in range(min(self.inbox.acked - state.records, _RECORDS_PER_CALL)):
            tick = state.tick
            if frame := self.playback.read(*self.inbox.records.pop(state.records)):
                self.frames.append(frame)
            if state.tick > tick and self.controls.settle(tick, state.inputs):
                self.notices.append(InputMissed(tick))

    def take_frames(self, most: int, paced: bool, now: float) -> list[Frame]:
        frames, state = self.frames, self.state
        if paced:
            most = self.pacer.take(state.tick - len(frames), len(frames), most, now, state.options.tick_rate)
        return [frames.popleft() for _ in range(min(len(frames), most))]

    def _hear(self, event: LogEvent | Command) -> None:
        if isinstance(event, Event | Desync | Command):
            self.notices.append(event)
        elif isinstance(event, Piece | Answer) and (seat := self.seat) and seat.player == event.player:
            ours = self.outbox.message_logged(seat.messages - 1)
            if ours and isinstance(event, Answer) and event.code:
                self.notices.append(RequestRefused(event.request, event.code))
