"""Stands before the aggregator, and drops the copies that clients send for redundancy."""

from collections import Counter
from collections.abc import Collection

from relayd.aggregator import Aggregator, Verdict

MEMORY_TICKS = 256
"""An input later than this cannot be told from a copy."""


class Intake:
    def __init__(self, aggregator: Aggregator) -> None:
        self.aggregator = aggregator
        self.misses: Counter[int] = Counter()
        """Ticks that each player was absent from. Whoever reports them replaces it."""
        self._absent: dict[int, set[int]] = {}
        self._contested: dict[int, set[int]] = {}

    def offer(self, tick: int, player: int, encoded: bytes) -> Verdict | None:
        """The aggregator's verdict, or None for a copy."""
        aggregator = self.aggregator
        held = aggregator.waiting.get(tick)
        if held is None:
            if tick < aggregator.current:
                if player not in self._absent.get(tick, ()):
                    return None
                self._absent[tick].remove(player)
        elif player in held:
            if held[player] == encoded or player in self._contested.get(tick, ()):
                return None
            self._contested.setdefault(tick, set()).add(player)
        return aggregator.submit_encoded(tick, player, encoded)

    def withdraw(self, player: int) -> None:
        """Forgets a player who has left."""
        self.aggregator.withdraw(player)
        self.misses.pop(player, None)
        for players in (*self._absent.values(), *self._contested.values()):
            players.discard(player)

    def commit(self, seated: Collection[int]) -> list[bytes]:
        tick = self.aggregator.current
        present = self.aggregator.waiting.get(tick, ())
        if len(present) != len(seated):
            self._absent[tick] = absent = set(seated).difference(present)
            self.misses.update(absent)
        self._absent.pop(tick - MEMORY_TICKS, None)
        self._contested.pop(tick, None)
        return self.aggregator.commit()
