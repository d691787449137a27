"""The network and the clock as a client needs them, and the real ones, over UDP."""

import errno
import os
import socket
import time
from contextlib import suppress
from typing import Protocol

from relayd.client.core.network import Network
from relayd.client.resolver import Resolver, Target

_READS_PER_CALL = 512
_RECEIVE_BUFFER_BYTES = 1 << 20
_FIRST_BACK_OFF_S, _LONGEST_BACK_OFF_S = 0.05, 2.0
_IDLE_ROUTE_S = 2.0
_ICMP = (ConnectionRefusedError, ConnectionResetError)


class Transport(Protocol):
    """One whose addresses are not paths as they stand also has `resolve`, as `Network` describes it."""

    trouble: str
    """The last thing that went wrong, to explain a silence."""

    def now(self) -> float: ...
    def random_bytes(self, size: int, /) -> bytes: ...
    def send(self, data: bytes, path: str, /) -> None: ...
    def receive(self) -> list[tuple[bytes, str]]: ...
    def sleep(self, seconds: float, /) -> None: ...
    def close(self) -> None: ...


def network_of(transport: Transport) -> Network:
    network = Network(transport.random_bytes, transport.send)
    return network._replace(resolve=getattr(transport, "resolve", network.resolve))


class UdpRoute:
    """The socket for one path. It replaces itself when it breaks, as after a change of network."""

    def __init__(self, target: Target) -> None:
        self.socket: socket.socket | None = None
        self.trouble = ""
        self.sent_at = 0.0
        self._target = target
        self._reopen_at = 0.0
        self._back_off_s = _FIRST_BACK_OFF_S

    def send(self, data: bytes) -> None:
        self.sent_at = time.monotonic()
        try:
            if not self.socket and self.sent_at >= self._reopen_at:
                self.socket = socket.socket(self._target.family, socket.SOCK_DGRAM)
                self.socket.setblocking(False)
                self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _RECEIVE_BUFFER_BYTES)
                self.socket.connect(self._target.address)
            if self.socket:
                self.socket.send(data)
        except OSError as error:
            self._note(error)

    def receive(self) -> list[bytes]:
        received: list[bytes] = []
        for _ in range(_READS_PER_CALL):
            if not self.socket:
                break
            try:
                received.append(self.socket.recv(2048))
            except OSError as error:
                self._note(error)
                if not isinstance(error, _ICMP):
                    break
        if received:
            self._back_off_s, self.trouble = _FIRST_BACK_OFF_S, ""
        return received

    def close(self) -> None:
        if self.socket:
            with suppress(OSError):
                self.socket.close()
        self.socket = None

    def _note(self, error: OSError) -> None:
        """A full buffer is loss, and ICMP is a relay restarting. Anything else wants a new socket."""
        if isinstance(error, BlockingIOError) or error.errno == errno.ENOBUFS:
            return
        self.trouble = error.strerror or str(error)
        if not isinstance(error, _ICMP):
            self.close()
            self._reopen_at = time.monotonic() + self._back_off_s
            self._back_off_s = min(2 * self._back_off_s, _LONGEST_BACK_OFF_S)


class UdpTransport:
    now = staticmethod(time.monotonic)
    random_bytes = staticmethod(os.urandom)
    sleep = staticmethod(time.sleep)

    def __init__(self) -> None:
        self.trouble = ""
        self._resolvers: dict[str, Resolver] = {}
        self._routes: dict[str, UdpRoute] = {}

    @property
    def sockets(self) -> list[socket.socket]:
        return [route.socket for route in self._routes.values() if route.socket]

    def resolve(self, address: str) -> list[str]:
        if address not in self._resolvers:
            self._resolvers[address] = Resolver(address)
        targets = self._resolvers[address].targets()
        if not targets:
            self.trouble = self._resolvers[address].trouble
        for path in targets.keys() - self._routes.keys():
            self._routes[path] = UdpRoute(targets[path])
        return list(targets)

    def send(self, data: bytes, path: str) -> None:
        """To a path that `resolve` gave."""
        route = self._routes[path]
        route.send(data)
        self.trouble = route.trouble
        for other in self._routes.values():
            if other.sent_at < route.sent_at - _IDLE_ROUTE_S:
                other.close()

    def receive(self) -> list[tuple[bytes, str]]:
        return [(data, path) for path, route in self._routes.items() for data in route.receive()]

    def close(self) -> None:
        for route in self._routes.values():
            route.close()
