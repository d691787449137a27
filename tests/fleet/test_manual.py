"""The commands on the scaling page, with free ports in place of its own."""

import re
import shlex
import subprocess
import sys
from contextlib import ExitStack

import pytest

from tests.fleet.fixtures import free_port
from tests.support import ROOT, need


@pytest.mark.slow
def test_two_nodes_on_one_machine(tmp_path):
    page = (ROOT / "docs/scaling.md").read_text()
    ports = {port: str(free_port()) for port in ("6379", "7801", "7802")}
    page = re.sub("|".join(ports), lambda port: ports[port[0]], page)
    programs = {"relayd": [sys.executable, "-m", "relayd"], "redis-server": [need("redis-server")]}
    servers, (bot, ctl) = (
        [programs[words[0]] + words[1:] for words in map(shlex.split, block.splitlines())]
        for block in re.findall(r"```sh\n(.*?)```", page, re.DOTALL)
    )
    with ExitStack() as stack:
        for command in servers:
            server = stack.enter_context(
                subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True)
            )
            stack.callback(server.kill)
            assert any("Ready to accept" in line or "listen" in line for line in server.stdout)
        subprocess.run(bot, cwd=tmp_path, check=True, timeout=120)
        table = subprocess.check_output(ctl, cwd=tmp_path, text=True, timeout=120)
    assert all(f"127.0.0.1:{ports[port]}" in table for port in ("7801", "7802"))
