"""`relayd diff`."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path

import click

from relayd.cli.common import echo_lines, json_option
from relayd.cli.reading import FILE, naming_errors, opened, progress, read_match, secrets_option
from relayd.inspection.compare import compare_frames, compare_starts, setup_differences
from relayd.inspection.recording import Recording
from relayd_protocol.model import Frame, Match


class _Side:
    """One of the two files. They are read in turns, so each must name itself in its errors."""

    def __init__(self, path: Path, recording: Recording) -> None:
        self._path, self._recording = path, recording
        self.match: Match | None = recording.match
        self.frames_read = 0

    def frames(self) -> Iterator[Frame]:
        with naming_errors(self._path):
            for frame in self._recording.frames():
                self.frames_read += 1
                yield frame


@click.command("diff")
@click.argument("a", type=FILE)
@click.argument("b", type=FILE)
@click.option("--room", metavar="ID", help="The room or match to take from a capture that holds several.")
@secrets_option
@json_option
def command(a: Path, b: Path, room: str | None, secrets: tuple[str, ...], as_json: bool) -> None:
    """Find the first tick where two journals or captures differ.

    It compares inputs, events and commands.

    Exit status: 0, they are the same; 1, they differ or one is damaged; 2, one cannot be read at all.
    """
    with opened(a) as stream_a, progress(stream_a):
        first = _Side(a, read_match(stream_a, room, secrets, or_the_only=True))
        with opened(b) as stream_b:
            second = _Side(b, read_match(stream_b, room, secrets, or_the_only=True))
            found = compare_starts(first.match, second.match) or compare_frames(
                first.frames(), second.frames()
            )
    setup = setup_differences(first.match, second.match)
    if as_json:
        tick, how = found or (None, [])
        lines = [json.dumps({"same": not found, "tick": tick, "how": how, "setup": setup})]
    else:
        lines = [
            f"The logs differ at tick {found.tick}:"
            if found
            else f"All {first.frames_read} frames are the same."
        ]
        lines += [f"  {how}" for how in found.how] if found else []
        lines += [f"The matches were set up differently: {', '.join(setup)}."] if setup else []
    echo_lines(lines)
    sys.exit(1 if found else 0)
