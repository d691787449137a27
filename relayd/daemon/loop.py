"""The tick loop: one task that moves bytes between the sockets and the core."""

from collections.abc import Callable
from time import monotonic

import trio

from relayd.core.relay import Relay
from relayd.daemon.sockets import BATCH, Sockets

_NAP_S = 0.0025
"""With a deadline this close, datagrams wait for it: a wake-up costs as much as ten of them."""
_WORK_BUDGET_S = 0.002
"""Then the sockets are read again, and other tasks get a turn."""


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
            backlog = self._turn()
            wait_s = self._relay.deadline - monotonic()
            if backlog or wait_s <= 0:
                await trio.lowlevel.checkpoint()
                continue
            with trio.CancelScope(relative_deadline=wait_s) as self._waiting:
                if wait_s < _NAP_S:
                    await trio.sleep_forever()
                else:
                    await trio.lowlevel.wait_readable(self._sockets)

    def _turn(self) -> bool:
        """Drains a batch, runs what is due, and sends. Returns whether more datagrams may be waiting."""
        relay, sockets = self._relay, self._sockets
        batch = sockets.receive()
        relay.receive(batch, monotonic())
        if relay.outbox:
            sockets.send(relay.outbox)
        now = monotonic()
        stop_at = now + _WORK_BUDGET_S
        while relay.deadline <= now < stop_at:
            due = relay.handle_timer(now)
            sockets.send(relay.outbox)
            began, now = now, monotonic()
            if due is not None:
                self._on_tick(now - due, now - began)
        self._on_turn(now)
        return len(batch) >= BATCH
