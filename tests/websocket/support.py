"""Certificates, raw peers, and a WebSocket server that a test turns by hand."""

import os
import socket
import subprocess
import time

from websockets.frames import Frame, Opcode

from relayd.core.monitor import Monitor
from relayd.daemon.udp.sockets import bind
from relayd.daemon.websocket.server import WebSockets
from relayd.daemon.websocket.stream import Terms
from relayd.daemon.websocket.upgrade import Access
from relayd_protocol import wire
from relayd_protocol.address import split_address
from relayd_protocol.codes import DatagramKind
from tests.support import need

DOWN = wire.prefix(DatagramKind.DOWN)
HEADERS = {
    "Host": "relay.invalid",
    "Upgrade": "websocket",
    "Connection": "Upgrade",
    "Sec-WebSocket-Key": "dGhlIHNhbXBsZSBub25jZQ==",  # the example of RFC 6455, section 1.3
    "Sec-WebSocket-Version": "13",
}


def make_certificate(folder, name="tls", passphrase=None):
    """A self-signed one for loopback. Returns the files of the certificate and its key."""
    cert, key = folder / f"{name}-cert.pem", folder / f"{name}-key.pem"
    words = f"req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN={name}".split()
    words += ["-passout", f"pass:{passphrase}"] if passphrase else ["-nodes"]
    outputs = "-addext", "subjectAltName=IP:127.0.0.1,DNS:localhost", "-keyout", key, "-out", cert
    subprocess.run([need("openssl"), *words, *outputs], check=True, capture_output=True)
    return cert, key


def http_request(line="GET /any/path?x=1 HTTP/1.1", **changes):
    """A header's name has _ for -. None leaves it out."""
    headers = HEADERS | {name.replace("_", "-"): value for name, value in changes.items()}
    lines = [line, *(f"{name}: {value}" for name, value in headers.items() if value is not None)]
    return "\r\n".join([*lines, "", ""]).encode()


def frame(data=b"", opcode=Opcode.BINARY, fin=True):
    return Frame(opcode, data, fin).serialize(mask=True)


def raw_frame(first_byte, data=b""):
    """One that the library would refuse to write. Its mask is zeros."""
    size = bytes([0x80 + len(data)]) if len(data) < 126 else b"\xfe" + len(data).to_bytes(2)
    return bytes([first_byte]) + size + bytes(4) + data


def close_code(received):
    assert received[0] == 0x88 and received[1] == len(received) - 2
    return int.from_bytes(received[2:4])


class Peer:
    def __init__(self, server, source, receive_buffer):
        self.socket = socket.socket()
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, receive_buffer)
        self.socket.bind((source, 0))
        self.socket.connect(split_address(server.websockets.addresses[0]))
        self.socket.setblocking(False)
        self.ended = False
        self._server = server

    def send(self, data):
        """Returns what the server has sent once it has read this."""
        self.socket.sendall(data)
        return self.read()

    def read(self):
        self._server.turn()
        received = b""
        try:
            while data := self.socket.recv(1 << 16):
                received += data
            self.ended = True
        except BlockingIOError:
            pass
        return received


class Server:
    """Its clock stands still but for `wait` and `skip`."""

    def __init__(self, monkeypatch, data_path, most=100, certificate=None, **access):
        self.monitor = Monitor()
        terms = Terms(Access(**access), 4000, certificate)
        self.websockets = WebSockets(
            bind(["127.0.0.1:0"], socket.SOCK_STREAM), terms, most, self.monitor, data_path
        )
        self.received = []
        self.peers = []
        self.stopped = False
        self._now = 0.0
        monkeypatch.setattr("relayd.daemon.websocket.server.monotonic", lambda: self._now)
        monkeypatch.setattr("relayd.daemon.websocket.framing.monotonic", lambda: self._now)

    def turn(self):
        for _ in range(3):
            time.sleep(0.001)
            self.received += self.websockets.receive()

    def wait(self, seconds):
        for _ in range(seconds):
            self.skip(1)

    def skip(self, seconds):
        """With no turn meanwhile, so every check that has fallen due is made at the end."""
        self._now += seconds
        self.received += self.websockets.receive()

    def dial(self, source="127.0.0.1", receive_buffer=1 << 16):
        self.peers.append(peer := Peer(self, source, receive_buffer))
        return peer

    def open(self, source="127.0.0.1", receive_buffer=1 << 16, **headers):
        peer = self.dial(source, receive_buffer)
        assert peer.send(http_request(**headers)).startswith(b"HTTP/1.1 101 ")
        return peer

    def path_of(self, peer):
        peer.send(frame(mark := os.urandom(8)))
        data, path = self.received.pop()
        assert data == mark
        return path

    def seat(self, peer):
        """As the core would, by sending it a DOWN."""
        self.websockets.send([(DOWN, path := self.path_of(peer))])
        assert peer.read() == b"\x82\x04" + DOWN
        return path

    @property
    def messages(self):
        return [data for data, _ in self.received]

    @property
    def closes(self):
        return {label: n for (name, label), n in self.monitor.counts.items() if name == "websocket_closes"}

    def stop(self):
        self.stopped = True
        self.websockets.close()

    def close(self):
        for peer in self.peers:
            peer.socket.close()
        if not self.stopped:
            self.stop()
        assert not self.monitor.counts["faults", ""]
