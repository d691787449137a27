"""Compares frames between versions."""

import hashlib
import json


def fingerprint(frames):
    """Names its fields one by one, so that it stays the same when a frame gains another."""
    seen = [
        [
            frame.tick,
            frame.digest,
            [[each.player, each.move_x, each.move_y, each.action, each.extra.hex()] for each in frame.inputs],
            [[each.kind, each.player, each.reason] for each in frame.events],
            [[each.player, each.data.hex()] for each in frame.commands],
        ]
        for frame in frames
    ]
    return hashlib.sha256(json.dumps(seen).encode()).hexdigest()
