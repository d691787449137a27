"""What all parts of one relay share."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from relayd.core.monitor import Monitor
from relayd.core.policy import Policy
from relayd.core.room.schedule import Slots
from relayd.core.storage.store import Store

Path = tuple[tuple[str, int], Any]
"""A peer's host and port, and the shell's own handle for the way back to it."""
Datagram = tuple[bytes, Path]


@dataclass(frozen=True, slots=True)
class Context:
    policy: Policy
    store: Store
    monitor: Monitor
    random_bytes: Callable[[int], bytes]
    wall_clock: Callable[[], float]
    """Unix time. Only tickets and the dates in journals depend on it."""
    outbox: list[Datagram] = field(default_factory=list)
    slots: Slots = field(default_factory=Slots)
