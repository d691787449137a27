"""The UDP datagrams in a pcap or pcapng file."""

import socket
from collections import Counter
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

import dpkt
from pcapng import FileScanner, blocks

from relayd_protocol.address import join_address
from relayd_protocol.errors import DecodeError

_PCAPNG = b"\n\r\r\n"
_PCAP = {magic.to_bytes(4) for magic in dpkt.pcap.MAGIC_TO_PKT_HDR}
_LARGEST_PACKET = 1 << 18
_LARGEST_BLOCK = 1 << 24
_ETHERNET, _RAW_IP, _SLL, _SLL2 = 1, 101, 113, 276
_LINKS: dict[int, tuple[int | None, int]] = {
    **dict.fromkeys((0, 108), (None, 4)),  # BSD loopback
    **dict.fromkeys((12, 14, _RAW_IP, 228, 229), (None, 0)),
    _ETHERNET: (12, 14),
    _SLL: (14, 16),
    _SLL2: (0, 20),
}
"""By link type: where its header names the next protocol, if it does, and where the header ends."""
COMMON_LINKS = (_ETHERNET, _RAW_IP, _SLL, _SLL2)
_VLAN_TAGS = (b"\x81\x00", b"\x88\xa8", b"\x91\x00")
_IP = (b"\x08\x00", b"\x86\xdd")
_IP_VERSIONS = {4: (dpkt.ip.IP, socket.AF_INET), 6: (dpkt.ip6.IP6, socket.AF_INET6)}
_UDP_HEADER_BYTES = 8


class Udp(NamedTuple):
    source: str
    target: str
    payload: bytes
    whole: bool


class Packet(NamedTuple):
    number: int
    """Counted from 1 over all of the file's packets, as Wireshark does."""
    time_s: float
    """Since the first packet."""
    udp: Udp


def is_capture(start: bytes) -> bool:
    return start[:4] == _PCAPNG or start[:4] in _PCAP


class Capture:
    """Iterate over it once. It stops at a torn tail, and raises DecodeError at damage."""

    def __init__(self, stream: BinaryIO) -> None:
        self.packets = 0
        self.skipped: Counter[str] = Counter()
        """Packets that gave no UDP datagram, by cause."""
        self.torn = False
        self._stream = stream

    def __iter__(self) -> Iterator[Packet]:
        start = None
        for link_type, time_s, data in self._frames():
            self.packets += 1
            start = time_s if start is None else start
            udp = find_udp(link_type, data)
            if isinstance(udp, Udp):
                yield Packet(self.packets, time_s - start, udp)
            else:
                self.skipped[udp] += 1

    def _frames(self) -> Iterator[tuple[int, float, bytes]]:
        self._stream.seek(0)
        in_blocks = self._stream.read(4) == _PCAPNG
        read, largest = (_pcapng_frames, _LARGEST_BLOCK) if in_blocks else (_pcap_frames, _LARGEST_PACKET)
        source = _Source(self._stream, largest)
        whole_to = 0
        try:
            for frame in read(source):
                whole_to = source.tell()
                if frame:
                    yield frame
        except EOFError:
            self.torn = source.tell() > whole_to
        except OSError:
            raise
        except Exception:  # neither library says what it raises for bad bytes
            raise DecodeError(f"the capture is damaged after packet {self.packets}") from None


class _Source:
    """Keeps a damaged length from being allocated, and a short read from passing for a packet."""

    def __init__(self, stream: BinaryIO, largest: int) -> None:
        stream.seek(0)
        self._largest = largest
        self.tell = stream.tell
        self._stream = stream

    def read(self, size: int) -> bytes:
        if not 0 <= size <= self._largest:
            raise ValueError(size)
        data = self._stream.read(size)
        if len(data) < size:
            raise EOFError
        return data


def _pcap_frames(source: _Source) -> Iterator[tuple[int, float, bytes] | None]:
    """Each packet's link type, time and bytes, and None after any other whole part of the file."""
    reader = dpkt.pcap.Reader(source)
    yield None
    for time_s, data in reader:
        yield reader.datalink() & 0xFFFF, float(time_s), data  # the high bits describe a trailing checksum


def _pcapng_frames(source: _Source) -> Iterator[tuple[int, float, bytes] | None]:
    time_s = 0.0
    for block in FileScanner(source):
        if isinstance(block, blocks.BasePacketBlock):
            time_s = getattr(block, "timestamp", time_s)  # a simple packet block has none
            yield block.interface.link_type, time_s, block.packet_data
        else:
            yield None


def find_udp(link_type: int, frame: bytes) -> Udp | str:
    """The datagram in a link's frame, or else why there is none."""
    if link_type not in _LINKS:
        return f"of link type {link_type}, which this tool does not read"
    type_at, start = _LINKS[link_type]
    if type_at is not None:
        while frame[type_at : type_at + 2] in _VLAN_TAGS:
            type_at, start = start + 2, start + 4
        if len(frame) >= start and frame[type_at : type_at + 2] not in _IP:
            return "not UDP"
    try:
        header, family = _IP_VERSIONS[frame[start] >> 4]
        ip = header(frame[start:])
    except Exception:
        return "cut short or damaged in the headers"
    if getattr(ip, "p", None) != socket.IPPROTO_UDP:
        return "not UDP"
    udp = ip.data
    if not isinstance(udp, dpkt.udp.UDP) or udp.ulen < _UDP_HEADER_BYTES:
        return "a later IP fragment, or cut short in the UDP header"
    size = udp.ulen - _UDP_HEADER_BYTES
    source = join_address(socket.inet_ntop(family, ip.src), udp.sport)
    target = join_address(socket.inet_ntop(family, ip.dst), udp.dport)
    return Udp(source, target, bytes(udp.data[:size]), len(udp.data) >= size)
