"""What the commands that read journals and captures share."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import click

from relayd.cli.common import BadInput, printable, secret
from relayd.inspection.recording import Recording, open_recording
from relayd.journal import JournalError
from relayd_protocol.errors import DecodeError

FILE = click.Path(path_type=Path, readable=False)

secrets_option = click.option(
    "--secret-file",
    "secrets",
    type=secret,
    metavar="FILE",
    multiple=True,
    help="A secret of the relay's, to open an encrypted capture. It repeats, for a rotation.",
)


def read_match(
    stream: BinaryIO, room: str | None, secrets: Sequence[str], *, or_the_only: bool = False
) -> Recording:
    """`open_recording`, with a warning if a part of the capture stays encrypted."""
    recording = open_recording(stream, room, secrets, or_the_only=or_the_only)
    warn(stream, recording.why_unreadable)
    return recording


def warn(stream: BinaryIO, warning: str | None) -> None:
    if warning:
        click.echo(f"{printable(stream.name)}: {warning}", err=True)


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
