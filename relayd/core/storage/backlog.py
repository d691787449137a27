"""A file that takes every write: what the disk refuses waits in memory, and reads as if it were written."""

from relayd.core.storage.disk import File


class BackloggedFile:
    def __init__(self, file: File) -> None:
        self.backlog = bytearray()
        self.error: OSError | None = None
        """Why the disk is behind, while it is."""
        self.abandoned = False
        self._file = file
        self._written = file.size

    @property
    def size(self) -> int:
        return self._written + len(self.backlog)

    def read(self, offset: int, size: int) -> bytes:
        start, end = (max(at - self._written, 0) for at in (offset, offset + size))
        return self._file.read(offset, size) + self.backlog[start:end]

    def append(self, data: bytes) -> None:
        if not self.error:
            self._write(data)
        elif not self.abandoned:
            self.backlog += data

    def retry(self) -> None:
        if self.backlog:
            self._write(self.backlog)

    def _write(self, data: bytes | bytearray) -> None:
        try:
            self._file.append(data)
        except OSError as error:
            taken = self._file.size - self._written
            self._written += taken
            self.backlog, self.error = bytearray(data[taken:]), error.with_traceback(None)
        else:
            self._written += len(data)
            if self.error:
                self.backlog, self.error = bytearray(), None

    def abandon(self) -> None:
        """The file ends where the disk left it, and stays behind for good."""
        self.backlog, self.abandoned = bytearray(), True

    def close(self) -> None:
        self._file.close()
