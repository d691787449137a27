"""`RelayProcess` and `LossyProxy` in a process that is short of something, or that fails to start a relay."""

import os
import resource
import signal
import socket
import subprocess
import threading
from contextlib import ExitStack

import pytest

from relayd import Client
from relayd.testing import Link, LossyProxy, RelayProcess
from tests.support import play_until


@pytest.fixture
def children(monkeypatch):
    """The processes that the test starts."""
    started = []

    class Noted(subprocess.Popen):
        def __init__(self, *arguments, **keywords):
            super().__init__(*arguments, **keywords)
            started.append(self)

    monkeypatch.setattr(subprocess, "Popen", Noted)
    yield started
    for child in started:
        child.kill()
        child.wait()


@pytest.fixture
def limit_descriptors():
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    yield lambda count: resource.setrlimit(resource.RLIMIT_NOFILE, (count, hard))
    resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))


def test_a_process_with_thousands_of_descriptors_plays_through_a_proxy(start_relay, limit_descriptors):
    limit_descriptors(4096)
    with ExitStack() as stack:
        for _ in range(2000):
            stack.callback(os.close, os.open(os.devnull, os.O_RDONLY))
        proxy = stack.enter_context(LossyProxy(start_relay().address, Link()))
        client = stack.enter_context(Client(proxy.address, room="r", player=1, options={"min_players": 1}))
        frames = []
        play_until({client: frames}, lambda: frames)
    assert frames[0].tick == 0


def test_a_proxy_outlives_a_shortage_of_descriptors(limit_descriptors):
    with socket.socket(type=socket.SOCK_DGRAM) as relay, socket.socket(type=socket.SOCK_DGRAM) as client:
        relay.bind(("127.0.0.1", 0))
        with LossyProxy("{}:{}".format(*relay.getsockname()), Link()) as proxy:
            client.connect(("127.0.0.1", int(proxy.address.rpartition(":")[2])))
            limit_descriptors(3)
            client.send(b"lost")
            relay.settimeout(0.3)
            with pytest.raises(TimeoutError):
                relay.recv(16)
            limit_descriptors(1024)
            client.send(b"hello")
            relay.settimeout(30)
            assert b"hello" in iter(lambda: relay.recv(16), b"")


@pytest.mark.parametrize(("argument", "said"), [("--no-such-flag", "--no-such-flag"), ("--help", "Usage")])
def test_a_relay_that_does_not_start_is_explained_and_reaped(tmp_path, children, argument, said):
    with pytest.raises(RuntimeError, match=f"(?s)did not start.*{said}"):
        RelayProcess(tmp_path, argument)
    assert [child.returncode is None for child in children] == [False]


@pytest.fixture
def hanging(tmp_path):
    """Arguments with which a relay never gets as far as listening."""
    os.mkfifo(tmp_path / "relayd.toml")
    return "--config", str(tmp_path / "relayd.toml")


def test_a_relay_that_hangs_while_starting_is_killed(tmp_path, children, hanging, monkeypatch):
    monkeypatch.setattr("relayd.testing.process._TIMEOUT_S", 0.1)
    with pytest.raises(RuntimeError, match="did not start"):
        RelayProcess(tmp_path, *hanging)
    assert [child.returncode for child in children] == [-signal.SIGKILL]


def test_ctrl_c_while_starting_leaves_no_process(tmp_path, children, hanging):
    def interrupt():
        with open(hanging[1], "w"):  # it opens once the relay reads it
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            children[0].wait(30)

    threading.Thread(target=interrupt, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        RelayProcess(tmp_path, *hanging)
    assert [child.returncode for child in children] == [-signal.SIGKILL]


def test_a_second_start_fails_and_loses_no_process(tmp_path, children):
    with RelayProcess(tmp_path) as relay, pytest.raises(RuntimeError, match="did not start"):
        relay.start()
    assert [child.returncode is None for child in children] == [False, False]
