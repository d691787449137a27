"""The relay's process in a simulation: it can be stopped, killed and started again."""

import os
from collections.abc import Callable
from dataclasses import replace
from random import Random
from typing import Any

from relayd.core.directory.interface import Fleet
from relayd.core.monitor import Level, Monitor
from relayd.core.path import Datagram
from relayd.core.policy import Policy
from relayd.core.relay import DATA_PATH_NAMES, Relay
from relayd.testing.disk import Crash, MemoryDisk
from relayd.testing.timeline import Alarm, Timeline

_SOCKET_BUFFER = 4096
_WALL_CLOCK_AT_ZERO = 1_800_000_000


def chosen_data_path() -> str:
    """As for a real relay, RELAYD_DATA_PATH may name it."""
    name = os.environ.get("RELAYD_DATA_PATH", "auto")
    return DATA_PATH_NAMES[0] if name == "auto" else name


class RecordingMonitor(Monitor):
    def __init__(self) -> None:
        super().__init__()
        self.lines: list[dict[str, object]] = []
        self.raise_faults = True

    def note(self, level: Level, event: str, **fields: object) -> None:
        self.lines.append({"level": level, "event": event} | fields)

    def fault(self, error: Exception, **fields: Any) -> None:
        if self.raise_faults:
            raise error
        super().fault(error, **fields)


class Host:
    def __init__(
        self, timeline: Timeline, random: Random, policy: Policy, send: Callable[[Datagram], None]
    ) -> None:
        self.policy = replace(policy, data_path=chosen_data_path())
        self.disk = MemoryDisk(timeline)
        self.monitor = RecordingMonitor()
        self.core: Relay | None = None
        self.wall_clock_error_s = 0.0
        self.died_at: list[float] = []
        self._timeline = timeline
        self._random = random
        self._send = send
        self._alarm = Alarm(timeline, self._run)
        self._buffer: list[Datagram] = []
        self._stalled_until = 0.0
        self.start()

    def wall_clock(self) -> float:
        return _WALL_CLOCK_AT_ZERO + self._timeline.now + self.wall_clock_error_s

    def start(self) -> None:
        """Starts a process on the same disk, unless one is running."""
        if self.core:
            return
        try:
            self.core = Relay(
                self.policy,
                self.disk,
                self.monitor,
                self._timeline.now,
                random_bytes=self._random.randbytes,
                wall_clock=self.wall_clock,
                fleet=self._fleet(),
            )
        except Crash:
            self._die()
            return
        self.wake()

    def _fleet(self) -> Fleet | None:
        return None

    def kill(self) -> None:
        """As SIGKILL would."""
        self._die()

    def _die(self) -> None:
        self.core = None
        self.died_at.append(self._timeline.now)
        self._buffer.clear()
        self.disk.drop_syncs()

    def stop(self) -> None:
        """As SIGTERM would."""
        if core := self.core:
            try:
                core.shut_down()
                self._flush(core)
                self.disk.finish_syncs()
            except Crash:
                pass
        self.kill()

    def lose_power(self) -> None:
        self.kill()
        self.disk.lose_power(self._random)

    def stall(self, seconds: float) -> None:
        """As SIGSTOP would, and SIGCONT that much later."""
        self._stalled_until = self._timeline.now + seconds

    def deliver(self, datagram: Datagram) -> None:
        if self.core and len(self._buffer) < _SOCKET_BUFFER:
            self._buffer.append(datagram)
            self._run()

    def wake(self) -> None:
        """Call it after acting on `core` directly."""
        self._alarm.set(self._timeline.now)

    def _run(self) -> None:
        core, now = self.core, self._timeline.now
        if core and now < self._stalled_until:
            self._alarm.set(self._stalled_until)
        elif core:
            batch, self._buffer = self._buffer, []
            try:
                core.receive(batch, now)
                self._flush(core)
                while (deadline := core.deadline) <= now:
                    core.handle_timer(now)
                    self._flush(core)
                self._alarm.set(deadline)
            except Crash:
                self.kill()

    def _flush(self, core: Relay) -> None:
        for datagram in core.outgoing:
            self._send(datagram)
        core.outgoing.clear()
