"""Helpers that tests of every part share."""

import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
SECRET = "a secret for tests, long enough to be accepted"


def seat_players(net, count, room="room", **options):
    """Players 1 to `count`, joined in that order in the simulator. By default they fill the room."""
    players = []
    for player in range(1, count + 1):
        players.append(net.connect(room=room, player=player, options={"min_players": count} | options))
        net.run_until(lambda: players[-1].state != "connecting")
    return players


def play_until(clients, condition, timeout_s=60):
    """Polls real clients until the condition holds. `clients` maps each to a list for its frames."""
    give_up_at = time.monotonic() + timeout_s
    while not condition():
        assert time.monotonic() < give_up_at, [(client.state, client.error) for client in clients]
        for client, frames in clients.items():
            frames += client.poll(max_frames=1000)
        time.sleep(0.003)


def run_cli(*arguments, timeout=120, **keywords):
    command = [sys.executable, "-m", "relayd", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=timeout, check=False, **keywords)


def cannot_run(reason):
    """Skips the test, except under CI, where it fails."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def need(program):
    """The program's path."""
    return shutil.which(program) or cannot_run(f"{program} is not installed")


@contextmanager
def capturing(address, path):
    """Has tcpdump write a relay's datagrams on loopback to the file, each as it comes."""
    flags = ("-i", "lo", "-U", "--immediate-mode", "-s", "1500", "-B", "32768", "-w", "-")
    command = [need("tcpdump"), *flags, f"udp port {address.rpartition(':')[2]}"]
    with path.open("wb") as file, subprocess.Popen(command, stdout=file, stderr=subprocess.PIPE) as tcpdump:
        try:
            said = tcpdump.stderr.readline().decode()
            if "permission" in said.lower():
                cannot_run(f"tcpdump may not capture here: {said}")
            assert "listening on" in said
            yield
        finally:
            tcpdump.send_signal(signal.SIGINT)
