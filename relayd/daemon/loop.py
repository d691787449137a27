"""The tick loop: one task that moves bytes between the sockets and the core."""

from collections.abc import Callable
from time import monotonic, sleep

import trio

from relayd.core.relay import Relay
from relayd.daemon.udp.plain import BATCH
from relayd.daemon.udp.sockets import Sockets

_NAP_S = 0.0025
"""For this long, datagrams may wait for a deadline or for each other: a wake-up costs as much as ten."""
_WORK_BUDGET_S = 0.002
"""Then the sockets are read again, and other tasks get a turn."""
_TRIO_SLACK_S = 0.001
"""trio's waits are rounded up to a whole millisecond."""


class TickLoop:
    def __init__(
        self,
        relay: Relay,
        sockets: Sockets,
        on_tick: Callable[[float, float], None] = lambda lateness_s, duration_s: None,
        on_turn: Callable[[float], None] = lambda now: None,
    ) -> None:
        """`on_tick` hears, for each room's tick, how long after it was due its last datagram left, and how
        much of that was its own work. `on_turn` is called at least once a second, unless the loop hangs.
        """
        self._relay = relay
        self._sockets = sockets
        self._on_tick = on_tick
        self._on_turn = on_turn
        self._waiting = trio.CancelScope()

    def wake(self) -> None:
        """Call it after acting on the core from another task."""
        self._waiting.cancel()

    async def run(self) -> None:
        while True:
            received = self._turn()
            await trio.lowlevel.checkpoint()
            wait_s = self._relay.deadline - monotonic()
            if wait_s <= 0 or received >= BATCH or self._relay.outgoing:
                continue
            if wait_s > _NAP_S and not received:
                with trio.CancelScope(relative_deadline=wait_s - _TRIO_SLACK_S) as self._waiting:
                    await trio.lowlevel.wait_readable(self._sockets)
            elif not trio.lowlevel.current_statistics().tasks_runnable:
                # A nap that holds the thread ends on time, and costs under half of one through trio.
                sleep(min(wait_s, _NAP_S))

    def _turn(self) -> int:
        """Drains a batch, runs what is due, and sends. Returns the size of the batch."""
        relay, sockets = self._relay, self._sockets
        batch = sockets.receive()
        relay.receive(batch, monotonic())
        if relay.outgoing:
            sockets.send(relay.outgoing)
        now = monotonic()
        stop_at = now + _WORK_BUDGET_S
        while relay.deadline <= now < stop_at:
            due = relay.handle_timer(now)
            sockets.send(relay.outgoing)
            began, now = now, monotonic()
            if due is not None:
                self._on_tick(now - due, now - began)
        self._on_turn(now)
        return len(batch)
