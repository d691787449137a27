"""What every command does alike: its output, its interruption and its exit status."""

import json
import os
import re
import signal
import subprocess
import sys

import click
import jwt
import pytest
from click.testing import CliRunner

from relayd.cli import main
from tests.support import SECRET, run_cli

RELAYD = (sys.executable, "-m", "relayd")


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
