"""The relay's UDP sockets, read and written a batch at a time."""

import select
import socket
import struct
from collections import defaultdict
from collections.abc import Sequence
from operator import itemgetter

from relayd.core.path import Datagram
from relayd.daemon.udp.batch import BATCH, BatchSocket
from relayd_protocol.address import join_address, split_address

_BUFFER_BYTES = 4 << 20
_SO_MEMINFO = 55  # Python has no name for it
_MEMINFO = struct.Struct("9I")
_DATA = itemgetter(0)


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
            error.filename = address
            raise
    return sockets


class Sockets:
    def __init__(self, sockets: Sequence[socket.socket]) -> None:
        self.totals: dict[str, int] = defaultdict(int)
        """datagrams_in, bytes_in, datagrams_out, bytes_out and send_failures."""
        self._sockets = sockets
        self._epoll = select.epoll()
        self._batched = [self._prepare(sock) for sock in sockets]

    @property
    def addresses(self) -> list[str]:
        return [join_address(*sock.getsockname()[:2]) for sock in self._sockets]

    def fileno(self) -> int:
        """Readable while any of the sockets is."""
        return self._epoll.fileno()

    def _prepare(self, sock: socket.socket) -> BatchSocket:
        sock.setblocking(False)
        for option in (socket.SO_RCVBUF, socket.SO_SNDBUF):
            # systemd may have passed a larger buffer than this process is allowed to ask for.
            if sock.getsockopt(socket.SOL_SOCKET, option) < _BUFFER_BYTES:
                sock.setsockopt(socket.SOL_SOCKET, option, _BUFFER_BYTES)
        self._epoll.register(sock, select.EPOLLIN)
        return BatchSocket(sock)

    def receive(self) -> list[Datagram]:
        """What is waiting, up to a batch from each socket."""
        batch: list[Datagram] = []
        for sock in self._batched:
            batch += sock.receive()
        if batch:
            self.totals["datagrams_in"] += len(batch)
            self.totals["bytes_in"] += sum(map(len, map(_DATA, batch)))
        return batch

    def send(self, outgoing: list[Datagram]) -> None:
        """Empties the list. A datagram that the kernel refuses is lost like any other."""
        self.totals["datagrams_out"] += len(outgoing)
        self.totals["bytes_out"] += sum(map(len, map(_DATA, outgoing)))
        while outgoing:
            for sock in self._batched:
                if refused := sock.send(outgoing[:BATCH]):
                    self.totals["send_failures"] += refused
            del outgoing[:BATCH]

    def kernel_drops(self) -> int | None:
        """Datagrams that the kernel dropped because they were not read in time. None if it does not say."""
        infos = (sock.getsockopt(socket.SOL_SOCKET, _SO_MEMINFO, _MEMINFO.size) for sock in self._sockets)
        try:
            return sum(_MEMINFO.unpack(info)[-1] for info in infos)
        except (OSError, struct.error):  # emulators and sandboxes refuse the option, or return fewer bytes
            return None

    def close(self) -> None:
        self._epoll.close()
        for sock in self._sockets:
            sock.close()
