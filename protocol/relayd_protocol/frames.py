"""The digest, and a frame as its difference from the frame before.

Inputs stay encoded here. An input starts with its big-endian player id, so bytes sort in player order.
"""

from functools import lru_cache
from zlib import crc32

from relayd_protocol import layouts, wire
from relayd_protocol.codes import Mark
from relayd_protocol.errors import DecodeError

_SEED = wire.packer(layouts.DIGEST_SEED)
_HEAD = wire.packer(layouts.FRAME)
# Plain integers: looking up an enum member costs more than the rest of a mark's work.
_SAME, _CHANGED, _GONE, _NEW = map(int, Mark)


def chain_digest(previous: int, tick: int, inputs: list[bytes]) -> int:
    return crc32(_SEED.pack(previous, tick) + b"".join(inputs))


def encode_frame(before: list[bytes], inputs: list[bytes], digest: int) -> bytes:
    marks = at = 0
    count = known = len(before)
    values = []
    for new in inputs:
        if at < known and before[at] == new:
            marks <<= 2
            at += 1
            continue
        player = new[:4]
        while at < known and before[at] < player:
            marks = marks << 2 | _GONE
            at += 1
        if at == known or not before[at].startswith(player):
            marks = marks << 2 | _NEW
            values.append(new)
            count += 1
        elif before[at] == new:
            marks <<= 2
            at += 1
        else:
            marks = marks << 2 | _CHANGED
            values.append(new[4:])
            at += 1
    for _ in range(at, known):
        marks = marks << 2 | _GONE
    padded = marks << 2 * (-count % 4)
    return _HEAD.pack(digest, count) + padded.to_bytes((count + 3) // 4) + b"".join(values)


def decode_frame(before: list[bytes], body: bytes, input_size: int) -> tuple[list[bytes], int]:
    """The full inputs, and the digest that the frame states."""
    if len(body) < _HEAD.size:
        raise DecodeError("a frame is cut short")
    digest, count = _HEAD.unpack_from(body)
    at = _HEAD.size + (count + 3) // 4
    changes, known = _changes(count, body[_HEAD.size : at])
    if known != len(before):
        raise DecodeError(f"a frame builds on {known} inputs, and the one before it has {len(before)}")
    inputs = before.copy()
    for index, mark in changes:
        if mark == _CHANGED:
            inputs[index] = inputs[index][:4] + body[at : (at := at + input_size - 4)]
        elif mark == _NEW:
            inputs.insert(index, body[at : (at := at + input_size)])
        else:
            del inputs[index]
    if at != len(body):
        raise DecodeError("a frame's values do not match its marks")
    return inputs, digest


@lru_cache(maxsize=2048)
def _changes(count: int, packed: bytes) -> tuple[tuple[tuple[int, int], ...], int]:
    """The edits that the marks make to the inputs before, and how many of those they expect."""
    marks = [byte >> shift & 3 for byte in packed for shift in (6, 4, 2, 0)][:count]
    edits, index = [], 0
    for mark in marks:
        if mark != _SAME:
            edits.append((index, mark))
        index += mark != _GONE
    return tuple(edits), count - marks.count(_NEW)
