"""Hex as people paste it: plain, separated, as source code, or as a dump with offsets and text."""

import re

from relayd_protocol.errors import DecodeError
from relayd_protocol.limits import U16

_OFFSET = re.compile(r"(?:0x)?([0-9a-f]{4,8})(?::\s+|\s+(?=[0-9a-f]{2}(?:\s|$))|$)")
_FIRST_LINE = re.compile(r"(?:0x)?[0-9a-f]{4,8}(?::\s|\s\s+[0-9a-f]{2}\s)|0{6,8} [0-9a-f]{2}\s")
_TWO_HALVES = re.compile(r"(?:[0-9a-f]{2} ){8}(?: [0-9a-f]{2}(?!\S)){1,8}")
_SEPARATORS = re.compile(r"[\s:,;\-\[\]{}]+")


def parse_hex(text: str) -> bytes:
    lines = [line.strip() for line in text.lower().splitlines() if line.strip()]
    if len(lines) > 1 and _FIRST_LINE.match(lines[1]) and not _FIRST_LINE.match(lines[0]):
        del lines[0]  # tcpdump's summary of the packet
    data = _dump(lines) if lines and _FIRST_LINE.match(lines[0]) else _plain(" ".join(lines))
    if not data:
        raise DecodeError("there are no hex digits")
    return data


def _plain(text: str) -> bytes:
    data = bytearray()
    for word in _SEPARATORS.split(text.replace("\\x", " 0x")):
        digits = word.removeprefix("0x")
        try:
            data += bytes.fromhex(digits.zfill(2) if digits and digits != word else digits)
        except ValueError:
            raise DecodeError(f"{word[:40]!r} is not whole bytes in hex") from None
    return bytes(data)


def _dump(lines: list[str]) -> bytes:
    """The dumps of Wireshark, `xxd`, `hexdump -C` and `tcpdump -x`. A line of `*` repeats the one before."""
    data, row, repeating, start = bytearray(), b"", False, None
    for line in lines:
        if line == "*":
            repeating = True
            continue
        head = _OFFSET.match(line)
        if not head:
            raise DecodeError(f"the line {line[:40]!r} has no offset, and the dump's first has one")
        start = int(head[1], 16) if start is None else start
        offset = int(head[1], 16) - start
        if repeating and row and offset <= U16:
            data += row * ((offset - len(data)) // len(row))
        if offset != len(data):
            raise DecodeError(f"the dump's line at offset {head[1]} does not follow the line before")
        rest = line[head.end() :]
        # The column of text may look like hex too. Only the wider gap before it tells them apart.
        halves = _TWO_HALVES.match(rest)
        row, repeating = _plain(halves[0] if halves else rest.partition("  ")[0]), False
        data += row
    return bytes(data)
