"""The parts of a log that `inspect` lists by themselves: its commands, and the ticks around a desync."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import takewhile
from typing import NamedTuple

from relayd.inspection.recording import Recording
from relayd.journal import JournalError, StateHash, as_journal_errors
from relayd_protocol.model import Command, Desync, Frame
from relayd_protocol.state import RoomState

_CONTEXT_TICKS = 3


class LoggedCommand(NamedTuple):
    tick: int | None
    """Of the frame that has it, or that would have had it if the match had gone on. None in the lobby."""
    command: Command


def commands(recording: Recording) -> Iterator[LoggedCommand]:
    state = RoomState()
    with as_journal_errors():
        for record in recording.records():
            tick = state.tick
            for event in state.read(*record):
                if command := state.apply(event):
                    yield LoggedCommand(tick if state.started else None, command)


def around_desync(recording: Recording, desync: Desync) -> Iterator[tuple[Frame, list[StateHash]]]:
    """The frames from the last good tick to the desync, and a few more each side, with their hashes."""
    ticks = range(max(0, (desync.last_good_tick or 0) - _CONTEXT_TICKS), desync.tick + _CONTEXT_TICKS + 1)
    hashes: dict[int, list[StateHash]] = {}
    with suppress(JournalError):  # damage later in the file does not keep these ticks from being shown
        for each in takewhile(lambda each: each.tick < ticks.stop, recording.hashes_by_tick()):
            if each.tick in ticks:
                hashes.setdefault(each.tick, []).append(each)
    for frame in takewhile(lambda frame: frame.tick in ticks, recording.frames(ticks.start)):
        yield frame, hashes.get(frame.tick, [])
