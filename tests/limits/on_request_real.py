"""The limits that need real sockets or clocks, and take too long for CI. `tools/try-limits` runs them."""

import json
import os
import socket
import time
from collections import Counter
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace

import pytest

from relayd import Journal
from relayd.client.transport import SocketTransport
from relayd.system import system
from relayd_protocol.address import join_address, split_address
from tests.files.support import finish, journal_of, relayd
from tests.limits.support import (
    KIB,
    MIB,
    both_sides,
)
from tests.rooms.raw import RawMember
from tests.rooms.support import start_match
from tests.service.support import launched, logged, metric, request, serve_command, wait_for
from tests.service.test_admin import connect
from tests.service.test_results import leave_in_outbox
from tests.support import cannot_run

pytestmark = pytest.mark.limit

# Clients


@pytest.mark.parametrize(("is_connected", "wait_s"), [(False, 2), (True, 5)])
def test_the_python_clients_wait_for_a_websocket(is_connected, wait_s):
    with ExitStack() as stack:
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0), backlog=0))
        if not is_connected:
            stack.enter_context(socket.create_connection(listener.getsockname()))  # it fills the backlog
        transport, began = stack.enter_context(closing(SocketTransport())), time.monotonic()
        url = f"ws://{join_address(*listener.getsockname())}"
        wait_for(lambda: transport.send(b"", url) or transport.trouble)
        assert transport.trouble == "timed out"
        assert wait_s <= time.monotonic() - began < wait_s + 1


# The service


@contextmanager
def relay_with_descriptors(folder, descriptors, *arguments, python=()):
    command = "prlimit", f"--nofile={descriptors}", *serve_command(folder, *python), "--listen", "127.0.0.1:0"
    with launched(*command, *arguments) as process:
        listening = json.loads(process.stdout.readline())
        yield SimpleNamespace(**listening, admin_token=(folder / "state/admin-token").read_text().strip())


@pytest.mark.parametrize(("descriptors", "rooms"), [(600, 600 - 256), (200, 200 // 2)])
def test_a_descriptor_for_each_room(tmp_path, descriptors, rooms):
    with relay_with_descriptors(tmp_path, descriptors, "--max-player-ticks", 10**6) as relay:
        answers = [request(relay, "PUT", f"/v1/rooms/{room}").json() for room in range(rooms + 1)]
    assert [each.get("code") for each in answers] == [None] * rooms + ["SERVER_FULL"]


@pytest.mark.parametrize(("max_rooms", "sockets"), [(100, 1000 - 256 - 100), (2000, (1000 - 256) // 2)])
def test_the_descriptors_for_websockets(tmp_path, max_rooms, sockets):
    arguments = "--listen-ws", "127.0.0.1:0", "--max-rooms", max_rooms
    with relay_with_descriptors(tmp_path, 1000, *arguments) as relay, ExitStack() as stack:
        for _ in range(sockets + 1):
            stack.enter_context(socket.create_connection(split_address(relay.listen_ws[0])))
        assert wait_for(lambda: metric(relay, "websocket_closes_total", reason="crowded_out")) == 1
        assert metric(relay, "websockets", kind="stranger") == sockets


WITH_PATIENCE_FOR_STRANGERS = """
from relayd.cli import main
from relayd.daemon.websocket import server
server.STRANGERS = server.OPENING_S = 10**6
main()
"""


def test_16_384_sockets(tmp_path):
    """Strangers stand in for players, with their own limits lifted."""
    if system.raise_descriptor_limit() < 20_000:
        cannot_run("a process may not have 20,000 descriptors here")
    python = "-c", WITH_PATIENCE_FOR_STRANGERS
    with (
        relay_with_descriptors(tmp_path, 20_000, "--listen-ws", "127.0.0.1:0", python=python) as relay,
        ExitStack() as stack,
    ):
        for number in range(16_385):
            source = f"127.0.0.{2 + number % 4}", 0
            stack.enter_context(socket.create_connection(split_address(relay.listen_ws[0]), 60, source))
        assert wait_for(lambda: metric(relay, "websocket_closes_total", reason="crowded_out")) == 1
        assert metric(relay, "websockets", kind="stranger") == 16_384


def test_4096_sockets_wait_to_be_accepted(server):
    """Linux takes one more than it is asked to, and never more than `somaxconn`."""
    most = min(4096, int(Path("/proc/sys/net/core/somaxconn").read_text())) + 1
    address = split_address(server.websockets.addresses[0])
    with ExitStack() as stack:
        for _ in range(most):
            stack.enter_context(socket.create_connection(address, 10))
        with pytest.raises(TimeoutError):
            socket.create_connection(address, 0.5)


@pytest.mark.parametrize(
    ("setting", "ages_s", "size"),
    [
        (("--journal-max-age-days", 2), (2 * 86_400 + 1, 2 * 86_400 - 300), 0),
        (("--journal-max-total-mb", 1), (2000, 1000), 10**6),
    ],
    ids=["age", "size"],
)
def test_finished_journals(start_relay, tmp_path, setting, ages_s, size):
    """The newer one is just within the limit, and the older one has a single byte."""
    (folder := tmp_path / "relay/state/journals").mkdir(parents=True)
    for digit, age_s, data in zip("01", ages_s, (b"x", bytes(size)), strict=True):
        (path := folder / f"{digit * 32}.rlog").write_bytes(data)
        os.utime(path, (0, time.time() - age_s))
    relay = start_relay(*setting)
    wait_for(lambda: metric(relay, "pruned_files_total"))
    assert os.listdir(folder) == [f"{'1' * 32}.rlog"]


def test_a_drain_lasts_until_its_deadline(start_relay):
    relay = start_relay("--drain-deadline-s", 4)
    request(relay, "PUT", "/v1/rooms/open")
    began = time.monotonic()
    request(relay, "POST", "/v1/drain")
    assert relay.process.wait(60) == 0
    assert time.monotonic() - began >= 4
    relay.start()
    assert request(relay, "GET", "/v1/rooms/open").status_code == 200


def is_closed(sock):
    sock.setblocking(False)
    with suppress(BlockingIOError):
        return not sock.recv(1, socket.MSG_PEEK)
    return False


@both_sides("connections", 64, 65)
def test_admin_connections(start_relay, connections, is_over):
    relay = start_relay()
    with ExitStack() as stack:
        idle = [stack.enter_context(connect(relay)) for _ in range(connections - 1)]
        assert request(relay, "GET", "/health/live").status_code == 200
        assert [is_closed(each) for each in idle[:2]] == [is_over, False]


def test_250_admin_requests_a_second(relay):
    began = time.monotonic()
    with ExitStack() as stack:
        many = b"GET /health/live HTTP/1.1\r\nHost: a\r\n\r\n" * 50
        for sock in [stack.enter_context(connect(relay, many)) for _ in range(10)]:
            answers = b""
            while answers.count(b'"live"') < 50:
                answers += sock.recv(1 << 16)
    assert 499 / 250 <= time.monotonic() - began < 3


@both_sides("wait_s", 4.5, 5.5)
def test_an_admin_requests_headers_and_body_have_5_s_each(relay, wait_s, is_over):
    head = f"PUT /v1/rooms/slow HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {relay.admin_token}\r\n".encode()
    with connect(relay, head) as no_end, connect(relay, head + b"Content-Length: 2\r\n\r\n{") as no_body:
        time.sleep(wait_s)
        assert is_closed(no_end) == is_over
        no_body.sendall(b"" if is_over else b"}")
        assert no_body.recv(12) == (b"HTTP/1.1 408" if is_over else b"HTTP/1.1 200")


def names(first, count):
    return [f"{number:032x}.json" for number in range(first, first + count)]


def test_32_new_matches_and_4_retries_are_delivered_at_once(start_relay, backend, tmp_path):
    backend.status, outbox = None, leave_in_outbox(tmp_path, names(0, 4 + 1))
    backend.come_up()
    start_relay("--results-url", backend.url)
    wait_for(lambda: len(backend.posts) == 4)
    for name in names(100, 32 + 1):
        (outbox / name).write_text("{}")
    time.sleep(4)
    assert Counter(int(each, 16) >= 100 for each in backend.heard(None)) == {False: 4, True: 32}


def leave_journals(tmp_path, count, size):
    (folder := leave_in_outbox(tmp_path, names(0, count)).with_name("journals")).mkdir()
    for name in names(0, count):
        (path := folder / name.replace(".json", ".rlog")).touch()
        os.truncate(path, size)


@pytest.mark.parametrize(
    ("flag", "event", "wait_s"),
    [("--results-url", "result_failed", 10), ("--journals-url", "journal_upload_failed", 60)],
)
def test_the_wait_for_the_backend(start_relay, backend, tmp_path, flag, event, wait_s):
    leave_journals(tmp_path, 1, 100)
    backend.status = None
    backend.come_up()
    relay = start_relay(flag, backend.url, "--log-format", "json")
    wait_for(lambda: backend.posts)
    time.sleep(wait_s - 1)
    assert not logged(relay, event)
    backend.status = 204
    time.sleep(2)
    assert logged(relay, event)
    wait_for(lambda: backend.heard(204))


def test_all_journals_together_go_at_64_kib_every_2_ms(start_relay, backend, tmp_path):
    leave_journals(tmp_path, 4, 32 * MIB)
    relay = start_relay("--journals-url", backend.journals_url)
    backend.come_up()
    began = time.monotonic()
    wait_for(lambda: metric(relay, "journal_uploads_total", outcome="accepted") == 4)
    assert time.monotonic() - began >= 4 * 32 * MIB / (64 * KIB) * 0.002


# Files


@both_sides("speed", 120 / 30, 121 / 30)
def test_a_live_replay_of_120_ticks_a_second(net, start_relay, tmp_path, speed, is_over):
    finish(net, players := start_match(net))
    (path := tmp_path / "match.rlog").write_bytes(journal_of(net, players[0]))
    relay = start_relay()
    done = relayd("replay", path, "--send-to", relay.address, "--speed", speed, "--json")
    with Journal.open(relay.journal(json.loads(done.stdout)["live_match_id"])) as live:
        assert (live.match.options.tick_rate, "120 Hz at most" in done.stderr) == (120, is_over)


@pytest.mark.parametrize(("extra_bytes", "most"), [(0, 64), (77, 10)])
@both_sides("more", 0, 1)
def test_the_players_of_a_live_replay(net, start_relay, tmp_path, extra_bytes, most, more, is_over):
    (first,) = start_match(net, 1, max_players=2, late_join=True, extra_bytes=extra_bytes)
    for player in range(2, most + more + 1):
        RawMember(net, player=player).leave()
    finish(net, [first])
    (path := tmp_path / "match.rlog").write_bytes(journal_of(net, first))
    done = relayd("replay", path, "--send-to", start_relay().address)
    says_why = f"{most + 1} players had a seat" in done.stderr
    assert (done.exit_code, says_why) == ((2, True) if is_over else (0, False))
