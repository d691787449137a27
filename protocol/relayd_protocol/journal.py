"""Reads a journal from any point, in memory that does not grow with its length."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from relayd_protocol import wire
from relayd_protocol.checkpoint import Checkpoint, decode_checkpoint
from relayd_protocol.codes import EntryKind
from relayd_protocol.entries import (
    FIRST_ENTRY,
    Landmark,
    Readable,
    find_checkpoint,
    read_entries,
    read_marker,
)
from relayd_protocol.errors import DecodeError
from relayd_protocol.events import Opened
from relayd_protocol.model import Stats
from relayd_protocol.state import RoomState

_RECORD = int(EntryKind.RECORD)


@dataclass(frozen=True, slots=True)
class Tail:
    """Where a journal's whole entries end, and the room at that point."""

    state: RoomState
    stats: Stats
    """As of the last checkpoint: late, dupe and reject are in no record but the last."""
    end: int
    last_kind: int | None
    """Of the last entry, unless that is a checkpoint."""

    @property
    def shut_down(self) -> bool:
        return self.last_kind == EntryKind.SHUTDOWN


class JournalReader:
    def __init__(self, file: Readable) -> None:
        self.file = file
        self.marker = read_marker(file)
        self._opened: Opened | None = None

    def records(self, offset: int = FIRST_ENTRY) -> Iterator[bytes]:
        return (body for kind, body, _ in read_entries(self.file, offset) if kind == _RECORD)

    def seek(self, fits: Callable[[Landmark], bool]) -> tuple[Checkpoint, int]:
        """The last checkpoint that fits, or else the empty room, and the offset to read on from."""
        found = find_checkpoint(self.file, self.marker, fits)
        if not found:
            return Checkpoint(RoomState(), Stats()), FIRST_ENTRY
        self._opened = self._opened or self.state_at(1).opened
        if not self._opened:
            raise DecodeError("the journal does not start with an OPENED event")
        return decode_checkpoint(found.body, self._opened), found.end

    def state_at(self, records: int) -> RoomState:
        """The room after that many records, or after all of them if there are fewer."""
        # The first record is what decoding a checkpoint needs, so it cannot come from one.
        start, offset = self.seek(lambda mark: records > 1 and mark.records <= records)
        state, rest = start.state, self.records(offset)
        while state.records < records and (record := next(rest, None)) is not None:
            fold(state, record)
        return state

    def tail(self) -> Tail:
        start, end = self.seek(lambda _: True)
        kind = None
        for kind, body, end in read_entries(self.file, end):  # noqa: B007, B020 - the last offset is the answer
            if kind == _RECORD:
                fold(start.state, body)
        return Tail(start.state, start.stats, end, kind)


def split_record(record: bytes) -> tuple[int, bytes]:
    """The kind and body of one record."""
    if len(record) < wire.ITEM.size or wire.ITEM.unpack_from(record)[1] != len(record) - wire.ITEM.size:
        raise DecodeError("a record's length does not match its entry")
    return record[0], record[wire.ITEM.size :]


def fold(state: RoomState, record: bytes) -> None:
    for event in state.read(*split_record(record)):
        state.apply(event)
