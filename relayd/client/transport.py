"""The world as a client needs it, and the real one: UDP sockets and the monotonic clock."""

import errno
import os
import socket
import threading
import time
from contextlib import suppress
from typing import Any, Protocol

from relayd_protocol.address import split_address
from relayd_protocol.errors import UsageError

_READS_PER_CALL = 512
_RECEIVE_BUFFER_BYTES = 1 << 20
_LONGEST_BACK_OFF_S = 2.0
_ROUTES = 4
_ICMP = (ConnectionRefusedError, ConnectionResetError)


class Transport(Protocol):
    trouble: str
    """The last thing that went wrong, to explain a silence."""

    def now(self) -> float: ...
    def random_bytes(self, size: int, /) -> bytes: ...
    def send(self, data: bytes, address: str) -> None: ...
    def receive(self) -> list[tuple[bytes, str]]: ...
    def sleep(self, seconds: float, /) -> None: ...
    def close(self) -> None: ...


class Route:
    """The sockets for one HOST:PORT: one for each of its addresses, until one of them answers."""

    def __init__(self, address: str) -> None:
        self.sockets: list[socket.socket] = []
        self.trouble = ""
        self._address = address
        self._found: list[Any] | None = None
        self._unsent = b""
        self._retry_at = 0.0
        self._back_off_s = 0.05

    def send(self, data: bytes) -> None:
        self._open()
        self._unsent = b"" if self.sockets else data
        for sock in self.sockets.copy():
            try:
                sock.send(data)
            except OSError as error:
                self._note(sock, error)

    def receive(self) -> list[bytes]:
        if self._unsent:
            self.send(self._unsent)
        received: list[bytes] = []
        for sock in self.sockets.copy():
            for _ in range(_READS_PER_CALL):
                try:
                    received.append(sock.recv(2048))
                except OSError as error:
                    self._note(sock, error)
                    if not isinstance(error, _ICMP):
                        break
            if received:
                self._back_off_s, self.trouble = 0.05, ""
                self.close(keep=sock)
                break
        return received

    def close(self, keep: socket.socket | None = None) -> None:
        for sock in self.sockets:
            if sock is not keep:
                sock.close()
        self.sockets = [sock for sock in self.sockets if sock is keep]

    def _note(self, sock: socket.socket, error: OSError) -> None:
        """A full buffer is loss, and ICMP is a relay restarting. Anything else wants a new socket."""
        if isinstance(error, BlockingIOError) or error.errno == errno.ENOBUFS:
            return
        self.trouble = error.strerror or str(error)
        if not isinstance(error, _ICMP):
            self.sockets.remove(sock)
            with suppress(OSError):
                sock.close()

    def _open(self) -> None:
        if not self.sockets and not self._found and time.monotonic() >= self._retry_at:
            self._retry_at = time.monotonic() + self._back_off_s
            self._back_off_s = min(2 * self._back_off_s, _LONGEST_BACK_OFF_S)
            if not self._look_up(socket.AI_NUMERICHOST):
                # A name may take seconds to resolve, and a game's loop cannot wait.
                threading.Thread(target=self._look_up, args=(0,), daemon=True).start()
        found, self._found = self._found, None
        for family, kind, protocol, _, target in found if found and not self.sockets else ():
            try:
                sock = socket.socket(family, kind, protocol)
            except OSError as error:
                self.trouble = error.strerror or str(error)
                continue
            self.sockets.append(sock)
            try:
                sock.setblocking(False)
                sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _RECEIVE_BUFFER_BYTES)
                sock.connect(target)
            except OSError as error:
                self._note(sock, error)

    def _look_up(self, flags: int) -> bool:
        try:
            self._found = socket.getaddrinfo(
                *split_address(self._address), type=socket.SOCK_DGRAM, flags=flags
            )
        except (OSError, UnicodeError, UsageError) as error:
            if not flags:
                self.trouble = f"the host does not resolve: {error}"
            return False
        return True


class UdpTransport:
    now = staticmethod(time.monotonic)
    random_bytes = staticmethod(os.urandom)
    sleep = staticmethod(time.sleep)

    def __init__(self) -> None:
        self.trouble = ""
        self._routes: dict[str, Route] = {}

    @property
    def sockets(self) -> list[socket.socket]:
        return [sock for route in self._routes.values() for sock in route.sockets]

    def send(self, data: bytes, address: str) -> None:
        route = self._routes.pop(address) if address in self._routes else Route(address)
        self._routes[address] = route
        if len(self._routes) > _ROUTES:
            self._routes.pop(next(iter(self._routes))).close()
        route.send(data)
        self.trouble = route.trouble

    def receive(self) -> list[tuple[bytes, str]]:
        return [(data, address) for address, route in self._routes.items() for data in route.receive()]

    def close(self) -> None:
        while self._routes:
            self._routes.popitem()[1].close()
