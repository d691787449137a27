"""The storage that the core is given. Names are relative to the state directory; failures are OSError."""

from typing import Protocol


class File(Protocol):
    @property
    def size(self) -> int: ...

    def read(self, offset: int, size: int) -> bytes: ...

    def append(self, data: bytes) -> None: ...

    def truncate(self, size: int) -> None: ...

    def sync(self) -> None:
        """Blocks until the file is safe from a power cut, so it is never called while ticks run."""

    def close(self) -> None:
        """Syncs in the background."""


class Disk(Protocol):
    @property
    def boot_id(self) -> str:
        """Changes whenever unsynced writes may have been lost."""

    def open(self, name: str) -> File:
        """Creates the file if need be."""

    def load(self, name: str) -> bytes: ...

    def save(self, name: str, data: bytes) -> None:
        """Replaces the file in one step, and syncs in the background."""

    def exists(self, name: str) -> bool: ...

    def names(self, folder: str) -> list[str]: ...

    def rename(self, old: str, new: str) -> None: ...

    def remove(self, name: str) -> None:
        """Does nothing if the file is not there."""


FOLDERS = ("journals", "live", "damaged", "spent", "results", "outbox")
