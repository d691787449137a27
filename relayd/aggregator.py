"""The windowed aggregator: which inputs make which tick."""

from enum import Enum

from relayd_protocol.errors import check_int
from relayd_protocol.frames import chain_digest
from relayd_protocol.limits import U32, U64
from relayd_protocol.model import Frame, Input, Stats


class Verdict(Enum):
    ACCEPTED = "accepted"
    LATE = "late"
    FUTURE = "future"
    DUPLICATE = "duplicate"


_ACCEPTED = Verdict.ACCEPTED
_FRESH = Stats()


class Aggregator:
    """Accepts inputs for ticks `current` to `current + window`, and commits them one tick at a time."""

    def __init__(self, window: int = 8, *, after: Stats = _FRESH) -> None:
        """`after` continues from the stats of an earlier aggregator."""
        self.window = check_int("window", window, 0, U32) or 1
        self.current = after.frames
        self.digest = after.digest
        self.waiting: dict[int, dict[int, bytes]] = {}
        """Encoded inputs, by tick and player."""
        self._missing, self._late, self._dupe, self._reject = (
            after.missing,
            after.late,
            after.dupe,
            after.reject,
        )

    def submit(self, tick: int, input: Input) -> Verdict:
        return self.submit_encoded(check_int("tick", tick, 0, U64), input.player, input.encode())

    def advance(self) -> Frame:
        tick = self.current
        return Frame(tick, tuple(map(Input.decode, self.commit())), self.digest)

    def stats(self) -> Stats:
        return Stats(self.current, self._missing, self._late, self._dupe, self._reject, self.digest)

    def submit_encoded(self, tick: int, player: int, encoded: bytes) -> Verdict:
        if tick < self.current:
            self._late += 1
            return Verdict.LATE
        if tick > self.current + self.window:
            self._reject += 1
            return Verdict.FUTURE
        inputs = self.waiting.get(tick)
        if inputs is None:
            self.waiting[tick] = {player: encoded}
        elif player in inputs:
            self._dupe += 1
            return Verdict.DUPLICATE
        else:
            inputs[player] = encoded
        return _ACCEPTED

    def peek(self) -> list[bytes]:
        """The current tick's encoded inputs so far, in player order."""
        return sorted(self.waiting.get(self.current, {}).values())

    def commit(self) -> list[bytes]:
        inputs = self.peek()
        self.waiting.pop(self.current, None)
        self.digest = chain_digest(self.digest, self.current, inputs)
        self.current += 1
        if not inputs:
            self._missing += 1
        return inputs

    def withdraw(self, player: int) -> None:
        """Forgets a departed player's waiting inputs."""
        for inputs in self.waiting.values():
            inputs.pop(player, None)
