"""The limits of a relay as a whole, and of a fleet."""

import base64
import logging
import socket
import threading
from contextlib import ExitStack, nullcontext
from itertools import pairwise
from types import SimpleNamespace

import httpx
import pytest
import trio

from relayd import Options, RelayError
from relayd.core.monitor import Monitor
from relayd.core.storage.store import Store
from relayd.daemon.admin.server import AdminServer, listen
from relayd.daemon.backend import receivers
from relayd.daemon.backend.queue import DeliveryQueue
from relayd.daemon.directory.carrier import DirectoryCarrier
from relayd.daemon.monitoring.logger import Logger
from relayd.testing import Simulator
from relayd_protocol.codes import DatagramKind
from relayd_protocol.entries import OVERHEAD
from tests.fleet.matches import Match
from tests.limits.support import KIB, MIB, ask_to_enter, both_sides, seconds_until
from tests.rooms.support import frames_during, join, start_match
from tests.runner.support import counted
from tests.service.support import request
from tests.support import SECRET

pytestmark = pytest.mark.limit

SETTLING_S = 4.5
"""A node that has just started takes nothing over for nearly this long."""


@pytest.mark.parametrize(("setting", "enough"), [("max_player_ticks", 2 * 2 * 30), ("max_rooms", 2)])
@both_sides("short_by", 0, 1)
def test_the_load_of_two_rooms(net, setting, enough, short_by, is_over):
    setattr(net.relay.policy, setting, enough - short_by)
    errors = [join(net, 1, room).error for room in "ab"]
    assert [error and error.code for error in errors] == [None, "SERVER_FULL" if is_over else None]


def run_to_just_before_a_tick(net):
    """At 30 Hz, to within 1 ms."""
    frames = net.relay.core.room("room").stats.frames
    net.run_until(lambda: net.relay.core.room("room").stats.frames > frames, step_s=0.0005)
    net.run(1 / 30 - 0.001)


@pytest.mark.parametrize(
    ("late_s", "for_s", "is_over"), [(0.019, 3.1, False), (0.021, 1, False), (0.021, 3.1, True)]
)
def test_overload(net, late_s, for_s, is_over):
    start_match(net, 1)
    run_to_just_before_a_tick(net)
    for _ in range(round(for_s * 30)):
        net.relay.stall(0.001 + late_s)
        net.run(1 / 30)
    error = join(net, 1, "another").error
    assert (error and error.code) == ("SERVER_FULL" if is_over else None)


@both_sides("late_ticks", 14, 16)
def test_overload_takes_most_ticks_of_2_s(net, late_ticks, is_over):
    """The relay judges whole seconds of its own, so it may take up to one more."""
    start_match(net, 1)
    run_to_just_before_a_tick(net)
    overloaded = []
    for tick in range(3 * 30):
        if tick * late_ticks % 30 < late_ticks:
            net.relay.stall(0.001 + 0.021)
        net.run(1 / 30)
        overloaded.append(net.relay.core.statistics().overloaded)
    assert (any(overloaded[: 2 * 30 - 5]), overloaded[-1]) == (False, is_over)


@both_sides("late_s", 0.099, 0.101)
def test_a_ticks_lateness(net, late_s, is_over):
    (player,) = start_match(net, 1)
    run_to_just_before_a_tick(net)
    net.relay.stall(0.001 + late_s)
    assert (len(frames_during(net, player, 1)) < 30) == is_over


def test_32_mib_of_journals_wait_for_the_disk(net):
    store, sizes = Store(net.relay.disk, Monitor()), {"a" * 32: 15, "b" * 32: 17}
    journals = {match_id: store.create(match_id, bytes(16)) for match_id in sizes}
    net.relay.disk.free_bytes = 0
    for match_id, size_mib in sizes.items():
        for _ in range(size_mib):
            journals[match_id].append(200, bytes(MIB - OVERHEAD))
    for waiting in [15 * MIB, 17 * MIB], [15 * MIB + OVERHEAD, 0]:
        store.tidy(net.now, 0)
        assert [len(store.unwritten_journal(match_id)) for match_id in sizes] == waiting
        journals["a" * 32].append(200)


def test_what_waits_for_the_disk_is_checked_every_second(net, monkeypatch):
    monkeypatch.setattr("relayd.core.storage.store.BACKLOG_BYTES", 0)
    given_up_at = []
    for room in "ab":
        net.relay.disk.free_bytes = MIB
        start_match(net, 1, room=room)
        net.relay.disk.free_bytes = 0
        net.relay.monitor.lines.clear()
        net.run_until(lambda: any(line["event"] == "journal_abandoned" for line in net.relay.monitor.lines))
        given_up_at.append(net.now)
    assert given_up_at[1] - given_up_at[0] == pytest.approx(1, abs=0.02)


async def test_80_matches_are_delivered_in_a_second(autojump_clock):
    queue, delivered = DeliveryQueue(at_once=1), []

    async def deliver(match_id):
        delivered.append(match_id)

    for number in range(81):
        queue.add(str(number))
    with trio.move_on_after(0.999):
        await queue.run(deliver)
    assert len(delivered) == 80


@pytest.fixture
def upload(monkeypatch, tmp_path):
    """`upload(size, take)` sends a journal to a backend that awaits `take(chunk)` for each chunk."""

    async def with_no_thread(call, *arguments):
        return call(*arguments)  # the clock would jump ahead while a thread works

    class Backend(httpx.AsyncBaseTransport):
        async def handle_async_request(self, request):
            async for chunk in request.stream:
                await node.take(chunk)
            return httpx.Response(204)

    async def send(size, take):
        (tmp_path / "journal").write_bytes(bytes(size))
        node.take = take
        await receiver.send(node, "match")

    monkeypatch.setattr(trio.to_thread, "run_sync", with_no_thread)
    monkeypatch.setattr(receivers, "open_client", lambda *_: httpx.AsyncClient(transport=Backend()))
    node = SimpleNamespace(
        disk=SimpleNamespace(path=lambda _: tmp_path / "journal"),
        relay=SimpleNamespace(unwritten_journal=lambda _: b""),
        results_secrets=[SECRET],
    )
    receiver = receivers.JournalReceiver("http://backend.invalid", None)
    return send


async def test_two_journals_share_64_kib_every_2_ms(autojump_clock, upload):
    began, chunks = trio.current_time(), []

    async def take(chunk):
        chunks.append((round(trio.current_time() - began, 6), len(chunk)))

    async with trio.open_nursery() as nursery:
        for _ in range(2):
            nursery.start_soon(upload, 128 * KIB, take)
    assert chunks == [(at, 64 * KIB) for at in (0, 0.002, 0.004, 0.006)]


@both_sides("stall_s", 59.9, 60.1)
async def test_a_journals_upload_goes_on_for_as_long_as_it_makes_progress(
    autojump_clock, upload, stall_s, is_over
):
    with pytest.raises(trio.TooSlowError) if is_over else nullcontext():
        await upload(3 * 64 * KIB, lambda _: trio.sleep(stall_s))


# The admin API


@pytest.fixture
async def dial_admin(nursery):
    """`dial_admin(requests)` connects to a server on the test's clock, and returns when it served each."""
    served_at = []

    async def app(scope, receive, send):
        served_at.append(trio.current_time())
        await send({"type": "http.response.start", "status": 204})
        await send({"type": "http.response.body"})

    with ExitStack() as stack:
        listener = stack.enter_context(listen("127.0.0.1:0"))
        nursery.start_soon(AdminServer(app, listener, Monitor()).run)

        def dial(requests):
            sock = stack.enter_context(socket.create_connection(listener.getsockname()))
            sock.sendall(b"GET / HTTP/1.1\r\nHost: a\r\n\r\n" * requests)
            return served_at

        yield dial


@pytest.mark.parametrize(("idle", "wait_s"), [(63, 63 / 250), (64, 1)])
async def test_the_oldest_admin_connection_gives_way_once_it_is_1_s_old(
    autojump_clock, dial_admin, idle, wait_s
):
    began = trio.current_time()
    for _ in range(idle):
        dial_admin(0)
    served_at = dial_admin(1)
    await trio.sleep(2)
    assert served_at == [pytest.approx(began + wait_s, abs=0.02)]


async def test_admin_requests_are_a_250th_of_a_second_apart(autojump_clock, dial_admin):
    dial_admin(5)
    served_at = dial_admin(5)
    await trio.sleep(1)
    assert [after - before for before, after in pairwise(served_at)] == pytest.approx([1 / 250] * 9)


@both_sides("size", 16 * KIB, 16 * KIB + 1)
def test_an_admin_requests_body(relay, size, is_over):
    answer = request(relay, "PUT", "/v1/rooms/padded", content=b"{}".ljust(size))
    assert answer.status_code == (413 if is_over else 200)


def test_a_verdict_from_the_backend(relay):
    request(relay, "PUT", "/v1/rooms/judged")
    bodies = ({"verdict": base64.b64encode(bytes(size)).decode()} for size in (4097, 4096))
    answers = [request(relay, "POST", "/v1/rooms/judged/end", json=body) for body in bodies]
    assert [each.status_code for each in answers] == [400, 200]


def test_a_page_of_200_finished_matches(relay):
    result = '{"room":"","game":"","opened_at_ms":0,"reason":"","aborted":true,"final_tick":0,"seats":[]}'
    for number in range(201):
        (relay.state_dir / f"results/{number:032x}.json").write_text(result)
    assert len(request(relay, "GET", "/v1/matches?limit=200").json()["matches"]) == 200
    assert request(relay, "GET", "/v1/matches?limit=201").status_code == 400


# Log lines


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0)
    monkeypatch.setattr("relayd.daemon.monitoring.logger.monotonic", lambda: clock.now)
    return clock


@pytest.fixture
def logger(monkeypatch, clock):
    """Nothing takes its lines, and it leaves this process's logging alone."""
    with monkeypatch.context() as patch:
        for owner, name in (
            (threading.Thread, "start"),
            (logging, "basicConfig"),
            (logging, "captureWarnings"),
        ):
            patch.setattr(owner, name, lambda *_, **__: None)
        return Logger("text", "info")


@pytest.mark.parametrize(("level", "most"), [("info", 1000), ("warning", 20), ("error", 100)])
def test_the_log_lines_of_one_event_and_code(logger, clock, level, most):
    for clock.now, lines, code, dropped in [
        (0, most, "A", 0),
        (0, 1, "B", 0),
        (9.9, 1, "A", 1),
        (10, 1, "A", 1),
    ]:
        logger.run_timers()
        for _ in range(lines):
            logger.note(level, "event", code=code)
        assert logger.counts["log_lines_dropped", "rate"] == dropped


def test_2000_log_lines_wait_for_a_reader(logger):
    for number in range(2001):
        logger.note("info", "event", code=number)
    assert logger.counts == {("log_lines_dropped", "backlog"): 1}


# A fleet


@both_sides("rtt_s", 1.9, 2.1)
def test_an_exchange_with_the_directory(rtt_s, is_over):
    net = Simulator(1, nodes=1)
    net.run(0.1)
    net.directory.rtt_s = rtt_s
    error = join(net, 1).error
    assert (error and error.code) == ("UNAVAILABLE" if is_over else None)


@both_sides("wait_s", 2.9, 3.1)
def test_a_joins_wait_for_an_exchange(wait_s, is_over):
    """An exchange takes 64 questions, so the 65th waits for two exchanges."""
    net, exchanges = Simulator(1, nodes=1), []
    net.run(0.1)
    net.directory.rtt_s, net.directory.on_exchange = wait_s / 2, exchanges.append
    net.run_until(lambda: exchanges, step_s=0.001)
    net.run(wait_s / 4 + 0.01)
    for _ in range(65):
        ask_to_enter(net, "host", room="absent")
    net.run(6)
    assert counted(net, "joins") == (
        {"ROOM_NOT_FOUND": 64, "UNAVAILABLE": 1} if is_over else {"ROOM_NOT_FOUND": 65}
    )


@pytest.fixture
def match():
    net = Simulator(1, nodes=2)
    net.run(SETTLING_S)
    return Match(net, tick_rate=30)


def test_a_rooms_lead_over_its_copy(match):
    match.net.directory.away = True
    match.net.run(0.45)
    assert not match.owner.core.room("room").is_held
    match.net.run(2)
    room = match.owner.core.room("room")
    assert (room.is_held, room.uncopied_records) == (True, 30 // 2 + 1)


def test_a_nodes_silence_to_the_directory(match):
    (heir,) = match.others
    match.owner.reaches_directory = False
    assert 1.5 - 1 / 30 <= seconds_until(match.net, lambda: heir.rooms) < 1.8


@pytest.mark.parametrize(
    ("ending", "players_left", "wait_s"), [("lost", 1, 3), ("moved", 1, 0.75), ("lost", 0, 10)]
)
def test_a_new_owners_wait_for_the_players(match, ending, players_left, wait_s):
    net, (heir,), joins = match.net, match.others, []
    for client in match.clients[players_left:]:
        client.close()
    if ending == "lost":
        match.owner.lose_machine()
    else:
        match.owner.drain(move=True)
    net.taps.append(lambda data, *_: heir.rooms and data[3] == DatagramKind.JOIN and joins.append(data))
    net.run_until(lambda: heir.rooms and (joins or not players_left))

    def online():
        return sum(seat.online for seat in heir.core.room("room").seats)

    assert seconds_until(net, lambda: online() == players_left) == pytest.approx(wait_s, abs=0.15)


@both_sides("wait_s", 3597, 3601)
def test_a_copy_that_nobody_renews(match, wait_s, is_over):
    net = match.net
    for node in net.nodes:
        node.lose_machine()
    for client in match.clients:
        client.close()
    net.run(wait_s - SETTLING_S)
    heir = net.add_node()
    net.run(SETTLING_S)
    assert heir.rooms == ([] if is_over else ["room"])


@both_sides("opens_after_s", 9.8, 10.1)
async def test_a_puts_wait_for_another_node(monkeypatch, autojump_clock, opens_after_s, is_over):
    def create_room(room_id, options, now, done):
        done(SimpleNamespace(node="other:1", promised=now < opens_after_s))

    monkeypatch.setattr("relayd.daemon.directory.carrier.monotonic", trio.current_time)
    carrier = DirectoryCarrier(None, "own:1")
    await carrier.run(SimpleNamespace(create_room=create_room), lambda: None, supervised=False)
    try:
        answer = await carrier.create_room("room", Options())
    except RelayError as error:
        answer = error.code
    assert answer == ("UNAVAILABLE" if is_over else "other:1")
