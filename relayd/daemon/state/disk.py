"""The real state directory. One process holds it, and no fsync holds up a tick."""

import errno
import fcntl
import os
import queue
import threading
from contextlib import suppress
from pathlib import Path

from relayd.core.storage.disk import FOLDERS

_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")
_LAST_SYNC_HELPERS = 15


class StateDirectoryBusy(Exception):
    pass


class _Syncer:
    """Syncs files and their folders on a thread. It queues names, so a slow disk uses up no descriptors."""

    def __init__(self) -> None:
        self._queue: queue.SimpleQueue[Path | None] = queue.SimpleQueue()
        self._queued: set[Path] = set()
        self._thread = threading.Thread(target=self._run, name="fsync", daemon=True)
        self._thread.start()

    def add(self, file: Path) -> None:
        for path in (file, file.parent):
            if path not in self._queued:
                self._queued.add(path)
                self._queue.put(path)

    def finish(self) -> None:
        """Syncs from many threads at once, which lets the file system commit the files together."""
        helpers = [threading.Thread(target=self._run) for _ in range(_LAST_SYNC_HELPERS)]
        for thread in helpers:
            thread.start()
        for _ in range(len(helpers) + 1):
            self._queue.put(None)
        for thread in (*helpers, self._thread):
            thread.join()

    def _run(self) -> None:
        while path := self._queue.get():
            self._queued.discard(path)
            with suppress(OSError):
                fd = os.open(path, os.O_RDONLY)
                try:
                    os.fsync(fd)
                finally:
                    os.close(fd)


def _private(path: str | Path, flags: int) -> int:
    return os.open(path, flags, 0o600)


class DiskFile:
    def __init__(self, path: Path, syncer: _Syncer) -> None:
        self._fd = _private(path, os.O_RDWR | os.O_CREAT | os.O_APPEND)
        self._path = path
        self._syncer = syncer

    @property
    def size(self) -> int:
        return os.fstat(self._fd).st_size

    def read(self, offset: int, size: int) -> bytes:
        return os.pread(self._fd, size, offset)

    def append(self, data: bytes) -> None:
        if os.write(self._fd, data) < len(data):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    def truncate(self, size: int) -> None:
        os.ftruncate(self._fd, size)

    def sync(self) -> None:
        os.fsync(self._fd)

    def close(self) -> None:
        with suppress(OSError):
            os.close(self._fd)
        self._syncer.add(self._path)


class StateDirectory:
    def __init__(self, root: Path) -> None:
        """Takes the lock before anything else is touched."""
        self.root = root
        self.boot_id = _BOOT_ID.read_text().strip()
        root.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._lock = _private(root / "lock", os.O_RDWR | os.O_CREAT)
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(self._lock)
            raise StateDirectoryBusy(f"another relay holds the lock {root / 'lock'}") from None
        for folder in FOLDERS:
            (root / folder).mkdir(mode=0o700, exist_ok=True)
            for leftover in (root / folder).glob("*.tmp"):
                leftover.unlink()
        self._syncer = _Syncer()

    def close(self) -> None:
        """Waits until every closed file and every name is safe from a power cut. Then lets go of the lock."""
        self._syncer.finish()
        os.close(self._lock)

    def open(self, name: str) -> DiskFile:
        return DiskFile(self.root / name, self._syncer)

    def load(self, name: str) -> bytes:
        return (self.root / name).read_bytes()

    def save(self, name: str, data: bytes) -> None:
        draft = self.root / f"{name}.tmp"
        try:
            with open(draft, "wb", opener=_private) as file:
                file.write(data)
            self.rename(f"{name}.tmp", name)
        except OSError:
            draft.unlink(missing_ok=True)
            raise

    def exists(self, name: str) -> bool:
        return (self.root / name).exists()

    def names(self, folder: str) -> list[str]:
        return os.listdir(self.root / folder)

    def rename(self, old: str, new: str) -> None:
        self._syncer.add((self.root / old).replace(self.root / new))

    def remove(self, name: str) -> None:
        (self.root / name).unlink(missing_ok=True)
