"""The relay serves whatever its standard streams are, and whatever the kernel leaves out."""

import json
import os
import subprocess
from contextlib import suppress
from types import SimpleNamespace

import pytest

from tests.service.support import Players, launched, request, serve_command, wait_for

PATCH_MEMINFO = """
import socket
from relayd.cli import main

def getsockopt(sock, level, option, *size, real=socket.socket.getsockopt):
    return real(sock, level, *({} if (level, option) == (socket.SOL_SOCKET, 55) else (option, *size)))

socket.socket.getsockopt = getsockopt
main()
"""


@pytest.fixture
def full_pipe():
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    with suppress(BlockingIOError):
        while True:
            os.write(writer, b"\n" * 4096)
    os.set_blocking(writer, True)
    with open(reader, "rb") as reading, open(writer, "wb") as writing:
        yield reading, writing


def play_on(folder):
    """Finds the relay by its state directory, since its output cannot be read."""
    wait_for((folder / "state/admin-address").exists)
    admin, token = ((folder / f"state/admin-{name}").read_text().strip() for name in ("address", "token"))
    relay = SimpleNamespace(admin=admin, admin_token=token)
    Players(request(relay, "GET", "/v1/nodes").json()["nodes"][0]["address"], room="戦").play().end()


@pytest.mark.slow
@pytest.mark.parametrize("redirection", ["", "<&- >&- 2>&-", ">/dev/full 2>&1"])
def test_the_relay_serves_and_stops_with_no_stream_to_write_to(redirection, tmp_path):
    """With no redirection, both streams are a pipe whose reader has gone."""
    shell = "sh", "-c", f'exec "$@" {redirection}', "sh"
    command = *shell, *serve_command(tmp_path), "--listen", "127.0.0.1:0"
    with launched(*command, stderr=subprocess.STDOUT, env={"PYTHONIOENCODING": "ascii"}) as relay:
        relay.stdout.close()
        play_on(tmp_path)
        streams = [os.readlink(f"/proc/{relay.pid}/fd/{fd}") for fd in (1, 2)]
        relay.terminate()
        assert relay.wait(60) == 0
    assert all(stream.startswith(("/dev/", "pipe:")) for stream in streams)


@pytest.mark.slow
@pytest.mark.parametrize("reader_returns", [False, True])
def test_a_full_pipe_holds_up_neither_the_start_nor_the_stop(full_pipe, reader_returns, tmp_path):
    reader, writer = full_pipe
    with launched(*serve_command(tmp_path), "--listen", "127.0.0.1:0", stdout=writer, stderr=writer) as relay:
        play_on(tmp_path)
        if reader_returns:
            assert "admin" in json.loads(next(line for line in reader if line.startswith(b"{")))
        relay.terminate()
        assert relay.wait(60) == 0


def test_a_full_pipe_does_not_keep_a_failed_start_from_exiting(full_pipe, tmp_path):
    with launched(*serve_command(tmp_path), "--listen", "0.0.0.0:0", stderr=full_pipe[1]) as relay:
        assert relay.wait(60) == 2


@pytest.mark.parametrize("asked", ["option, 4", "9999, 36"], ids=["short", "refused"])
def test_kernel_drops_are_left_out_where_the_kernel_does_not_count_them(asked, relay, tmp_path):
    command = serve_command(tmp_path, "-c", PATCH_MEMINFO.format(f"({asked})"))
    with launched(*command, "--listen", "127.0.0.1:0") as process:
        admin = json.loads(process.stdout.readline())["admin"]
        text = request(SimpleNamespace(admin=admin), "GET", "/metrics", token="").text
    assert "relayd_datagrams_total" in text and "kernel_drops" not in text
    assert "relayd_kernel_drops_total 0" in request(relay, "GET", "/metrics").text
