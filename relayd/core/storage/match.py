"""One match's files, from its opening until the next process would have nothing of it to recover.

Each method notes what the disk should hold, and `advance` takes the steps toward that which the disk allows.
"""

from contextlib import suppress
from typing import Any

from relayd.core.monitor import Monitor
from relayd.core.storage.backlog import BackloggedFile
from relayd.core.storage.disk import Disk, File, Sync
from relayd.core.storage.keys import Keys, Signed, Trust, encode_keys
from relayd.core.storage.saved import load_whole, read_result
from relayd.core.storage.writer import JournalWriter
from relayd_protocol.codes import EntryKind
from relayd_protocol.journal import Tail


class MatchFiles:
    def __init__(self, disk: Disk, monitor: Monitor, match_id: str, trust: Trust) -> None:
        """`trust` is what the name of the keys file says now."""
        self.id = match_id
        self.unsaved: dict[str, bytes] = {}
        """By folder, what the disk has yet to take."""
        self.released = False
        self.finished = False
        """Nothing is left to do, and the keys are gone."""
        self._disk = disk
        self._monitor = monitor
        self._file: BackloggedFile | None = None
        self._journal: JournalWriter | None = None
        self._keys: bytes | None = None
        self._result: dict[str, bytes] = {}
        """By folder."""
        self._delivered = False
        self._trust = trust
        self._past_seal = trust is Trust.THIS_BOOT
        self._opening_sync: Sync | None = None
        """Of the keys, and of the journal as this process began it. After it, a loss will be noticed."""
        self._result_sync: Sync | None = None
        self._refused: set[str] = set()
        """The folders whose refusal has been logged."""

    # The journal

    def write_to(self, file: File) -> JournalWriter:
        self._file = BackloggedFile(file)
        self._journal = JournalWriter(self._file, self._fall_behind)
        return self._journal

    def reopen(self, keys: Keys, tail: Tail) -> JournalWriter:
        """Raises OSError. A crash after any step leaves a room that can go on."""
        if keys.boot_id != self._disk.boot_id:
            # This boot has to vouch for the room before the seal stops doing so.
            self._keys = self.unsaved["live"] = encode_keys(keys._replace(boot_id=self._disk.boot_id))
            self._save("live")
        # A journal that ends in RECOVERED may be from a process that died before it synced that.
        if tail.last_kind in (EntryKind.SHUTDOWN, EntryKind.RECOVERED):
            self._past_seal = True
            self._rename_keys(Trust.THIS_BOOT)
        file = self._disk.open(self._name("journals"))
        file.truncate(tail.end)
        journal = self.write_to(file)
        if tail.shut_down:
            journal.append(EntryKind.RECOVERED)
        return journal

    @property
    def backlog(self) -> bytes:
        return bytes(self._file.backlog) if self._file else b""

    @property
    def backlog_bytes(self) -> int:
        return len(self._file.backlog) if self._file else 0

    @property
    def _behind(self) -> bool:
        return bool(self._file and self._file.error)

    def _fall_behind(self, error: OSError) -> None:
        self._monitor.count("journal_failures")
        self._monitor.note("error", "journal_unrecoverable", match=self.id, cause=error.strerror)
        self._update_trust()

    def abandon_backlog(self) -> None:
        if self._file and self._file.backlog:
            self._monitor.note("error", "journal_abandoned", match=self.id, size_bytes=self.backlog_bytes)
            self._file.abandon()

    def may_send(self, ended: bool) -> bool:
        """Not what a restart would contradict, nor an end that a power cut could erase without trace."""
        if self._behind and self._trust is not Trust.NEVER:
            return False
        return not ended or any(sync and sync.done for sync in (self._opening_sync, self._result_sync))

    # The keys

    def save_members(self, members: list[dict[str, Any]], signed: Signed, term: int, guarded: bool) -> bytes:
        assert self._journal
        keys = Keys(self._disk.boot_id, members, self._journal.first_record.hex(), signed, term, guarded)
        self._keys = self.unsaved["live"] = encode_keys(keys)
        if self._save("live"):
            self._sync_opening()
        return self._keys

    def sync_keys(self) -> Sync:
        if "live" in self.unsaved:
            return Sync(done=True, error=OSError())
        return self._disk.sync(self._name("live"))

    def _sync_opening(self) -> None:
        if not self._opening_sync and self._keys and "live" not in self.unsaved and not self._behind:
            self._opening_sync = self._disk.sync(self._name("journals"), self._name("live"))

    def _update_trust(self) -> None:
        # A failed sync is not tried again: the kernel drops what it could not write, and reports that once.
        if self._opening_sync and self._opening_sync.done and not self._opening_sync.error:
            self._past_seal = False
        if self._behind:
            self._distrust_journal()
        else:
            with suppress(OSError):
                self._rename_keys(Trust.THIS_BOOT if self._past_seal else Trust.THIS_BOOT_OR_SEALED)

    def _distrust_journal(self) -> None:
        try:
            self._rename_keys(Trust.NEVER)
        except OSError:
            # No keys at all say the same, until they can be saved again.
            with suppress(OSError):
                self._disk.remove(self._name("live"))
                self._trust, self._opening_sync = Trust.NEVER, None
                if self._keys:
                    self.unsaved["live"] = self._keys

    def _rename_keys(self, trust: Trust) -> None:
        if trust is not self._trust:
            with suppress(FileNotFoundError):
                self._disk.rename(self._name("live"), trust.name_for(self.id))
            self._trust = trust

    # The result

    def publish(self, content: bytes, *, outbox: bool) -> None:
        """The first result of a match stands."""
        if self._result:
            return
        disk, kept = self._disk, self._name("results")
        content = read_result(disk, self.id) or content
        # The outbox is written first, so a kept copy vouches for it, unless the power has failed since.
        if outbox and (not load_whole(disk, kept) or disk.predates_boot(kept)):
            self._result["outbox"] = content
        self._result["results"] = content
        for folder in self._result:
            if load_whole(disk, self._name(folder)) != content:
                self.unsaved[folder] = content
        self._save_result()

    def note_delivered(self) -> None:
        """The backend has taken the result from memory."""
        self._delivered = True
        self._result.pop("outbox", None)
        self.unsaved.pop("outbox", None)

    @property
    def _result_unsaved(self) -> bool:
        return any(folder in self.unsaved for folder in self._result)

    @property
    def result_synced(self) -> bool:
        return bool(self._result_sync and self._result_sync.done and not self._result_sync.error)

    def _save_result(self) -> None:
        if self._result_sync and (error := self._result_sync.error):
            self._monitor.note("error", "save_failed", file=self._name("results"), cause=error.strerror)
            self._result_sync = None
            self.unsaved |= self._result
        if self._result and not self._result_sync and all(map(self._save, self._result)):
            # Also what an earlier process wrote, and did not live to sync.
            self._result_sync = self._disk.sync(*map(self._name, ("journals", "outbox", "results")))

    # Steps

    def release(self) -> None:
        """The room is over."""
        self.released = True
        self.advance()

    @property
    def _settled(self) -> bool:
        """Whether the room is over and its result, if it has one, is safe."""
        return self.released and (not self._result or self.result_synced)

    @property
    def syncing(self) -> bool:
        """Whether a step waits for a sync."""
        return self._past_seal or self.released

    def advance(self) -> bool:
        """Returns whether the disk took all that it was given. The result goes first."""
        self._save_result()
        if self.backlog_bytes and self._file:
            self._file.retry()
            if not self._behind:
                self._monitor.note("info", "journal_caught_up", match=self.id)
        if self._file:
            self._update_trust()
            self._save("live")
            self._sync_opening()
        if self.released and not self.backlog_bytes:
            self._close_journal()  # the result may be waiting for its descriptor
            if self._settled:
                self.finish()
        return not (self.unsaved or self.backlog_bytes)

    def finish(self) -> None:
        self._close_journal()
        self.unsaved.clear()
        self.finished = True
        for trust in reversed(Trust):
            with suppress(OSError):
                self._disk.remove(trust.name_for(self.id))

    def close(self) -> None:
        """The process stops, and what still waits in memory is lost."""
        if self._settled or (self._result_unsaved and self._delivered):
            self.finish()  # or the next process would take the match for lost, and might tell the backend
        elif self._result_unsaved:
            self._monitor.note("error", "result_lost", match=self.id)
        self._close_journal()

    def _close_journal(self) -> None:
        if self._file:
            self.abandon_backlog()
            self._file.close()
            self._file = None

    def _save(self, folder: str) -> bool:
        """Returns whether the folder's file is up to date."""
        if folder in self.unsaved:
            try:
                self._disk.save(self._name(folder), self.unsaved[folder])
            except OSError as error:
                if folder not in self._refused:
                    self._refused.add(folder)
                    self._monitor.note("error", "save_failed", file=self._name(folder), cause=error.strerror)
                return False
            del self.unsaved[folder]
            self._refused.discard(folder)
        return True

    def _name(self, folder: str) -> str:
        suffix = {"live": self._trust, "journals": "rlog"}.get(folder, "json")
        return f"{folder}/{self.id}.{suffix}"
