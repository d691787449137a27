"""What every command does alike: its output, its interruption and its exit status."""

import json
import os
import re
import signal
import subprocess
import sys
import time
from contextlib import suppress

import click
import jwt
import pytest
from click.testing import CliRunner

from relayd.cli import main
from tests.support import ROOT, SECRET, run_cli

RELAYD = (sys.executable, "-m", "relayd")
JOURNAL = ROOT / "tests/files/release-1/match.rlog"


def groups(group=main, path=()):
    """Each command that has subcommands: the words that lead to it, and the subcommands."""
    context = click.Context(group)
    commands = {name: group.get_command(context, name) for name in group.list_commands(context)}
    yield path, commands
    for name, command in commands.items():
        if isinstance(command, click.Group):
            yield from groups(command, (*path, name))


@pytest.mark.parametrize("width", [50, 78])
def test_help_lists_every_command_with_a_whole_sentence(width):
    for path, commands in groups():
        shown = "".join(CliRunner().invoke(main, [*path, "--help"], terminal_width=width).stdout.split())
        for name, command in commands.items():
            sentence = re.match(r"(?s).*?\.(?=\s|$)", command.help)[0]
            assert name + "".join(sentence.split()) in shown


@pytest.fixture
def printing_commands(start_relay, secret_file):
    relay = start_relay()
    return [
        ("--help",),
        ("verify", "--help"),
        ("check-config",),
        ("ticket", "--secret-file", secret_file, "--player", "1"),
        ("ctl", "--state-dir", relay.state_dir, "rooms"),
        ("bot", relay.address, "--ticks", "2"),
    ]


def outcome(arguments, stdout):
    done = subprocess.run(
        [*RELAYD, *arguments], stdout=stdout, stderr=subprocess.PIPE, text=True, timeout=120
    )
    return done.returncode, done.stderr


@pytest.mark.slow
def test_output_that_cannot_be_written_shows_no_traceback(printing_commands):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as unread, open("/dev/full", "wb") as full:
        for arguments in printing_commands:
            assert outcome(arguments, unread) == (141, "")
            assert outcome(arguments, full) == (
                2,
                "Error: cannot write the output: No space left on device\n",
            )


@pytest.mark.parametrize(
    ("arguments", "redirection", "status", "said"),
    [
        (("verify", JOURNAL), "<&- >&- 2>&-", 0, ""),
        (("verify", JOURNAL), "2>&-", 0, "569 frames"),
        (("verify", "missing", JOURNAL), "2>/dev/full", 2, "569 frames"),
        (("verify", "--no-such-flag"), "2>/dev/full", 2, ""),
        (("verify", JOURNAL), ">/dev/full 2>&1", 2, ""),
        (("inspect", "--hex", "-"), "<&- 2>&1", 2, "no hex digits"),
        (("inspect", "--hex", "-"), "0>/dev/null 2>&1", 2, "stdin: Bad file descriptor"),
    ],
)
def test_a_closed_or_full_stream_leaves_the_exit_status_true(arguments, redirection, status, said):
    command = ["sh", "-c", f'"$@" {redirection}', "sh", *RELAYD, *arguments]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (status, "")
    assert said in done.stdout


def test_a_full_pipe_that_does_not_block_still_gets_all_of_the_output():
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    with subprocess.Popen([*RELAYD, "inspect", JOURNAL, "--jsonl"], stdout=writer) as process:
        with suppress(BlockingIOError):
            while process.poll() is None:  # blank lines are taken until the command has filled the pipe
                os.write(writer, b"\n" * 256)
                time.sleep(0.05)
        os.close(writer)
        with open(reader, "rb") as output:
            ticks = [json.loads(line)["tick"] for line in output if line.strip()]
    assert (process.returncode, ticks) == (0, list(range(569)))


@pytest.mark.parametrize("encoding", ["latin-1", "cp1252"])
def test_a_character_that_the_encoding_lacks_is_escaped(encoding, tmp_path):
    path = tmp_path / "é戦.rlog"
    path.write_bytes(JOURNAL.read_bytes())
    env = os.environ | {"PYTHONIOENCODING": encoding}
    for command, shown in (("verify", r"é\u6226.rlog: ok"), ("inspect", r"·\u2581")):
        done = run_cli(command, path, env=env, encoding=encoding)
        assert (done.returncode, done.stderr, shown in done.stdout) == (0, "", True)


@pytest.mark.parametrize(
    ("stop", "status"),
    [(lambda demo: demo.stdout.close(), 141), (lambda demo: demo.send_signal(signal.SIGINT), 130)],
    ids=["head", "Ctrl-C"],
)
def test_a_match_that_is_cut_short_ends_quietly(stop, status):
    with subprocess.Popen(
        [*RELAYD, "demo", "--ticks", "3000"],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job ignores it
    ) as demo:
        next(line for line in demo.stdout if line.startswith(b"tick"))
        stop(demo)
        assert (demo.stderr.read(), demo.wait(60)) == (b"", status)


def test_ticket_takes_json(secret_file):
    done = run_cli("ticket", "--secret-file", secret_file, "--player", 7, "--json")
    assert jwt.decode(json.loads(done.stdout)["ticket"], SECRET, ["HS256"])["sub"] == "7"


def test_ctl_takes_json_before_its_subcommand_too(start_relay):
    done = run_cli("ctl", "--state-dir", start_relay().state_dir, "--json", "rooms")
    assert json.loads(done.stdout) == {"rooms": []}


def test_a_value_that_is_refused_further_in_is_still_bad_usage(start_relay):
    contradiction = ("bot", start_relay().address, "--players", 3, "--options", '{"max_players": 2}')
    for arguments, cause in ((contradiction, "above max_players"), (("demo", "--loss", "nan"), "loss must")):
        done = run_cli(*arguments)
        assert (done.returncode, cause in done.stderr, "Traceback" in done.stderr) == (2, True, False)
