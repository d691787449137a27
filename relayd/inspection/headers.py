"""Finds the UDP datagram behind a packet's link and IP headers, or names what is there instead."""

import socket
from typing import NamedTuple

import dpkt

from relayd_protocol.address import join_address

_ETHERNET, _RAW_IP, _SLL, _SLL2 = 1, 101, 113, 276
COMMON_LINK_TYPES = (_ETHERNET, _RAW_IP, _SLL, _SLL2)
_ETHER_TYPE_AT = {_ETHERNET: (12, 14), _SLL: (14, 16), _SLL2: (0, 20)}
"""By link type: where its header has an EtherType, and where the header ends."""
_IP_AT = {0: 4, 108: 4} | dict.fromkeys((12, 14, _RAW_IP, 228, 229), 0)
"""By link type: where the IP header starts. The first two are BSD's loopback."""
_PPPOE_HEADER_BYTES = 6
_PPP_AT = {9: 0, 50: 0, 51: _PPPOE_HEADER_BYTES}
"""By link type: where the PPP header starts."""
_LINK_TYPE_NAMES = {number: name[4:] for name, number in vars(dpkt.pcap).items() if name.startswith("DLT_")}

_IP_ETHER_TYPES = (0x0800, 0x86DD)
_VLAN_TAGS = (0x8100, 0x88A8, 0x9100)
_ARP, _MPLS, _PPPOE = 0x0806, 0x8847, 0x8864
_LARGEST_LLC_LENGTH = 1500
_PPP_ADDRESS = b"\xff\x03"
_PPP_IP_PROTOCOLS = (0x21, 0x57)
_IP_VERSIONS = {4: (dpkt.ip.IP, socket.AF_INET), 6: (dpkt.ip6.IP6, socket.AF_INET6)}
_TUNNELS = {4: "an IP-in-IP", 41: "an IPv6-in-IP", 47: "a GRE", 50: "an IPsec", 115: "an L2TP"}
_UDP_HEADER_BYTES = 8
_NOT_UDP = "not UDP"
_DAMAGED = "cut short or damaged in the headers"


class Udp(NamedTuple):
    source: str
    target: str
    payload: bytes
    whole: bool


def find_udp(link_type: int, packet: bytes) -> Udp | str:
    """The packet's datagram, or else why there is none."""
    try:
        ip = _find_ip(link_type, packet)
    except IndexError:
        return _DAMAGED
    return ip if isinstance(ip, str) else _udp_in(ip)


def _find_ip(link_type: int, packet: bytes) -> bytes | str:
    if link_type in _IP_AT:
        return packet[_IP_AT[link_type] :]
    if link_type in _PPP_AT:
        return _ip_in_ppp(packet[_PPP_AT[link_type] :])
    if link_type in _ETHER_TYPE_AT:
        return _ip_by_ether_type(packet, *_ETHER_TYPE_AT[link_type])
    name = f" ({_LINK_TYPE_NAMES[link_type]})" if link_type in _LINK_TYPE_NAMES else ""
    return _unread(f"of link type {link_type}{name}")


def _ip_by_ether_type(packet: bytes, type_at: int, start: int) -> bytes | str:
    while (ether_type := packet[type_at] << 8 | packet[type_at + 1]) in _VLAN_TAGS:
        type_at, start = start + 2, start + 4
    if ether_type in _IP_ETHER_TYPES:
        return packet[start:]
    if ether_type == _PPPOE:
        return _ip_in_ppp(packet[start + _PPPOE_HEADER_BYTES :])
    if ether_type == _MPLS:
        while not packet[start + 2] & 1:  # the bit that marks the last label
            start += 4
        ip = packet[start + 4 :]
        return ip if ip[0] >> 4 in _IP_VERSIONS else _unread("inside an MPLS pseudowire")
    if ether_type == _ARP:
        return _NOT_UDP
    return _unread("of 802.2 LLC" if ether_type <= _LARGEST_LLC_LENGTH else f"of EtherType {ether_type:#06x}")


def _ip_in_ppp(ppp: bytes) -> bytes | str:
    ppp = ppp.removeprefix(_PPP_ADDRESS)
    size = 1 if ppp[0] & 1 else 2  # the protocol's last byte is odd, and a leading zero may be left out
    protocol = int.from_bytes(ppp[:size])
    return ppp[size:] if protocol in _PPP_IP_PROTOCOLS else _unread(f"of PPP protocol {protocol:#06x}")


def _udp_in(packet: bytes) -> Udp | str:
    try:
        header, family = _IP_VERSIONS[packet[0] >> 4]
        ip = header(packet)
    except Exception:  # dpkt does not say what it raises for bad bytes
        return _DAMAGED
    protocol = getattr(ip, "p", socket.IPPROTO_ESP)  # dpkt sets none when IPv6's headers end in ESP
    if protocol != socket.IPPROTO_UDP:
        return _unread(f"inside {_TUNNELS[protocol]} tunnel") if protocol in _TUNNELS else _NOT_UDP
    udp = ip.data
    if not isinstance(udp, dpkt.udp.UDP) or udp.ulen < _UDP_HEADER_BYTES:
        return "a later IP fragment, or cut short in the UDP header"
    size = udp.ulen - _UDP_HEADER_BYTES
    source = join_address(socket.inet_ntop(family, ip.src), udp.sport)
    target = join_address(socket.inet_ntop(family, ip.dst), udp.dport)
    return Udp(source, target, bytes(udp.data[:size]), len(udp.data) >= size)


def _unread(what: str) -> str:
    return f"{what}, which this tool does not read"
