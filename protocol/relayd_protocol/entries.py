"""A journal's framing: the header, checksummed entries, and finding a checkpoint without an index."""

import struct
from binascii import crc_hqx
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import NamedTuple, Protocol
from zlib import crc32

from relayd_protocol import checkpoint, layouts, wire
from relayd_protocol.codes import EntryKind
from relayd_protocol.errors import DecodeError
from relayd_protocol.limits import JOURNAL_VERSION

_HEADER = wire.packer(layouts.JOURNAL_HEADER)
FIRST_ENTRY = _HEADER.size
_HEAD = struct.Struct(">IH")  # kind and size as one word, since struct has no 24-bit field
_CRC_BYTES = 4
OVERHEAD = _HEAD.size + _CRC_BYTES
_BLOCK_BYTES = 16384


class NotAJournal(DecodeError):
    """The file is empty, foreign or of a newer version."""


class Readable(Protocol):
    @property
    def size(self) -> int: ...
    def read(self, offset: int, size: int) -> bytes: ...


def encode_header(marker: bytes) -> bytes:
    return _with_crc(_HEADER.pack(layouts.JOURNAL_MAGIC, JOURNAL_VERSION, marker, 0)[:-_CRC_BYTES])


def read_marker(file: Readable) -> bytes:
    """Checks the header, and returns the marker that starts this journal's checkpoints."""
    header = file.read(0, _HEADER.size)
    if not header:
        raise NotAJournal("the file is empty")
    if not header.startswith(layouts.JOURNAL_MAGIC):
        raise NotAJournal("the file is not a relayd journal")
    if len(header) < _HEADER.size:
        raise NotAJournal("the file ends inside the journal's header")
    _, version, marker, _ = _HEADER.unpack(header)
    if version > JOURNAL_VERSION:
        raise NotAJournal(f"the journal has the newer version {version}; this relayd reads {JOURNAL_VERSION}")
    if header != encode_header(marker):
        raise DecodeError("the journal's header fails its checksum")
    return bytes(marker)


def encode_entry(kind: int, body: bytes = b"") -> bytes:
    entry = _encode_head(kind << 24 | len(body)) + body
    return entry + crc32(entry).to_bytes(_CRC_BYTES)


@lru_cache(maxsize=1024)
def _encode_head(word: int) -> bytes:
    return _HEAD.pack(word, crc_hqx(word.to_bytes(4), 0xFFFF))


def _with_crc(data: bytes) -> bytes:
    return data + crc32(data).to_bytes(_CRC_BYTES)


def read_entries(file: Readable, offset: int = FIRST_ENTRY) -> Iterator[tuple[int, bytes, int]]:
    """The kind, body and end offset of each whole entry. Stops at a torn tail, and raises at damage."""
    block, at, needed = b"", 0, _HEAD.size
    while True:
        if len(block) - at < needed:
            block, at = file.read(offset, max(needed, _BLOCK_BYTES)), 0
            if len(block) < needed:
                return
        word, head_crc = _HEAD.unpack_from(block, at)
        if head_crc != crc_hqx(block[at : at + 4], 0xFFFF):
            if _only_zeros(file, offset + _HEAD.size - 1):
                return
            raise DecodeError(f"the kind or length of the entry at byte {offset} is damaged")
        needed = (word & 0xFFFFFF) + OVERHEAD
        end = at + needed - _CRC_BYTES
        if end + _CRC_BYTES > len(block):
            continue
        crc, stored = crc32(block[at:end]).to_bytes(_CRC_BYTES), block[end : end + _CRC_BYTES]
        if crc != stored:
            if crc.startswith(stored.rstrip(b"\0")) and _only_zeros(file, offset + needed):
                return
            raise DecodeError(f"the entry at byte {offset} fails its checksum")
        offset += needed
        yield word >> 24, block[at + _HEAD.size : end], offset
        at, needed = end + _CRC_BYTES, _HEAD.size


def _only_zeros(file: Readable, offset: int) -> bool:
    """After a power cut, a file system may leave zeros where the last writes should be."""
    return not any(file.read(at, _BLOCK_BYTES).strip(b"\0") for at in range(offset, file.size, _BLOCK_BYTES))


class Landmark(NamedTuple):
    """Where a checkpoint is in the file and in the log."""

    records: int
    tick: int
    body: bytes
    end: int


def find_checkpoint(file: Readable, marker: bytes, fits: Callable[[Landmark], bool]) -> Landmark | None:
    """Bisects the file for the last checkpoint that fits. Those that fit must come first."""
    best, low, high = None, FIRST_ENTRY, file.size
    while low < high:
        middle = (low + high) // 2
        found = _next_checkpoint(file, marker, middle, high)
        if found and fits(found):
            best, low = found, found.end
        else:
            high = middle
    return best


def _next_checkpoint(file: Readable, marker: bytes, start: int, stop: int) -> Landmark | None:
    for offset in range(start, stop, _BLOCK_BYTES):
        size = min(_BLOCK_BYTES, stop - offset) + len(marker) - 1
        at = file.read(offset + _HEAD.size, size).find(marker)
        if at >= 0:
            for kind, body, end in read_entries(file, offset + at):
                if kind != EntryKind.CHECKPOINT:
                    break
                _, records, tick, *_ = wire.unpack(checkpoint.HEAD, body)
                return Landmark(records, tick, body, end)
            break
    return None
