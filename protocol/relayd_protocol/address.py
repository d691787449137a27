"""Addresses as people type them: HOST:PORT, with an IPv6 host in brackets."""

import re

from relayd_protocol.errors import invalid
from relayd_protocol.limits import U16

_ADDRESS = re.compile(r"(?:\[([0-9A-Za-z:.%_-]+)\]|([\w.-]+)):([0-9]{1,5})")


def split_address(address: str) -> tuple[str, int]:
    parts = _ADDRESS.fullmatch(address.strip()) if isinstance(address, str) and len(address) < 256 else None
    if not parts or int(parts[3]) > U16:
        raise invalid(
            f"address must be HOST:PORT or [IPV6]:PORT with a port up to {U16}, not {address!r:.80}"
        )
    return parts[1] or parts[2], int(parts[3])


def join_address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
