"""One UDP socket, a datagram to a system call."""

import socket

from relayd.core.path import Datagram, Path
from relayd_protocol.limits import DATAGRAM_BYTES

BATCH = 256
"""The most that one `receive` returns."""
_READ_BYTES = DATAGRAM_BYTES + 8
"""More than is allowed, so that an oversized datagram shows as one."""
_INFO_BYTES = socket.CMSG_SPACE(20)
_INTERFACE_AT = {socket.AF_INET: 0, socket.AF_INET6: 16}
"""In the packet info."""


class PlainSocket:
    def __init__(self, sock: socket.socket) -> None:
        self._socket = sock

    def receive(self) -> tuple[list[Datagram], int]:
        """What is waiting, and its bytes."""
        batch, at = list[Datagram](), _INTERFACE_AT[self._socket.family]
        while len(batch) < BATCH:
            try:
                data, infos, _, peer = self._socket.recvmsg(_READ_BYTES, _INFO_BYTES)
            except OSError:
                break
            # The reply keeps the local address, and routing still chooses its way out.
            local = [(level, kind, info[:at] + bytes(4) + info[at + 4 :]) for level, kind, info in infos]
            batch.append((data, Path("udp", peer[0].partition("%")[0], peer[1], (self, peer, local))))
        return batch, sum(len(data) for data, _ in batch)

    def send(self, datagrams: list[Datagram]) -> tuple[int, int]:
        """Sends those that are for this socket. Returns their bytes, and how many the kernel refused."""
        size = refused = 0
        for data, path in datagrams:
            owner, peer, local = path.route
            if owner is self:
                size += len(data)
                try:
                    self._socket.sendmsg([data], local, 0, peer)
                except OSError:
                    refused += 1
        return size, refused
