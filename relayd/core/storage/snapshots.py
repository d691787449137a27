"""Snapshots on disk, and the bounds on what all rooms' parcels may take of the relay."""

from collections import Counter, defaultdict
from collections.abc import Container
from contextlib import suppress
from dataclasses import astuple
from typing import NamedTuple

from relayd.core.storage.disk import Disk, File
from relayd_protocol import layouts, wire
from relayd_protocol.errors import DecodeError
from relayd_protocol.parcels import Vouch

_HEADER = wire.packer(layouts.SNAPSHOT_FILE)
_LEAST_BYTES = 4096
"""What even the smallest file takes."""
_SMALL_UPLOADS, _LARGE_UPLOADS, _SMALL_BYTES = 32, 8, 64 << 10
"""At a time. Each costs a descriptor and some time. A large one takes long, so no small one waits for it."""
MEMORY_BYTES = 256 << 20


class Snapshot(NamedTuple):
    match_id: str
    vouch: Vouch
    records: int
    """The log had this many when the snapshot was agreed, so its tick's frame is among them."""

    @property
    def name(self) -> str:
        return f"snapshots/{self.match_id}-{self.vouch.tick}.snap"

    @property
    def size_bytes(self) -> int:
        return max(_HEADER.size + self.vouch.size, _LEAST_BYTES)


class Quota:
    """Bytes of memory, each of which counts against a wider quota too."""

    def __init__(self, most_bytes: float, within: "Quota | None" = None) -> None:
        self.used_bytes = 0
        self._most_bytes = most_bytes
        self._within = within

    def has_space(self, size: int, share: float) -> bool:
        """Whether it fits within that share of each quota."""
        fits = self.used_bytes + size <= share * self._most_bytes
        return fits and (not self._within or self._within.has_space(size, share))

    def spend(self, size: int) -> None:
        """A negative size gives space back."""
        self.used_bytes += size
        if self._within:
            self._within.spend(size)


class Allowance:
    """What snapshots, dumps and uploads may take of the whole relay."""

    def __init__(self, most_bytes: int) -> None:
        self.memory = Quota(MEMORY_BYTES)
        self._free_bytes = most_bytes
        self._bytes: Counter[str] = Counter()
        self._free_uploads = {False: _SMALL_UPLOADS, True: _LARGE_UPLOADS}
        """By whether they are large."""

    def has_space(self, size: int) -> bool:
        return size <= self._free_bytes

    def spend(self, match_id: str, size: int) -> None:
        """A negative size gives space back."""
        self._bytes[match_id] += size
        self._free_bytes -= size

    def release(self, match_id: str) -> None:
        self._free_bytes += self._bytes.pop(match_id, 0)

    def begin_upload(self, size: int) -> bool:
        if allowed := self._free_uploads[size > _SMALL_BYTES] > 0:
            self._free_uploads[size > _SMALL_BYTES] -= 1
        return allowed

    def end_upload(self, size: int) -> None:
        self._free_uploads[size > _SMALL_BYTES] += 1


class SnapshotFiles:
    def __init__(self, disk: Disk, allowance: Allowance) -> None:
        self._disk = disk
        self._allowance = allowance
        self._kept: defaultdict[str, list[Snapshot]] = defaultdict(list)

    def of(self, match_id: str) -> list[Snapshot]:
        """Oldest first."""
        return self._kept.get(match_id, [])

    def create(self, snapshot: Snapshot) -> File:
        """Takes up its whole size at once. Even after an OSError, the caller must `keep` or `remove` it."""
        self._allowance.spend(snapshot.match_id, snapshot.size_bytes)
        self._disk.remove(snapshot.name)
        file = self._disk.open(snapshot.name)
        try:
            file.append(_HEADER.pack(layouts.SNAPSHOT_MAGIC, snapshot.records, *astuple(snapshot.vouch)))
        except OSError:
            file.close()
            raise
        return file

    def keep(self, snapshot: Snapshot) -> None:
        kept = self._kept[snapshot.match_id]
        kept.append(snapshot)
        kept.sort(key=lambda each: each.vouch.tick)

    def read(self, snapshot: Snapshot, offset: int, size: int) -> bytes:
        """Of the world's bytes. Raises OSError."""
        return self._disk.read(snapshot.name, _HEADER.size + offset, size)

    def remove(self, snapshot: Snapshot) -> None:
        if snapshot in (kept := self.of(snapshot.match_id)):
            kept.remove(snapshot)
        self._allowance.spend(snapshot.match_id, -snapshot.size_bytes)
        with suppress(OSError):
            self._disk.remove(snapshot.name)

    def release(self, match_id: str) -> None:
        for snapshot in self._kept.pop(match_id, ()):
            self.remove(snapshot)
        self._allowance.release(match_id)

    def recover(self, live: Container[str]) -> None:
        """Takes up the whole snapshots of those matches, and removes the others."""
        for name in self._disk.names("snapshots"):
            match_id, name = name.partition("-")[0], f"snapshots/{name}"
            with suppress(OSError):
                if match_id in live and (snapshot := self._read_whole(match_id, name)):
                    self._allowance.spend(match_id, snapshot.size_bytes)
                    self.keep(snapshot)
                else:
                    self._disk.remove(name)

    def _read_whole(self, match_id: str, name: str) -> Snapshot | None:
        """Its bytes are not hashed again: whoever loads them does that."""
        try:
            magic, records, *vouch, _ = wire.unpack(_HEADER, self._disk.read(name, 0, _HEADER.size))
        except DecodeError:
            return None
        snapshot = Snapshot(match_id, Vouch(*vouch), records)
        has_last_byte = self._disk.read(name, _HEADER.size + snapshot.vouch.size - 1, 1)
        return (
            snapshot if magic == layouts.SNAPSHOT_MAGIC and snapshot.name == name and has_last_byte else None
        )
