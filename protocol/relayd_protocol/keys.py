"""Suite 1: HKDF-SHA256 for the keys, HMAC-SHA256 cut to 16 bytes for the tags."""

import hmac
from hashlib import sha256
from hmac import compare_digest
from typing import NamedTuple

from relayd_protocol.limits import TAG_BYTES

OPEN_SECRET = bytes(32)
"""Stands in for a ticket's signature in open mode."""

_CUT, _SIGNED, _TAG = slice(TAG_BYTES), slice(-TAG_BYTES), slice(-TAG_BYTES, None)
_INNER_PAD = bytes(byte ^ 0x36 for byte in range(256))
_OUTER_PAD = bytes(byte ^ 0x5C for byte in range(256))


class Signer:
    """HMAC under one key of at most 64 bytes. Two pre-keyed states cost half of `hmac.digest`."""

    __slots__ = ("_inner", "_outer")

    def __init__(self, key: bytes) -> None:
        block = key.ljust(64, b"\0")
        self._inner = sha256(block.translate(_INNER_PAD))
        self._outer = sha256(block.translate(_OUTER_PAD))

    def seal(self, data: bytes) -> bytes:
        """The data, followed by its tag."""
        inner = self._inner.copy()
        inner.update(data)
        outer = self._outer.copy()
        outer.update(inner.digest())
        return data + outer.digest()[_CUT]

    def verifies(self, datagram: bytes) -> bool:
        inner = self._inner.copy()
        inner.update(datagram[_SIGNED])
        outer = self._outer.copy()
        outer.update(inner.digest())
        return compare_digest(outer.digest()[_CUT], datagram[_TAG])


def hkdf(secret: bytes, salt: bytes, label: bytes) -> bytes:
    """RFC 5869, for one block of output."""
    return hmac.digest(hmac.digest(salt, secret, "sha256"), label + b"\x01", "sha256")


class Keys(NamedTuple):
    """What one handshake yields. Each direction counts its sequence on from its sender's nonce."""

    up: Signer
    down: Signer
    up_sequence: int
    down_sequence: int


def connection_keys(secret: bytes, client_nonce: bytes, server_nonce: bytes) -> Keys:
    salt = client_nonce + server_nonce
    return Keys(
        Signer(hkdf(secret, salt, b"relayd 1 up")),
        Signer(hkdf(secret, salt, b"relayd 1 down")),
        int.from_bytes(client_nonce[:4]),
        int.from_bytes(server_nonce[:4]),
    )


def resume_key(secret: bytes, instance: bytes) -> bytes:
    """Free of the nonces, so that a client whose WELCOME was lost is known when it knocks again."""
    return hkdf(secret, instance, b"relayd 1 resume")
