"""Standard streams that a command can use without handling their failures."""

import io
import os
import sys
import time
from collections.abc import Callable
from typing import Any, TextIO

import click

from relayd.cli.common import BadInput

_READER_GONE = 141
"""The exit status that a shell reports for SIGPIPE."""
_FULL_PIPE_WAIT_S = 0.01


def guard_streams() -> None:
    """Replaces the process's standard streams.

    A closed one acts as the null device, and a character that the encoding lacks is written as an escape.
    A failure on stdout ends the program. One on stderr is ignored, so that the exit status still holds.
    """
    sys.stdin = sys.stdin or open(os.devnull)  # noqa: SIM115 - open until the process ends
    sys.stdout = _guarded(sys.stdout, _exit)
    sys.stderr = _guarded(sys.stderr, lambda _: None)


def _guarded(stream: TextIO | None, on_failure: Callable[[OSError], None]) -> TextIO:
    output = io.BufferedWriter(_Output(stream or open(os.devnull, "w"), on_failure))  # noqa: SIM115
    encoding = stream.encoding if stream else "utf-8"
    return io.TextIOWrapper(output, encoding, "backslashreplace", line_buffering=True)


def _exit(error: OSError) -> None:
    if isinstance(error, BrokenPipeError):
        sys.exit(_READER_GONE)
    click.echo(f"Error: cannot write the output: {error.strerror}", err=True)
    sys.exit(BadInput.exit_code)


class _Output(io.RawIOBase):
    """Reports the first write that fails, and discards the rest, so that the flush at exit succeeds."""

    def __init__(self, stream: TextIO, on_failure: Callable[[OSError], None]) -> None:
        self._stream = stream
        self._raw: Any = getattr(stream.buffer, "raw", stream.buffer)  # `python -u` has no buffer between
        self._on_failure = on_failure
        self._failed = False

    def write(self, data: Any) -> int:
        while not self._failed:
            try:
                written: int | None = self._raw.write(data)
            except OSError as error:
                self._failed = True
                self._on_failure(error)
            else:
                if written is not None:
                    return written
                time.sleep(_FULL_PIPE_WAIT_S)  # the pipe is full, and the parent made it non-blocking
        return len(data)

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return self._stream.fileno()

    def isatty(self) -> bool:
        return self._stream.isatty()
