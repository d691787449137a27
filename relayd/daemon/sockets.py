"""The one seam where datagrams cross the kernel's boundary, a batch at a time."""

import select
import socket
import struct
from collections import Counter
from collections.abc import Callable, Sequence
from functools import lru_cache
from ipaddress import ip_address
from typing import Any

from relayd.core.context import Datagram
from relayd_protocol.address import join_address, split_address
from relayd_protocol.limits import DATAGRAM_BYTES

BATCH = 256
_READ_BYTES = DATAGRAM_BYTES + 1
"""One more than is allowed, so that an oversized datagram shows as one."""
_BUFFER_BYTES = 4 << 20
# Linux's numbers, which Python 3.11 has no names for.
_IP_PKTINFO = 8
_SO_MEMINFO = 55
_MEMINFO = struct.Struct("9I")
_ANCILLARY_BYTES = 128

Reply = Callable[[bytes, tuple[Any, ...]], object]


def bind(addresses: Sequence[str]) -> list[socket.socket]:
    """Opens one socket for each HOST:PORT. An OSError's `filename` is the address at fault."""
    sockets: list[socket.socket] = []
    for address in addresses:
        try:
            family, kind, _, _, local = socket.getaddrinfo(*split_address(address), type=socket.SOCK_DGRAM)[0]
            sockets.append(sock := socket.socket(family, kind))
            if family == socket.AF_INET6:
                # Alone, [::] serves IPv4 too. Among others, it leaves IPv4 to them.
                sock.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, len(addresses) > 1)
            sock.bind(local)
        except OSError as error:
            for sock in sockets:
                sock.close()
            raise OSError(error.errno, error.strerror, address) from None
    return sockets


class Sockets:
    def __init__(self, sockets: Sequence[socket.socket]) -> None:
        self.totals: Counter[str] = Counter()
        """datagrams_in, bytes_in, datagrams_out, bytes_out and send_failures."""
        self._sockets = sockets
        self._epoll = select.epoll()
        self._readers = [self._prepare(sock) for sock in sockets]

    @property
    def addresses(self) -> list[str]:
        return [join_address(*sock.getsockname()[:2]) for sock in self._sockets]

    def fileno(self) -> int:
        """Readable while any of the sockets is."""
        return self._epoll.fileno()

    def _prepare(self, sock: socket.socket) -> Callable[[list[Datagram]], None]:
        sock.setblocking(False)
        for option in (socket.SO_RCVBUF, socket.SO_SNDBUF):
            # systemd may have passed a larger buffer than this process is allowed to ask for.
            if sock.getsockopt(socket.SOL_SOCKET, option) < _BUFFER_BYTES:
                sock.setsockopt(socket.SOL_SOCKET, option, _BUFFER_BYTES)
        self._epoll.register(sock, select.EPOLLIN)
        return _wildcard_reader(sock) if ip_address(sock.getsockname()[0]).is_unspecified else _reader(sock)

    def receive(self) -> list[Datagram]:
        """What is waiting, up to a batch from each socket."""
        batch: list[Datagram] = []
        for read in self._readers:
            try:  # noqa: SIM105 - suppress costs several times as much, on every turn of the loop
                read(batch)
            except OSError:
                pass  # the socket is empty, or reports an ICMP error that concerns nobody else
        if batch:
            self.totals["datagrams_in"] += len(batch)
            self.totals["bytes_in"] += sum([len(data) for data, _ in batch])
        return batch

    def send(self, outbox: list[Datagram]) -> None:
        """Empties the outbox. A datagram that the kernel refuses is lost like any other."""
        sent_bytes = 0
        for data, (remote, reply) in outbox:
            try:
                sent_bytes += reply(data, remote)
            except OSError:
                self.totals["send_failures"] += 1
        self.totals["datagrams_out"] += len(outbox)
        self.totals["bytes_out"] += sent_bytes
        outbox.clear()

    def kernel_drops(self) -> int:
        """Datagrams that the kernel dropped because they were not read in time."""
        infos = (sock.getsockopt(socket.SOL_SOCKET, _SO_MEMINFO, _MEMINFO.size) for sock in self._sockets)
        return sum(_MEMINFO.unpack(info)[-1] for info in infos)

    def close(self) -> None:
        self._epoll.close()
        for sock in self._sockets:
            sock.close()


def _reader(sock: socket.socket) -> Callable[[list[Datagram]], None]:
    receive, reply = sock.recvfrom, sock.sendto

    def read(batch: list[Datagram]) -> None:
        for _ in range(BATCH):
            data, remote = receive(_READ_BYTES)
            batch.append((data, (remote, reply)))

    return read


def _wildcard_reader(sock: socket.socket) -> Callable[[list[Datagram]], None]:
    """Left alone, the kernel picks a reply's source by route, and a connected client would drop it."""
    if sock.family == socket.AF_INET:
        sock.setsockopt(socket.IPPROTO_IP, _IP_PKTINFO, 1)
    else:
        sock.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_RECVPKTINFO, 1)

    @lru_cache(maxsize=256)
    def reply_from(level: int, kind: int, info: bytes) -> Reply:
        # Keep the local address and clear the interface, so that routing still chooses the way out.
        source = bytes(4) + info[4:] if level == socket.IPPROTO_IP else info[:16] + bytes(4)
        ancillary = [(level, kind, source)]
        return lambda data, remote: sock.sendmsg((data,), ancillary, 0, remote)

    def read(batch: list[Datagram]) -> None:
        for _ in range(BATCH):
            data, ancillary, _, remote = sock.recvmsg(_READ_BYTES, _ANCILLARY_BYTES)
            # What was queued before this process set the option, as under socket activation, may have none.
            batch.append((data, (remote, reply_from(*ancillary[0]) if ancillary else sock.sendto)))

    return read
