"""Datagrams and records made the slow, plain way that the spec describes."""

import hmac
from dataclasses import asdict
from typing import Any
from zlib import crc32

from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305

from relayd_protocol import layouts, limits
from relayd_protocol.model import Input


def item(kind: int, body: bytes = b"") -> bytes:
    return layouts.ITEM.build({"kind": kind, "size": len(body), "body": body})


def event(kind: str | int, body: bytes = b"", **fields: Any) -> bytes:
    return bytes(layouts.EVENT.build({"kind": kind, "body": fields or body}))


def seat_event(kind: str, player: int, reason: str | int, data: str = "") -> bytes:
    return event(kind, player=player, reason=reason, data=data)


def seal(key: bytes, data: bytes) -> bytes:
    return data + hmac.digest(key, data, "sha256")[: limits.TAG_BYTES]


def encrypt(key: bytes, clear: bytes) -> bytes:
    nonce, text = clear[: limits.CLEAR_BYTES], clear[limits.CLEAR_BYTES :]
    return nonce + ChaCha20Poly1305(key).encrypt(nonce, text, None)


def datagram(kind: str, fields: dict[str, Any], key: bytes | None = None) -> bytes:
    prefix = layouts.PREFIX.build({"version": limits.VERSION, "suite": limits.SUITE_SIGNED, "kind": kind})
    data = prefix + (layouts.PLAIN | layouts.TAGGED)[kind].build(fields)
    return seal(key, data) if key else data


def full_input(each: Input) -> bytes:
    return layouts.INPUT.build(asdict(each))


def digest(previous: int, tick: int, inputs: list[Input]) -> int:
    seed = layouts.DIGEST_SEED.build({"previous_digest": previous, "tick": tick})
    return crc32(seed + b"".join(map(full_input, inputs)))


def frame(before: list[Input], inputs: list[Input], digest: int) -> dict[str, Any]:
    old, new = ({each.player: full_input(each) for each in side} for side in (before, inputs))
    marks, values = [], b""
    for player in sorted(old | new):
        if player not in new:
            marks.append("GONE")
        elif player not in old:
            marks.append("NEW")
            values += new[player]
        elif old[player] != new[player]:
            marks.append("CHANGED")
            values += new[player][4:]
        else:
            marks.append("SAME")
    padding = ["SAME"] * (-len(marks) % 4)
    return {"digest": digest, "count": len(marks), "marks": marks + padding, "values": values}


class Log:
    """Writes records with both chains right, whatever is in them."""

    def __init__(self) -> None:
        self.records: list[bytes] = []
        self._tick = self._digest = self._checksum = 0
        self._inputs: list[Input] = []

    def events(self, *events: bytes) -> "Log":
        return self.add(item(1, self._events(events)))

    def frame(self, inputs: list[Input], *events: bytes) -> "Log":
        self._digest = digest(self._digest, self._tick, inputs)
        body = layouts.FRAME.build(frame(self._inputs, inputs, self._digest))
        self._tick, self._inputs = self._tick + 1, inputs
        return self.add(
            item(3, len(body).to_bytes(2) + body + self._events(events)) if events else item(2, body)
        )

    def add(self, record: bytes) -> "Log":
        self.records.append(record)
        return self

    def _events(self, events: tuple[bytes, ...]) -> bytes:
        self._checksum = crc32(b"".join(events), self._checksum)
        return self._checksum.to_bytes(4) + b"".join(events)
