"""Runs the commands of docs/inspecting.md. In their output, a line of `...` stands for any lines."""

import re
import shlex

import pytest

from tests.files.support import relayd
from tests.support import ROOT

BLOCKS = re.findall(r"^```console\n(.*?)^```", (ROOT / "docs/inspecting.md").read_text(), re.M | re.S)
EXAMPLES = [each.split("\n", 1) for block in BLOCKS for each in block.split("$ relayd ")[1:]]


@pytest.mark.parametrize(("command", "shown"), EXAMPLES, ids=[command[:40] for command, _ in EXAMPLES])
def test_an_example_prints_what_the_guide_shows(command, shown, monkeypatch, start_relay):
    monkeypatch.chdir(ROOT / "tests/files/release-1")
    if "--send-to" in command:
        command = command.replace("127.0.0.1:7777", start_relay().address)
    done = relayd(*shlex.split(command))
    pattern = "".join("(?s:.*)" if line == "...\n" else re.escape(line) for line in shown.splitlines(True))
    assert done.exit_code == 0, done.output
    assert re.fullmatch(pattern, done.stdout), done.stdout
