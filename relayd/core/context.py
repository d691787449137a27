"""What all parts of one relay share."""

from collections.abc import Callable
from dataclasses import dataclass

from relayd.core.monitor import Monitor
from relayd.core.path import Datagram
from relayd.core.policy import Policy
from relayd.core.storage.store import Store


@dataclass(frozen=True, slots=True)
class Context:
    policy: Policy
    store: Store
    monitor: Monitor
    random_bytes: Callable[[int], bytes]
    wall_clock: Callable[[], float]
    """Unix time. Only tickets and the dates in journals depend on it."""
    outgoing: list[Datagram]
