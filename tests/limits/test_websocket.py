"""The limits of WebSocket, at the relay and at the Python client."""

import errno
import itertools
import random
import select
import socket
import threading
import time
from contextlib import ExitStack, closing
from types import SimpleNamespace

import pytest
from websockets.frames import Opcode

from relayd import UsageError
from relayd.client.transport import SocketTransport
from relayd.daemon.websocket.tls import FIRST_BYTE, Tls, load_certificate
from relayd_protocol.address import join_address, split_url
from tests.limits.support import KIB, both_sides
from tests.websocket.support import DOWN, HEADERS, close_code, frame, http_request, make_certificate
from tests.websocket.test_route import Pair
from tests.websocket.test_route import frame as servers_frame

pytestmark = pytest.mark.limit


def test_2048_strangers(server):
    neighbour, *crowd = [server.dial("127.0.0.2"), *(server.dial() for _ in range(2047))]
    server.turn()
    assert (server.websockets.counts()["stranger"], server.closes) == (2048, {})
    server.dial()
    for peer in (neighbour, *crowd[:2]):
        peer.read()
    assert [peer.ended for peer in (neighbour, *crowd[:2])] == [False, True, False]


@pytest.mark.parametrize(("step_ms", "read"), [(0.9, 2), (1.1, 1)])
def test_strangers_get_1_ms_of_a_turn(server, monkeypatch, step_ms, read):
    for peer in [server.open() for _ in range(3)]:
        peer.socket.sendall(frame(b"x"))
    time.sleep(0.01)
    clock = itertools.count(0, step_ms / 1000)
    monkeypatch.setattr("relayd.daemon.websocket.server.monotonic", clock.__next__)
    assert len(server.websockets.receive()) == read


@pytest.mark.parametrize(
    ("begin", "limit_s", "has_passed"),
    [
        (lambda server: server.dial(), 10, lambda server: server.closes == {"slow_opening": 1}),
        (lambda server: server.open(), 20, lambda server: server.closes == {"idle": 1}),
        (lambda server: server.seat(server.open()), 4, lambda server: server.websockets.counts()["stranger"]),
        (
            lambda server: server.open().send(frame(b"", Opcode.TEXT)),
            2,
            lambda server: not server.websockets.counts()["stranger"],
        ),
    ],
    ids=["opening", "no DOWN", "member", "closing"],
)
def test_a_time_out_at_the_relay(server, begin, limit_s, has_passed):
    begin(server)
    server.turn()
    server.wait(limit_s - 1)
    assert not has_passed(server)
    server.wait(3 if server.websockets.counts()["member"] else 1)
    assert has_passed(server)


@pytest.mark.parametrize(
    ("begin", "limit_s", "closes"),
    [
        (lambda server: server.dial(), 10, {"slow_opening": 1}),
        (lambda server: server.open(), 20, {"idle": 1}),
    ],
    ids=["opening", "no DOWN"],
)
@both_sides("off_s", -0.01, 0.01)
def test_a_check_closes_a_socket_or_leaves_it_for_2_s(server, begin, limit_s, closes, off_s, is_over):
    begin(server)
    server.turn()
    for wait_s, is_closed in (limit_s + off_s, is_over), (1.99, is_over), (0.02, True):
        server.skip(wait_s)
        assert server.closes == (closes if is_closed else {})


@both_sides("wait_s", 3.99, 4.01)
def test_a_socket_with_no_down_is_a_stranger_after_4_s(server, wait_s, is_over):
    server.seat(server.open())
    server.skip(2)  # the first check takes the last DOWN to be new
    server.skip(wait_s)
    assert server.websockets.counts()["stranger"] == is_over


@both_sides("wait_s", 19.99, 20.01)
def test_a_buffer_that_stays_full(server, wait_s, is_over):
    downs = [(DOWN + bytes(996), server.seat(server.open(receive_buffer=4096)))] * 200
    sent, totals = 0, server.websockets.totals
    while sent < totals["datagrams_out"]:  # the kernel may find more space, and the wait then starts over
        sent = totals["datagrams_out"]
        server.skip(wait_s - 2)
        server.websockets.send(downs)
    server.skip(2)
    assert server.closes == ({"idle": 1} if is_over else {})


@both_sides("wait_s", 0.99, 1.01)
def test_the_wait_for_a_descriptor(server, monkeypatch, wait_s, is_over):
    def run_out(_):
        raise OSError(errno.EMFILE, "Too many open files")

    server.dial()
    with monkeypatch.context() as patch:
        patch.setattr(socket.socket, "accept", run_out)
        server.turn()
    server.skip(wait_s)
    server.turn()
    assert server.websockets.counts()["stranger"] == is_over


def request_of(size):
    padding = size - len(http_request(A="", B="", C="")) - 2 * 6000
    return http_request(A="a" * 6000, B="b" * 6000, C="c" * padding)


@pytest.mark.parametrize(
    ("most", "make"),
    [
        (16 * KIB, request_of),
        (128, lambda count: http_request(**{f"X_{each}": 1 for each in range(count - len(HEADERS))})),
        (8 * KIB, lambda size: http_request(Cookie="a" * (size - len("Cookie: \r\n")))),
        (KIB, lambda size: http_request(X_Forwarded_For="a" * (size - len("Upgrade" + "websocket")))),
        (KIB, lambda size: http_request(Sec_WebSocket_Protocol="a" * (size - len("Upgrade" + "websocket")))),
    ],
    ids=["bytes", "headers", "one header", "lists", "protocols"],
)
def test_the_http_request(server, most, make):
    assert [server.dial().send(make(size))[9:12] for size in (most, most + 1)] == [b"101", b"431"]


@pytest.mark.parametrize(("datagrams_per_s", "most"), [(999, 4000), (1001, 4004)])
def test_the_frames_of_one_socket(start_relay, datagrams_per_s, most):
    relay = start_relay("--datagrams-per-s", datagrams_per_s, websocket=True)

    def answer(cost):
        """All of it fits in one read, and so in one second."""
        controls, messages = divmod(cost - 10, 10)
        with socket.create_connection(split_url(relay.ws_address)[1:3], 60) as peer:
            peer.sendall(http_request())
            assert peer.recv(4096).startswith(b"HTTP/1.1 101 ")
            peer.sendall(frame() * messages + frame(b"", Opcode.PONG) * controls + frame(b"", Opcode.PING))
            return peer.recv(4096)

    assert answer(most) == servers_frame(b"", Opcode.PONG)
    assert close_code(answer(most + 1)) == 1008


@both_sides("whole", 0, 1)
def test_a_fragment_counts_as_10_frames(server, whole, is_over):
    halves = frame(fin=False) + frame(b"", Opcode.CONT)
    server.open().send(halves * (4000 // 10 // 2) + frame() * whole)
    assert server.closes == ({"flood": 1} if is_over else {})


@both_sides("messages", 16, 17)
def test_the_messages_of_one_read_that_go_uncounted(server, messages, is_over):
    server.websockets.terms = server.websockets.terms._replace(frames_per_s=1)
    server.seat(peer := server.open())
    peer.send(frame(b"an input") * messages)
    assert server.closes == ({"flood": 1} if is_over else {})


def test_the_kernel_is_asked_to_hold_64_kib_for_a_slow_reader(server, pair):
    path = server.seat(server.open(receive_buffer=4096))
    server.websockets.send([(DOWN + bytes(996), path)] * 32)
    assert not server.monitor.counts["drops", "slow_reader"]
    pair.open()
    for end in (path.route.socket, pair.route.socket):
        assert end.getsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF) == 64 * KIB


def test_the_relay_keeps_32_kib_of_tlss_unread_answers(server, tmp_path, monkeypatch):
    """Python's TLS cannot ask for a key update, so each byte stands in for what has 1 KiB as its answer."""
    certificate = load_certificate(*make_certificate(tmp_path))
    server.websockets.terms = server.websockets.terms._replace(certificate=certificate)
    monkeypatch.setattr(Tls, "decrypt", lambda _, data: (b"", bytes(KIB * len(data))))
    peer, answered = server.dial(receive_buffer=4096), 0
    while not server.closes:
        peer.socket.send(bytes([FIRST_BYTE]))
        server.turn()
        answered += KIB
    peer.socket.settimeout(60)
    assert server.closes == {"flood": 1}
    assert 32 * KIB < answered - bytes_until_the_end(peer.socket) <= 33 * KIB


def bytes_until_the_end(sock):
    return sum(map(len, iter(lambda: sock.recv(1 << 16), b"")))


# The Python client


def test_a_client_takes_8_addresses(net):
    addresses = [*(f"dead-{each}.invalid:7777" for each in range(8)), net.address]
    with pytest.raises(UsageError, match="1 to 8 addresses"):
        net.connect(address=addresses, player=1)
    client = net.connect(address=addresses[1:], player=1)
    net.run_until(lambda: client.state == "lobby")


def stop_the_clients_clock(monkeypatch):
    clock = SimpleNamespace(now=0.0)
    for module in "route", "stream", "udp", "websocket":
        monkeypatch.setattr(f"relayd.client.{module}.monotonic", lambda: clock.now)
    return clock


@pytest.fixture
def pair(monkeypatch):
    with ExitStack() as stack:
        yield Pair(stack, monkeypatch)


@both_sides("size", 1200, 1201)
def test_a_message_to_the_client(pair, size, is_over):
    pair.open()
    pair.socket.sendall(servers_frame(bytes(size)))
    pair.until(lambda: pair.received or pair.route.trouble)
    assert ("1009" in pair.route.trouble, pair.received) == (is_over, [] if is_over else [bytes(size)])


def test_the_client_keeps_32_kib_of_unread_pongs(pair):
    pair.open()
    ping, sent = servers_frame(bytes(125), Opcode.PING), 0
    pair.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    pair.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 64 * KIB)
    while not pair.route.trouble:
        pair.socket.sendall(ping)
        select.select([pair.route.socket], [], [], 60)
        pair.route.receive()
        sent += len(ping) + 4  # a Pong is masked
    assert "does not read" in pair.route.trouble
    assert 32 * KIB < sent - bytes_until_the_end(pair.socket) <= 32 * KIB + len(ping) + 4


def test_the_client_pings_after_1_s_and_gives_up_2_s_later(pair, monkeypatch):
    clock = stop_the_clients_clock(monkeypatch)
    pair.open()
    for clock.now, pings in (0.99, False), (1.01, True), (3, False):
        pair.route.send(mark := str(clock.now).encode())
        events = []
        while not events or events[-1].data != mark:
            pair.protocol.receive_data(pair.socket.recv(4096))
            events += pair.protocol.events_received()
        assert (Opcode.PING in [each.opcode for each in events]) == pings
    clock.now = 3.02
    pair.route.send(b"")
    assert pair.route.trouble == "the WebSocket went silent"


@pytest.mark.parametrize(("chance", "more_s"), [(0, 0), (1, 0.05)])
def test_the_clients_wait_before_it_opens_another(monkeypatch, chance, more_s):
    monkeypatch.setattr(random.SystemRandom, "random", lambda _: chance)
    clock, dialled_at = stop_the_clients_clock(monkeypatch), []

    def refuse(address, timeout):
        dialled_at.append(clock.now)
        raise ConnectionRefusedError

    monkeypatch.setattr(socket, "create_connection", refuse)
    monkeypatch.setattr(threading.Thread, "start", threading.Thread.run)
    with closing(SocketTransport()) as transport:
        while len(dialled_at) < 8:
            transport.send(b"", "ws://relay.invalid")
            clock.now += 0.001
    waits = [after - before for before, after in itertools.pairwise(dialled_at)]
    assert waits == pytest.approx([each + more_s for each in (0.05, 0.1, 0.2, 0.4, 0.8, 1, 1)], abs=0.002)


@both_sides("unused_s", 1.99, 2.01)
def test_a_socket_that_the_client_has_stopped_using(monkeypatch, unused_s, is_over):
    clock = stop_the_clients_clock(monkeypatch)
    with ExitStack() as stack:
        transport = stack.enter_context(closing(SocketTransport()))
        for clock.now in (0, unused_s):
            (listener := stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))).bind(("127.0.0.1", 0))
            (path,) = transport.resolve(join_address(*listener.getsockname()))
            transport.send(b"", path)
        assert len(transport.sockets) == (1 if is_over else 2)
