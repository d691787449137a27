"""What the commands that read journals and captures share."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import click

from relayd.cli.common import BadInput, printable
from relayd.journal import JournalError
from relayd_protocol.errors import DecodeError

FILE = click.Path(path_type=Path, readable=False)


def explain(path: Path | str, error: Exception) -> click.ClickException:
    """Exit status 1 for damage, and 2 for a file that cannot be read at all."""
    cause = (error.strerror or "it is not a regular file") if isinstance(error, OSError) else error
    damaged = error.damaged if isinstance(error, JournalError) else isinstance(error, DecodeError)
    return (click.ClickException if damaged else BadInput)(f"{printable(str(path))}: {cause}")


@contextmanager
def naming_errors(path: Path | str) -> Iterator[None]:
    """Turns a failure to read into an error that names the file."""
    try:
        yield
    except (OSError, JournalError, DecodeError) as error:
        raise explain(path, error) from None


@contextmanager
def opened(path: Path) -> Iterator[BinaryIO]:
    with naming_errors(path), path.open("rb") as stream:
        yield stream


@contextmanager
def progress(stream: BinaryIO) -> Iterator[None]:
    """On a terminal, shows how far the file has been read."""
    if not sys.stderr.isatty():
        yield
        return
    from rich.console import Console
    from rich.live import Live
    from rich.progress_bar import ProgressBar

    def bar() -> ProgressBar:
        return ProgressBar(os.fstat(stream.fileno()).st_size, os.lseek(stream.fileno(), 0, os.SEEK_CUR), 60)

    with Live(console=Console(stderr=True), transient=True, redirect_stdout=False, get_renderable=bar):
        yield
