"""The relay core's whole boundary: `receive`, `handle_timer`, `outbox` and `deadline`."""

from collections.abc import Iterable

from relayd.core.context import Context, Datagram
from relayd.core.directory.fleet import Fleet, fleet_of_one
from relayd.core.reception import Reception
from relayd.core.registration import Registration
from relayd.core.rooms import Rooms
from relayd.core.uplink import Uplink
from relayd_protocol.datagrams import UP, UP_PREFIX
from relayd_protocol.limits import DATAGRAM_BYTES, TAG_BYTES

_PREFIX = slice(len(UP_PREFIX))
_UP_SIZES = frozenset(range(UP.size + TAG_BYTES, DATAGRAM_BYTES + 1))
_CHORE_GAP_S = 0.001
_HANDSHAKES_PER_CHORE = 2
_STARVED_S = 0.01
"""On an overloaded relay a tick is always due, and players must still be able to resume."""


class Relay:
    def __init__(self, context: Context, now: float, fleet: Fleet | None = None) -> None:
        """Recovers the rooms that the last process left in the store. With no fleet, the node is alone."""
        fleet = fleet or fleet_of_one(lambda: self._upkept_at)
        self.context = context
        self.outbox = context.outbox
        """Datagrams to send. The shell empties it after each call."""
        self.rooms = Rooms(context)
        self.registration = Registration(self.rooms, fleet)
        self.reception = Reception(self.rooms, self.registration, fleet)
        self._gate = self.reception.gate
        self._uplink = Uplink(self.rooms)
        self._upkept_at = self._chores_at = self._tidy_at = now
        self.rooms.recover(now)

    def receive(self, datagrams: Iterable[Datagram], now: float) -> None:
        now_us, uplink = int(now * 1e6), self._uplink.receive
        for data, path in datagrams:
            if data[_PREFIX] == UP_PREFIX and len(data) in _UP_SIZES:
                dropped = uplink(data, path, now, now_us)
            else:
                dropped = self._gate.receive(data, path, now)
            if dropped:
                self.context.monitor.drop(dropped)

    @property
    def deadline(self) -> float:
        """When `handle_timer` next has work."""
        return min(self.rooms.deadline, self._upkeep_at())

    def _upkeep_at(self) -> float:
        has_chores = self._gate.queue or self.rooms.repairs.rounds
        return min(self._chores_at, self._tidy_at) if has_chores else self._tidy_at

    def handle_timer(self, now: float) -> float | None:
        """Does one piece of the work that is due, ticks first. After a tick, returns when it was due."""
        starved = now - self._upkept_at > _STARVED_S and self._upkeep_at() <= now
        if self.rooms.deadline <= now and not starved:
            return self.rooms.pulse_next(now)
        self._upkept_at = now
        try:
            if self._tidy_at <= now:
                self._tidy(now)
            elif self._chores_at <= now:
                self._do_chores(now)
        except Exception as error:
            self.context.monitor.fault(error)
        return None

    def _tidy(self, now: float) -> None:
        self._tidy_at = now + 1
        self._gate.expire(now)
        self.rooms.members.expire(now)
        self.context.store.tidy(self.context.wall_clock())
        self.reception.renew_soon()

    def _do_chores(self, now: float) -> None:
        """Handshakes and repairs, in doses too small to make a tick late."""
        self._chores_at = now + _CHORE_GAP_S
        for _ in range(min(_HANDSHAKES_PER_CHORE, len(self._gate.queue))):
            self._gate.work()
        self.rooms.repairs.work(now)
