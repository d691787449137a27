"""Windows Python under Wine, as tools/install-windows leaves it."""

import os
import signal
import subprocess
from contextlib import contextmanager
from functools import wraps
from subprocess import DEVNULL, PIPE

import pytest

from relayd import Client, Journal
from relayd.bots.tickets import fresh_ticket
from relayd.system import system
from tests.platforms.player import PATIENT
from tests.platforms.suite import ON_EACH_SYSTEM
from tests.support import ROOT, SECRET, cannot_run, need, play_until

pytestmark = pytest.mark.slow

WINDOWS = ROOT / ".tools" / "windows"
CHECKOUT = WINDOWS / "my chéckout"


@pytest.fixture(autouse=True)
def installed():
    need("wine")
    if not (WINDOWS / "installed").exists():
        cannot_run("tools/install-windows has not been run")


def start_python(arguments, env, stderr):
    """Past the virtual environment's launcher, so that a signal reaches Python itself."""
    command = ROOT / "tools" / "wine", WINDOWS / "python" / "python.exe", *arguments
    env = {**env, "__PYVENV_LAUNCHER__": f"Z:{CHECKOUT}/.venv/Scripts/python.exe".replace("/", "\\")}
    return subprocess.Popen(command, cwd=CHECKOUT, env=env, stdin=DEVNULL, stdout=PIPE, stderr=stderr)


@contextmanager
def python(*arguments):
    with start_python(arguments, os.environ, subprocess.STDOUT) as process:
        try:
            yield process
        finally:
            process.kill()


def play_with(player, clients, ticks):
    """Until that many more frames have held an input of this player's."""
    [frames] = clients.values()
    seen = len(frames)
    play_until(clients, lambda: sum(bool(frame.input(player)) for frame in frames[seen:]) >= ticks, 180)


def again_if_wine_keeps_the_port(test):
    """Wine 8's server can keep a socket for good when its process is killed in a call on it."""

    @wraps(test)
    def run(**fixtures):
        try:
            test(**fixtures)
        except (AssertionError, RuntimeError) as error:
            if "cannot listen on" not in str(error) or fixtures.get("relay_on") == "Linux":
                raise
            test(**fixtures)

    return run


@again_if_wine_keeps_the_port
def test_the_client_the_relay_and_the_tools_work():
    with python("-m", "pytest", "-p", "no:cacheprovider", *ON_EACH_SYSTEM) as tests:
        said = tests.communicate(timeout=900)[0].decode(errors="replace")
    assert tests.returncode == 0 and "platform win32" in said, said


@pytest.mark.parametrize("relay_on", ["Windows", "Linux"])
@again_if_wine_keeps_the_port
def test_a_windows_and_a_linux_client_finish_a_match_whose_relay_is_killed(
    start_relay, secret_file, monkeypatch, relay_on
):
    if relay_on == "Windows":
        monkeypatch.setattr(system, "start_python", start_python)
    relay, frames = start_relay("--secret-file", secret_file, name=os.urandom(4).hex()), []
    own, other = (fresh_ticket(SECRET, player, room="duel", options=PATIENT) for player in (1, 2))
    with (
        python("-m", "tests.platforms.player", relay.address, other) as windows,
        Client(relay.address, ticket=own) as linux,
    ):
        clients = {linux: frames}
        play_with(2, clients, 30)
        relay.kill()
        play_until(clients, lambda: linux.state == "resuming")
        relay.start()
        play_with(2, clients, 30)
        linux.send_command(b"time is up")
        play_until(clients, lambda: any(frame.commands for frame in frames))
        linux.report_result(next(f"{frame.digest:08x}" for frame in frames if frame.commands).encode())
        play_until(clients, lambda: linux.result)
        assert windows.communicate(timeout=60)[0] == b"win32 True True\r\n"
    assert linux.result.agreed
    with Journal.open(relay.journal(linux.match.id)) as journal:
        assert list(journal.frames()) == frames


def test_ctrl_c_saves_the_rooms(start_relay, monkeypatch):
    """To a Linux relay they are from another boot, so it goes on with them only if they were saved."""
    with monkeypatch.context() as patch:
        patch.setattr(system, "start_python", start_python)
        relay = start_relay()
    with Client(relay.address, room="solo", player=1, options=PATIENT | {"min_players": 1}) as client:
        clients = {client: []}
        play_with(1, clients, 5)
        relay.process.send_signal(signal.SIGINT)  # Wine makes a console's Ctrl-C of it
        assert relay.process.wait(60) == 0
        play_until(clients, lambda: client.state == "resuming")
        relay.start()
        play_with(1, clients, 5)
