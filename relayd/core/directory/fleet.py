"""How a node reaches its directory.

Work that needs the directory is a job: a coroutine that awaits nothing else. A node runs its jobs one at a
time, beside the tick loop, so only ticks and resumes can happen while one waits.
"""

import math
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from relayd.core.directory.interface import Directory, Lifetimes
from relayd.core.directory.memory import MemoryDirectory

Job = Callable[[], Awaitable[None]]


@dataclass(frozen=True, slots=True)
class Fleet:
    directory: Directory
    address: str
    """This node's."""
    clock: Callable[[], float]
    """The `now` of the rest of the core, for a job that has waited."""
    run: Callable[[Job], None]
    """Runs a job once those before it have finished."""


def run_at_once(job: Job) -> None:
    """For a job that has nothing to wait for."""
    for _ in job().__await__():
        raise RuntimeError("a job waited")


def fleet_of_one(clock: Callable[[], float], address: str = "") -> Fleet:
    return Fleet(MemoryDirectory(clock, Lifetimes(lease_s=math.inf)), address, clock, run_at_once)
