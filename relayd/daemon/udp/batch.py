"""One UDP socket, read and written a batch to a system call. Python's socket module has neither call.

Measured against a `recvfrom` and a `sendto` for each datagram, it saves the relay a tenth or more of its CPU.
"""

import ctypes
import mmap
import socket
import struct
from collections.abc import Callable, Iterable
from ctypes import c_int, c_size_t, c_uint, c_void_p
from ipaddress import ip_address
from typing import NamedTuple

from relayd.core.path import Datagram, Path
from relayd_protocol.limits import DATAGRAM_BYTES

BATCH = 256
_NEW_PATHS = 256
_IP_PKTINFO = 8  # Python 3.11 has no name for it
_libc = ctypes.CDLL(None)

# A slot holds an iovec, a route and a datagram. A route is the peer's sockaddr, then the packet info.
_NAME_BYTES, _CONTROL_BYTES = 32, socket.CMSG_SPACE(20)
_ROUTE_BYTES = _NAME_BYTES + _CONTROL_BYTES
_READ_BYTES = DATAGRAM_BYTES + 8
"""More than is allowed, so that an oversized datagram shows as one."""
_BASE = struct.Struct("P")
_REST = struct.Struct(f"N{_ROUTE_BYTES}s{_READ_BYTES}s")
_SLOT_BYTES = _BASE.size + _REST.size
_DATA_AT = _SLOT_BYTES - _READ_BYTES
_INFO_AT = _NAME_BYTES + socket.CMSG_LEN(0)
_PORT = slice(2, 4)


class _Family(NamedTuple):
    """How a sockaddr and the packet info are laid out."""

    name_bytes: int
    host: slice
    info_option: tuple[int, int]
    info_bytes: int
    interface_at: int


_FAMILIES = {
    socket.AF_INET: _Family(16, slice(4, 8), (socket.IPPROTO_IP, _IP_PKTINFO), 12, 0),
    socket.AF_INET6: _Family(28, slice(8, 24), (socket.IPPROTO_IPV6, socket.IPV6_RECVPKTINFO), 20, 16),
}


class _MessageHeader(ctypes.Structure):
    _fields_ = (
        ("name", c_void_p),
        ("name_bytes", c_uint),
        ("iov", c_void_p),
        ("iov_count", c_size_t),
        ("control", c_void_p),
        ("control_bytes", c_size_t),
        ("flags", c_int),
    )


class _Message(ctypes.Structure):
    """Linux's mmsghdr."""

    _fields_ = (("header", _MessageHeader), ("size", c_uint))


class _Slots:
    """Memory that the kernel reads or fills, and the messages that point into it."""

    def __init__(self, name_bytes: int, control_bytes: int) -> None:
        self.memory = mmap.mmap(-1, BATCH * _SLOT_BYTES, mmap.MAP_PRIVATE)
        self.messages = (_Message * BATCH)()
        start = ctypes.addressof(ctypes.c_char.from_buffer(self.memory))
        for message, at in zip(self.messages, range(0, len(self.memory), _SLOT_BYTES), strict=True):
            _BASE.pack_into(self.memory, at, start + at + _DATA_AT)
            _REST.pack_into(self.memory, at + _BASE.size, _READ_BYTES, b"", b"")
            name = start + at + _DATA_AT - _ROUTE_BYTES
            control = name + _NAME_BYTES
            message.header = _MessageHeader(name, name_bytes, start + at, 1, control, control_bytes)
        words = memoryview(self.messages).cast("B").cast("I")
        self.sizes = words[_Message.size.offset // 4 :: ctypes.sizeof(_Message) // 4]


class _Paths(dict[bytes, Path]):
    """By route. Those in use stay, however many; the rest are forgotten as new ones come."""

    def __init__(self, read_route: Callable[[bytes], Path]) -> None:
        self._read_route = read_route
        self._older: dict[bytes, Path] = {}
        self._new = 0

    def __missing__(self, route: bytes) -> Path:
        if not (path := self._older.get(route)):
            path = self._read_route(route)
            self._new += 1
            if self._new % _NEW_PATHS == 0:
                self._older = self.copy()
                self.clear()
        self[route] = path
        return path


class BatchSocket:
    def __init__(self, sock: socket.socket) -> None:
        self.socket = sock
        self._family = family = _FAMILIES[sock.family]
        control_bytes = 0
        if ip_address(sock.getsockname()[0]).is_unspecified:
            # Without packet info the kernel picks a reply's source by route, and a connected client drops it.
            sock.setsockopt(*family.info_option, 1)
            control_bytes = socket.CMSG_SPACE(family.info_bytes)
        self._incoming, self._outgoing = (_Slots(family.name_bytes, control_bytes) for _ in range(2))
        self._paths = _Paths(self._read_route)

    def _read_route(self, route: bytes) -> Path:
        host, port = (
            socket.inet_ntop(self.socket.family, route[self._family.host]),
            int.from_bytes(route[_PORT]),
        )
        # Keep the local address and clear the interface, so that routing still chooses the way out.
        at = _INFO_AT + self._family.interface_at
        return Path("udp", host, port, (self, route[:at] + bytes(4) + route[at + 4 :]))

    def receive(self) -> list[Datagram]:
        slots, paths = self._incoming, self._paths
        count = _libc.recvmmsg(self.socket.fileno(), slots.messages, BATCH, 0, None)
        memory = slots.memory
        return [
            (memory[at : at + size], paths[memory[at - _ROUTE_BYTES : at]])
            for at, size in zip(range(_DATA_AT, count * _SLOT_BYTES, _SLOT_BYTES), slots.sizes, strict=False)
        ]

    def send(self, datagrams: Iterable[Datagram]) -> int:
        """Sends those that are for this socket, a batch at most. Returns how many the kernel refused."""
        slots, pack, at = self._outgoing, _REST.pack_into, _BASE.size
        for data, path in datagrams:
            owner, route = path.route
            if owner is self:
                pack(slots.memory, at, len(data), route, data)
                at += _SLOT_BYTES
        done, count, refused = 0, at // _SLOT_BYTES, 0
        while done < count:
            first = ctypes.byref(slots.messages, done * ctypes.sizeof(_Message))
            sent = _libc.sendmmsg(self.socket.fileno(), first, count - done, 0)
            refused += sent < 1
            done += max(sent, 1)
        return refused
