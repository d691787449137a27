"""The state directory.

journals/ID.rlog   a match's log
live/ID.keys       its members' resume keys, for as long as the next process should recover it
live/ID.lost       the same file, renamed once the journal has fallen behind the match
damaged/ID.rlog    a journal that recovery could not read
results/ID.json    a match's result; outbox/ID.json is a copy that the backend has yet to accept
spent/TIME         tickets that stay spent until that Unix time
"""

import json
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from relayd.core.monitor import Monitor
from relayd.core.storage.disk import Disk, File
from relayd.core.storage.spent import SpentTickets
from relayd.core.storage.writer import JournalWriter
from relayd_protocol.codes import EntryKind
from relayd_protocol.entries import encode_header
from relayd_protocol.errors import DecodeError
from relayd_protocol.journal import JournalReader, Tail, fold
from relayd_protocol.model import Result
from relayd_protocol.results import result_json
from relayd_protocol.state import RoomState

KEYS_VERSION = 1
_UNSEALING = (EntryKind.SHUTDOWN, EntryKind.RECOVERED)


@dataclass(frozen=True, slots=True)
class SavedRoom:
    """A room that can go on."""

    match_id: str
    members: list[dict[str, Any]]
    journal: JournalWriter
    tail: Tail


@dataclass(frozen=True, slots=True)
class LostRoom:
    """A room whose clients may hold records that its journal does not."""

    match_id: str
    members: list[dict[str, Any]]
    state: RoomState


class _Keys(NamedTuple):
    """The fields of a keys file, besides its version."""

    boot_id: str
    members: list[dict[str, Any]]
    first_record: str


class Store:
    def __init__(self, disk: Disk, monitor: Monitor, *, outbox: bool = False) -> None:
        self.spent = SpentTickets(disk)
        self.unsaved: dict[str, bytes] = {}
        """Files that the disk refused, to be tried again."""
        self._disk = disk
        self._monitor = monitor
        self._outbox = outbox
        self._journals: dict[str, JournalWriter] = {}
        self._unreleased: set[str] = set()

    def create(self, match_id: str, marker: bytes) -> JournalWriter:
        name = f"journals/{match_id}.rlog"
        file = self._disk.open(name)
        try:
            file.append(encode_header(marker))
        except OSError:
            file.close()
            self._disk.remove(name)
            raise
        return self._writer(match_id, file)

    def _writer(self, match_id: str, file: File) -> JournalWriter:
        self._journals[match_id] = JournalWriter(file, partial(self._mark_lost, match_id))
        return self._journals[match_id]

    def _mark_lost(self, match_id: str, error: OSError) -> None:
        self._monitor.count("journal_failures")
        self._monitor.log("error", "journal_unrecoverable", match=match_id, cause=error.strerror)
        keys = f"live/{match_id}.keys"
        self.unsaved.pop(keys, None)
        # Renaming needs no new blocks. If even that fails, no keys at all are better than a fork.
        with suppress(OSError):
            self._disk.rename(keys, f"live/{match_id}.lost")
        with suppress(OSError):
            self._disk.remove(keys)

    def save_members(self, match_id: str, members: list[dict[str, Any]]) -> None:
        journal = self._journals.get(match_id)
        if journal and not journal.broken:
            # With the first record, even a match whose journal is wholly lost can be given a result.
            keys = _Keys(self._disk.boot_id, members, journal.first_record.hex())
            content = {"version": KEYS_VERSION} | keys._asdict()
            self._save(f"live/{match_id}.keys", json.dumps(content).encode())

    def publish(self, result: Result) -> None:
        """The first result of a match stands. The outbox comes first, so that a crash repeats it."""
        name = f"{result.match_id}.json"
        if self._load_json(f"results/{name}") is None:
            content = json.dumps(result_json(result)).encode()
            for folder in ("outbox", "results") if self._outbox else ("results",):
                self._save(f"{folder}/{name}", content)

    def release(self, match_id: str) -> None:
        """The room is over. Once its result is on disk, the next process has nothing to recover."""
        self._journals.pop(match_id, None)
        self.unsaved.pop(f"live/{match_id}.keys", None)
        if any(f"{folder}/{match_id}.json" in self.unsaved for folder in ("outbox", "results")):
            self._unreleased.add(match_id)
            return
        self._unreleased.discard(match_id)
        for suffix in ("keys", "lost"):
            with suppress(OSError):
                self._disk.remove(f"live/{match_id}.{suffix}")

    def _load_json(self, name: str) -> Any:
        """None if the file is missing, or was cut short by a power cut."""
        try:
            return json.loads(self._disk.load(name))
        except (OSError, ValueError):
            return None

    def _save(self, name: str, content: bytes) -> None:
        try:
            self._disk.save(name, content)
        except OSError as error:
            if name not in self.unsaved:
                self._monitor.log("error", "save_failed", file=name, cause=error.strerror)
            self.unsaved[name] = content
        else:
            self.unsaved.pop(name, None)

    def tidy(self, wall_now: float) -> None:
        with suppress(OSError):
            self.spent.expire(wall_now)
        for name, content in list(self.unsaved.items()):
            self._save(name, content)
            if name in self.unsaved:
                return
        for match_id in list(self._unreleased):
            self.release(match_id)

    def recover(self) -> list[SavedRoom | LostRoom]:
        rooms = []
        for name in sorted(self._disk.names("live")):
            match_id, _, suffix = name.partition(".")
            try:
                if suffix in ("keys", "lost"):
                    rooms.append(self._recover(match_id, name))
            except OSError as error:
                # Say, a wrong owner. Nothing is touched, so that a later start can still recover the room.
                self._monitor.log("error", "journal_unreadable", match=match_id, cause=error.strerror)
        # Only after every write, since one flush of the file system then does most of the work for all.
        # A journal that ends in RECOVERED may be from a process that died before it came this far.
        for room in rooms:
            if isinstance(room, SavedRoom) and room.tail.last_kind in _UNSEALING:
                room.journal.sync()
        return rooms

    def _recover(self, match_id: str, name: str) -> SavedRoom | LostRoom:
        boot_id, members, first_record = self._load_keys(name)
        file = self._disk.open(f"journals/{match_id}.rlog")
        try:
            tail = JournalReader(file).tail()
            if not tail.state.opened:
                raise DecodeError("the journal has no records")
        except (DecodeError, OSError) as error:
            self._monitor.log("error", "journal_damaged", match=match_id, cause=str(error))
            state = _salvage(file, first_record)
            file.close()
            with suppress(OSError):
                self._disk.rename(f"journals/{match_id}.rlog", f"damaged/{match_id}.rlog")
            return LostRoom(match_id, members, state)
        if name.endswith(".lost") or not boot_id or not (tail.shut_down or boot_id == self._disk.boot_id):
            file.close()
            return LostRoom(match_id, members, tail.state)
        file.truncate(tail.end)
        journal = self._writer(match_id, file)
        if boot_id != self._disk.boot_id:
            self.save_members(match_id, members)  # this boot has to vouch for the room before the seal goes
        if tail.shut_down:
            # Synced before any record: lost in a power cut, it would leave the seal on a log that went on.
            journal.append(EntryKind.RECOVERED)
        return SavedRoom(match_id, members, journal, tail)

    def _load_keys(self, name: str) -> _Keys:
        content = self._load_json(f"live/{name}")
        with suppress(KeyError, TypeError):
            if content["version"] <= KEYS_VERSION:
                return _Keys(*(content[field] for field in _Keys._fields))
        self._monitor.log("error", "keys_damaged", file=f"live/{name}")
        return _Keys("", [], "")


def _salvage(file: File, first_record: str) -> RoomState:
    """The room as far as a damaged journal can be read."""
    state = RoomState()
    with suppress(DecodeError, OSError):
        for record in JournalReader(file).records():
            fold(state, record)
    if not state.opened:
        state = RoomState()
        with suppress(DecodeError, ValueError):
            fold(state, bytes.fromhex(first_record))
    return state
