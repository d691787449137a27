"""Compares the players' state hashes, tick by tick, and names those who diverged."""

from collections import deque
from collections.abc import Iterable

from relayd.core.room.log import RoomLog
from relayd_protocol import datagrams, limits
from relayd_protocol.codes import EntryKind
from relayd_protocol.model import Desync


class Hashes:
    def __init__(self, log: RoomLog) -> None:
        self.agreed: dict[int, int] = {}
        self._log = log
        self._state = log.state
        self._open: dict[int, dict[int, int]] = {}
        self._newest_agreed: int | None = None
        self._last_good: dict[int, int] = {}
        self._unwritten: dict[EntryKind, bytes] = {}

    @property
    def oldest_tick(self) -> int:
        return self._state.tick - 1 - limits.HASH_WINDOW_S * self._state.options.tick_rate

    def report(self, tick: int, reports: dict[int, int]) -> None:
        """Takes the values of some players, none of whom has reported this tick before."""
        if tick in self.agreed:
            self._compare(tick, reports)
        else:
            self._open.setdefault(tick, {}).update(reports)
            self._judge(tick, final=False)

    def expire(self, *, everything: bool = False) -> None:
        """Judges the ticks that can wait no longer, and journals what has been judged."""
        oldest = self._state.tick if everything else self.oldest_tick
        for tick in sorted(tick for tick in self._open if tick < oldest):
            self._judge(tick, final=True)
        while self.agreed and (tick := next(iter(self.agreed))) < self.oldest_tick:
            del self.agreed[tick]
        while self._unwritten:
            self._log.journal.append(*self._unwritten.popitem())

    def _judge(self, tick: int, final: bool) -> None:
        reports, seats = self._open[tick], self._state.seats
        if 2 * len(reports) <= len(seats) and not final:
            return
        # A player who reported and then left still counts, on both sides of the majority.
        voters = len(seats.keys() | reports.keys())
        values = list(reports.values())
        value = sorted(values)[len(values) // 2]  # if any value has a majority, the median does
        votes = values.count(value)
        if 2 * votes > voters:
            self.agreed[tick] = value
            self._newest_agreed = max(tick, self._newest_agreed or 0)
            self._keep(EntryKind.AGREED_HASHES, datagrams.HASH.pack(tick, value))
            self._compare(tick, self._open.pop(tick))
        elif final or len(reports) == voters:
            del self._open[tick]
            if votes < len(values):
                self._split(tick, reports)

    def _compare(self, tick: int, reports: dict[int, int]) -> None:
        diverged = []
        for player, value in reports.items():
            if value == self.agreed[tick]:
                self._last_good[player] = tick
                continue
            self._keep(EntryKind.DISSENTING_HASHES, datagrams.DISSENT.pack(tick, value, player))
            if not any(player in desync.players for desync in self._state.desyncs):
                diverged.append(player)
        if diverged:
            last_good = min(self._last_good.get(player, -1) for player in diverged)
            self._log.emit(
                Desync(tick, last_good if 0 <= last_good < tick else None, tuple(sorted(diverged)))
            )

    def _split(self, tick: int, reports: dict[int, int]) -> None:
        for player, value in reports.items():
            self._keep(EntryKind.DISSENTING_HASHES, datagrams.DISSENT.pack(tick, value, player))
        if all(desync.players for desync in self._state.desyncs):
            self._log.emit(Desync(tick, max((good for good in self.agreed if good < tick), default=None), ()))

    def _keep(self, kind: EntryKind, entry: bytes) -> None:
        self._unwritten[kind] = self._unwritten.get(kind, b"") + entry

    def is_ahead(self, tick: int) -> bool:
        """Whether the players may yet agree on this tick."""
        return tick >= self.oldest_tick and (self._newest_agreed is None or tick > self._newest_agreed)


class SpectatorHashes:
    """One spectator's hashes. They have no vote, and nobody else hears of a difference."""

    def __init__(self, player: int) -> None:
        self._desync: Desync | None = None
        self._waiting: deque[tuple[int, int]] = deque(maxlen=1024)
        self._player = player
        self._last_good: int | None = None
        self._newest = -1

    def add(self, hashes: Iterable[tuple[int, int]]) -> None:
        """Skips those that the client has sent again."""
        for tick, value in hashes:
            if tick > self._newest:
                self._newest = tick
                self._waiting.append((tick, value))

    def check(self, hashes: Hashes) -> Desync | None:
        """The first difference from what the players agreed, once there is one."""
        while self._waiting and not self._desync and not hashes.is_ahead(self._waiting[0][0]):
            tick, value = self._waiting.popleft()
            if hashes.agreed.get(tick) == value:
                self._last_good = tick
            elif tick in hashes.agreed:
                self._desync = Desync(tick, self._last_good, (self._player,))
        return self._desync
