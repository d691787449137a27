"""The state directory.

journals/ID.rlog   a match's log
live/ID.keys       its members' resume keys, until its result is synced; see `Trust` for its other names
damaged/ID.rlog    a journal that recovery could not read
superseded/ID.rlog a journal as it stood when another node took the match over
results/ID.json    a match's result; outbox/ID.json is a copy, until the backend has it and the journal
snapshots/ID-TICK.snap  a live match's world, as its players saved it after that tick
spent/TIME         tickets that stay spent until that Unix time
"""

import json
from contextlib import suppress
from dataclasses import replace
from typing import Any

from relayd.core.monitor import Monitor
from relayd.core.storage.disk import Disk, File, Sync
from relayd.core.storage.keys import Keys, Signed, Trust, encode_keys
from relayd.core.storage.match import MatchFiles
from relayd.core.storage.saved import SavedMatch, Unreadable, is_torn, read_match, read_result, reading
from relayd.core.storage.snapshots import Allowance, SnapshotFiles
from relayd.core.storage.spent import SpentTickets
from relayd.core.storage.writer import JournalWriter
from relayd_protocol.entries import encode_header
from relayd_protocol.journal import Tail
from relayd_protocol.model import Result
from relayd_protocol.results import result_json

BACKLOG_BYTES = 32 << 20
"""What all journals together may keep in memory while the disk refuses it."""
_REFUSALS_PER_RETRY = 8
"""Then the disk is taken to be full still, so that asking it makes no tick late."""


class Store:
    def __init__(
        self,
        disk: Disk,
        monitor: Monitor,
        *,
        outbox: bool = False,
        snapshot_bytes: int = 0,
        node: str | None = None,
    ) -> None:
        self.spent = SpentTickets(disk)
        self.allowance = Allowance(snapshot_bytes)
        self.snapshots = SnapshotFiles(disk, self.allowance)
        self._disk = disk
        self._monitor = monitor
        self._outbox = outbox
        self._node = node
        self._matches: dict[str, MatchFiles] = {}

    # A room's life

    def create(self, match_id: str, marker: bytes) -> JournalWriter:
        name = f"journals/{match_id}.rlog"
        file = self._disk.open(name)
        try:
            file.append(encode_header(marker))
        except OSError:
            file.close()
            self._disk.remove(name)
            raise
        return self._add(match_id, Trust.THIS_BOOT_OR_SEALED).write_to(file)

    def _add(self, match_id: str, trust: Trust) -> MatchFiles:
        self._matches[match_id] = MatchFiles(self._disk, self._monitor, match_id, trust)
        return self._matches[match_id]

    def save_members(
        self,
        match_id: str,
        members: list[dict[str, Any]],
        signed: Signed,
        term: int = 0,
        guarded: bool = False,
    ) -> bytes:
        """Returns the keys file."""
        return self._matches[match_id].save_members(members, signed, term, guarded)

    def sync_keys(self, match_id: str) -> Sync:
        return self._matches[match_id].sync_keys()

    def may_send(self, match_id: str, ended: bool) -> bool:
        return self._matches[match_id].may_send(ended)

    def encode(self, result: Result) -> bytes:
        return json.dumps(result_json(result, self._node)).encode()

    def publish(self, match_id: str, result: bytes) -> None:
        self._matches[match_id].publish(result, outbox=self._outbox)

    def result_of(self, match_id: str) -> bytes | None:
        return read_result(self._disk, match_id)

    def is_result_safe(self, match_id: str) -> bool:
        """Whether it is synced, and the backend has it if there is one."""
        match = self._matches.get(match_id)
        return (not match or match.result_synced) and not self._disk.exists(f"outbox/{match_id}.json")

    def release(self, match_id: str) -> None:
        """The room is over. Once its result is synced, the next process has nothing to recover."""
        match = self._matches[match_id]
        self.snapshots.release(match_id)
        match.release()
        if match.finished:
            del self._matches[match_id]

    # Matches that come from other nodes, and go to them

    def receive_journal(self, match_id: str) -> File:
        """An empty file for it. Raises OSError."""
        self._disk.remove(name := f"journals/{match_id}.rlog")
        return self._disk.open(name)

    def receive_keys(self, match_id: str, keys: Keys, damage: str, *, is_whole: bool) -> SavedMatch:
        """Saves them beside the journal that was received, and reads both. Raises OSError or Unreadable."""
        boot_id = self._disk.boot_id if is_whole and not damage else ""
        self._disk.save(
            Trust.THIS_BOOT_OR_SEALED.name_for(match_id), encode_keys(keys._replace(boot_id=boot_id))
        )
        try:
            saved = self.read(match_id)
            if not saved.state.opened or saved.state.opened.match_id == match_id:
                return replace(saved, damage=damage or saved.damage)
            damage = "the copy's journal is another match's"
        except Unreadable:
            if not damage:
                raise
        self._set_aside(match_id, "damaged")
        return replace(self.read(match_id), damage=damage)

    def put_down(self, match_id: str) -> None:
        """Leaves the match's files as the end of a process would, for recovery or for `forget`."""
        self.snapshots.release(match_id)
        if files := self._matches.pop(match_id, None):
            files.close()

    def forget(self, match_id: str, *, keep_journal: bool) -> None:
        """The match goes on elsewhere, so it gets no result here."""
        self.put_down(match_id)
        MatchFiles(self._disk, self._monitor, match_id, Trust.NEVER).finish()
        if keep_journal:
            self._set_aside(match_id, "superseded")
        with suppress(OSError):
            self._disk.remove(f"journals/{match_id}.rlog")

    def _set_aside(self, match_id: str, folder: str) -> None:
        with suppress(OSError):
            self._disk.rename(f"journals/{match_id}.rlog", f"{folder}/{match_id}.rlog")

    # What the disk has refused

    @property
    def unsaved_files(self) -> int:
        return sum(len(match.unsaved) for match in self._matches.values())

    @property
    def unwritten_journals(self) -> int:
        return sum(bool(match.backlog_bytes) for match in self._matches.values())

    def unposted_results(self) -> dict[str, bytes]:
        """Those that the outbox could not take, by match id. A restart could resume none of their matches."""
        matches = (match for match in self._matches.values() if match.may_send(ended=False))
        return {match.id: match.unsaved["outbox"] for match in matches if "outbox" in match.unsaved}

    def unwritten_journal(self, match_id: str) -> bytes:
        return match.backlog if (match := self._matches.get(match_id)) else b""

    def note_delivered(self, match_id: str) -> None:
        if match := self._matches.get(match_id):
            match.note_delivered()

    def tidy(self, now: float, wall_now: float) -> None:
        """Call it every second or so."""
        with suppress(OSError):
            self.spent.expire(now, wall_now)
        self._advance(_REFUSALS_PER_RETRY)
        waiting = sorted((each for each in self._matches.values() if each.backlog_bytes), key=_backlog_bytes)
        excess = sum(map(_backlog_bytes, waiting)) - BACKLOG_BYTES
        while excess > 0:
            excess -= (largest := waiting.pop()).backlog_bytes
            largest.abandon_backlog()

    def _advance(self, refusals: int) -> None:
        for match in list(self._matches.values()):
            if not match.advance():
                # To the back, so that a file that is always refused holds up no other.
                self._matches[match.id] = self._matches.pop(match.id)
                if not (refusals := refusals - 1):
                    return
            elif match.finished:
                del self._matches[match.id]

    def close(self) -> None:
        """Call it once the rooms are saved. The shell then waits for the syncs."""
        self._advance(len(self._matches))
        if any(match.syncing for match in self._matches.values()):
            self._disk.finish_syncs()
            self._advance(len(self._matches))
        for match in self._matches.values():
            match.close()
        self._matches.clear()

    # Recovery

    def left_behind(self) -> list[str]:
        """The ids of the matches that the last process did not finish."""
        # A power cut can keep the name of a result, and lose both its bytes and the keys of a new room.
        torn = (name for name in self._disk.names("outbox") if is_torn(self._disk, f"outbox/{name}"))
        return sorted({name.partition(".")[0] for name in (*self._disk.names("live"), *torn)})

    def read(self, match_id: str) -> SavedMatch:
        return read_match(self._disk, match_id)

    def resume(self, saved: SavedMatch, tail: Tail) -> JournalWriter:
        """Raises Unreadable. No record may be sent before `finish_recovery`."""
        match = MatchFiles(self._disk, self._monitor, saved.match_id, saved.trust)
        with reading(f"journals/{saved.match_id}.rlog"):
            journal = match.reopen(saved.keys, tail)
        self._matches[saved.match_id] = match
        return journal

    def give_up(self, saved: SavedMatch, result: bytes) -> None:
        """Publishes the result, if there is one, and releases the match."""
        match_id = saved.match_id
        self._add(match_id, saved.trust)
        if result:
            self.publish(match_id, result)
        elif is_torn(self._disk, outbox := f"outbox/{match_id}.json"):
            with suppress(OSError):
                self._disk.remove(outbox)  # no backend would ever take it
        if saved.damage:
            self._monitor.note("error", "journal_damaged", match=match_id, cause=saved.damage)
            self._set_aside(match_id, "damaged")
        self.release(match_id)

    def finish_recovery(self) -> None:
        """One sync voids every seal, however many rooms there are. The journals follow in the background."""
        if self._matches:
            self._disk.sync_folder("live")


def _backlog_bytes(match: MatchFiles) -> int:
    return match.backlog_bytes
