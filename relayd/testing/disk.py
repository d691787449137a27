"""A state directory in memory, which can fill up, crash the relay in mid-write, and lose power."""

import errno
import math
import os
from random import Random


class Crash(BaseException):
    """The relay's process dies here. Nothing in the core can catch it."""


class MemoryFile:
    def __init__(self, disk: "MemoryDisk", data: bytes = b"") -> None:
        self.data = bytearray(data)
        self.synced = 0
        self._disk = disk

    @property
    def size(self) -> int:
        return len(self.data)

    def read(self, offset: int, size: int) -> bytes:
        return bytes(self.data[offset : offset + size])

    def append(self, data: bytes) -> None:
        disk = self._disk
        written = data[: int(min(len(data), disk.free_bytes, disk.bytes_until_crash))]
        self.data += written
        disk.free_bytes -= len(written)
        disk.bytes_until_crash -= len(written)
        if not disk.bytes_until_crash:
            disk.bytes_until_crash = math.inf
            raise Crash
        if len(written) < len(data):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    def truncate(self, size: int) -> None:
        del self.data[size:]
        self.synced = min(self.synced, size)

    def sync(self) -> None:
        self.synced = len(self.data)

    def close(self) -> None:
        self.sync()


class MemoryDisk:
    def __init__(self) -> None:
        self.files: dict[str, MemoryFile] = {}
        self.boot_id = "boot"
        self.free_bytes = math.inf
        self.bytes_until_crash = math.inf

    def lose_power(self, random: Random) -> None:
        """Each file keeps what was synced, and any part of the rest, which may be followed by zeros."""
        self.boot_id += "+"
        for file in self.files.values():
            size = file.size
            file.truncate(random.randint(file.synced, size))
            file.data += bytes(random.choice((0, size - file.size)))
            file.sync()

    def open(self, name: str) -> MemoryFile:
        return self.files.setdefault(name, MemoryFile(self))

    def load(self, name: str) -> bytes:
        return bytes(self._existing(name).data)

    def save(self, name: str, data: bytes) -> None:
        file = MemoryFile(self)
        file.append(data)
        file.close()
        self.files[name] = file

    def exists(self, name: str) -> bool:
        return name in self.files

    def names(self, folder: str) -> list[str]:
        return [name.partition("/")[2] for name in self.files if name.startswith(f"{folder}/")]

    def rename(self, old: str, new: str) -> None:
        self.files[new] = self._existing(old)
        del self.files[old]

    def remove(self, name: str) -> None:
        self.files.pop(name, None)

    def _existing(self, name: str) -> MemoryFile:
        if name not in self.files:
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), name)
        return self.files[name]
