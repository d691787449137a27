"""`relayd verify`."""

import sys
from pathlib import Path

import click

from relayd.cli.common import echo, echo_json, json_option, printable
from relayd.cli.reading import FILE, explain, progress
from relayd.inspection.survey import Survey, survey_journal
from relayd.journal import Journal, JournalError
from relayd_protocol.errors import DecodeError


@click.command("verify")
@click.argument("files", metavar="FILE...", type=FILE, nargs=-1, required=True)
@json_option
def command(files: tuple[Path, ...], as_json: bool) -> None:
    """Check every checksum, digest and checkpoint of each journal.

    A desync is named, and is no damage: the frames are sound, and the games disagreed.

    Exit status: 0, all are sound, finished or not; 1, one is damaged; 2, one cannot be read at all.
    """
    sys.exit(max([_verify(path, as_json) for path in files]))


def _verify(path: Path, as_json: bool) -> int:
    try:
        with path.open("rb") as stream, progress(stream):
            survey = survey_journal(Journal(stream))
    except (OSError, JournalError) as error:
        failure = explain(path, error)
        if failure.exit_code == 2:
            failure.show()
            nothing = Survey().verdict() | {"ok": False, "error": failure.message}
            if as_json:
                echo_json({"file": str(path)} | nothing)
            return 2
        survey = Survey().finish(DecodeError(error))
    if as_json:
        echo_json({"file": str(path)} | survey.verdict())
    else:
        found = f"{survey.frames} frames, digest {survey.digest:08x}, {survey.condition()}"
        desyncs = "".join(f"; desync at tick {desync.tick}" for desync in survey.state.desyncs)
        echo(f"{printable(str(path))}: {'FAILED after' if survey.damage else 'ok,'} {found}{desyncs}")
    return 1 if survey.damage else 0
