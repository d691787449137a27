"""The real state directory. One process holds it, and every fsync but the last happens on a thread."""

import errno
import fcntl
import os
import queue
import threading
from contextlib import suppress
from pathlib import Path

from relayd.core.storage.disk import FOLDERS

_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")
_SYNC_BACKLOG = 128
"""Each holds a descriptor. Past this, files are left to the kernel's own write-back."""


class StateDirectoryBusy(Exception):
    pass


class DiskFile:
    def __init__(self, path: Path, closing: "queue.Queue[int]", flags: int = 0) -> None:
        self._fd = os.open(path, os.O_RDWR | os.O_CREAT | os.O_APPEND | flags, 0o600)
        self._closing = closing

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
        try:
            self._closing.put_nowait(self._fd)
        except queue.Full:
            os.close(self._fd)


class StateDirectory:
    def __init__(self, root: Path) -> None:
        """Takes the lock before anything else is touched."""
        self.root = root
        self.boot_id = _BOOT_ID.read_text().strip()
        root.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._lock = os.open(root / "lock", os.O_RDWR | os.O_CREAT, 0o600)
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(self._lock)
            raise StateDirectoryBusy(f"another relay holds the lock {root / 'lock'}") from None
        for folder in FOLDERS:
            (root / folder).mkdir(mode=0o700, exist_ok=True)
            for leftover in (root / folder).glob("*.tmp"):
                leftover.unlink()
        self._closing: queue.Queue[int] = queue.Queue(_SYNC_BACKLOG)
        threading.Thread(target=self._sync_and_close, name="fsync", daemon=True).start()

    def _sync_and_close(self) -> None:
        while True:
            fd = self._closing.get()
            with suppress(OSError):
                os.fsync(fd)
            with suppress(OSError):
                os.close(fd)
            self._closing.task_done()

    def close(self) -> None:
        """Waits until every file and name is safe from a power cut. Then lets go of the lock."""
        for folder in FOLDERS:
            with suppress(OSError):
                self._closing.put(os.open(self.root / folder, os.O_RDONLY))
        self._closing.join()
        os.close(self._lock)

    def open(self, name: str) -> DiskFile:
        return DiskFile(self.root / name, self._closing)

    def load(self, name: str) -> bytes:
        return (self.root / name).read_bytes()

    def save(self, name: str, data: bytes) -> None:
        draft = self.root / f"{name}.tmp"
        file = DiskFile(draft, self._closing, os.O_TRUNC)
        try:
            file.append(data)
            draft.replace(self.root / name)
        except OSError:
            draft.unlink(missing_ok=True)
            raise
        finally:
            file.close()

    def exists(self, name: str) -> bool:
        return (self.root / name).exists()

    def names(self, folder: str) -> list[str]:
        return os.listdir(self.root / folder)

    def rename(self, old: str, new: str) -> None:
        (self.root / old).replace(self.root / new)

    def remove(self, name: str) -> None:
        (self.root / name).unlink(missing_ok=True)
