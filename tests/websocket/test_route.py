"""The Python client's WebSocket against RFC 6455, and against servers that misbehave."""

import socket
import time
from contextlib import ExitStack, closing, suppress

import pytest
from websockets.frames import Frame, Opcode
from websockets.server import ServerProtocol

from relayd.client.websocket import WebSocketRoute
from relayd.clock import monotonic
from relayd_protocol.address import join_address


def frame(data=b"", opcode=Opcode.BINARY, fin=True):
    return Frame(opcode, data, fin).serialize(mask=False)


class Pair:
    """A route, and a server that the test works by hand. Its clock runs ahead by `skip`."""

    def __init__(self, stack, monkeypatch):
        self._stack, self._skipped = stack, 0
        for module in "route", "stream", "websocket":
            monkeypatch.setattr(f"relayd.client.{module}.monotonic", lambda: monotonic() + self._skipped)
        self._listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        self._listener.setblocking(False)
        url = f"ws://{join_address(*self._listener.getsockname())}"
        self.route, self.received = stack.enter_context(closing(WebSocketRoute(url))), []

    def skip(self, seconds):
        self._skipped += seconds

    def until(self, condition):
        give_up_at = time.perf_counter() + 60
        while not condition():
            assert time.perf_counter() < give_up_at
            time.sleep(0.002)
            self.received += self.route.receive()

    def accept(self):
        def dialled():
            self.route.send(b"dropped until it is open")
            with suppress(BlockingIOError):
                self.socket = self._stack.enter_context(self._listener.accept()[0])
                return True

        self.until(dialled)
        self.socket.settimeout(60)
        self.protocol = ServerProtocol()
        return self.next_event()

    def open(self):
        request = self.accept()
        self.protocol.send_response(self.protocol.accept(request))
        self.socket.sendall(b"".join(self.protocol.data_to_send()))
        self.until(lambda: self.route.socket)

    def next_event(self):
        """The last of the next that come together."""
        while not (events := self.protocol.events_received()):
            self.protocol.receive_data(data := self.socket.recv(4096))
            assert data
        return events[-1]


@pytest.fixture
def pair(monkeypatch):
    with ExitStack() as stack:
        yield Pair(stack, monkeypatch)


def test_a_ping_is_answered_between_the_fragments_of_the_longest_message(pair):
    pair.open()
    parts = frame(bytes(1199), fin=False), frame(b"Hello", Opcode.PING), frame(b"!", Opcode.CONT)
    pair.socket.sendall(b"".join(parts))
    pair.until(lambda: pair.received)
    assert (pair.received, pair.next_event()) == ([bytes(1199) + b"!"], Frame(Opcode.PONG, b"Hello"))


@pytest.mark.limit
@pytest.mark.parametrize(
    ("sent", "code"),
    [
        (frame(b"text", Opcode.TEXT), 1003),
        (b"\x82\x7f" + (1 << 30).to_bytes(8), 1009),
        (frame(bytes(700), fin=False) + frame(bytes(700), Opcode.CONT), 1009),
        (Frame(Opcode.BINARY, b"masked").serialize(mask=True), 1002),
        (frame((1001).to_bytes(2) + b"not for players", Opcode.CLOSE), 1001),
    ],
    ids=range(5),
)
def test_what_ends_it_gets_its_code_and_another_is_opened(pair, sent, code):
    pair.open()
    pair.socket.sendall(frame(b"before") + sent + frame(b"after"))
    pair.until(lambda: pair.route.trouble)

    assert pair.received == [b"before"]
    assert pair.next_event().data[:2] == code.to_bytes(2)
    assert f"closed with {code}" in pair.route.trouble and "players" not in pair.route.trouble
    pair.open()


def test_a_silent_one_is_pinged_and_then_replaced(pair):
    pair.open()
    for answer in (frame(b"", Opcode.PONG) + frame(b"heard"), b""):
        pair.skip(1.1)
        pair.route.send(b"an input")
        assert pair.route.socket and pair.socket.recv(1, socket.MSG_PEEK) == b"\x89"
        while pair.next_event().opcode is Opcode.PING:
            pass
        pair.socket.sendall(answer)
        pair.until(lambda: pair.received)
        pair.skip(2.1)
    pair.route.send(b"an input")

    assert pair.route.trouble == "the WebSocket went silent"
    pair.open()


def test_an_answer_that_never_ends_is_given_up(pair):
    pair.accept()
    pair.skip(5)
    pair.socket.sendall(b"HTTP/1.1 101")
    pair.until(lambda: pair.route.trouble)
    assert pair.route.trouble == "timed out"
    pair.open()


@pytest.mark.limit
def test_what_a_server_does_not_read_is_dropped_whole(pair):
    pair.open()
    pair.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 65_536)
    for number in range(2000):
        pair.route.send(number.to_bytes(1000))
    pair.route.close()
    while data := pair.socket.recv(1 << 16):
        pair.protocol.receive_data(data)

    sent = [each.data for each in pair.protocol.events_received() if each.opcode is Opcode.BINARY]
    numbers = [*map(int.from_bytes, sent)]
    assert 10 < len(sent) < 1000 and {*map(len, sent)} == {1000} and numbers == sorted(set(numbers))
