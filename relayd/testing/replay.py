"""Replays a journal through a game's own simulation, against the state hashes that its players reported."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

from relayd.journal import Journal, StateHash
from relayd_protocol import limits
from relayd_protocol.errors import check_int, invalid
from relayd_protocol.model import Frame


@dataclass(frozen=True, slots=True)
class Divergence:
    tick: int
    last_good_tick: int | None
    """The last tick before it that has a hash in the journal."""
    replayed: int
    recorded: StateHash

    def __str__(self) -> str:
        who = "the majority" if self.recorded.player is None else f"player {self.recorded.player}"
        since = (
            "" if self.last_good_tick is None else f"; they were the same after tick {self.last_good_tick}"
        )
        return (
            f"after tick {self.tick} the replay has {self.replayed:016x} and {who} had "
            f"{self.recorded.value:016x}{since}"
        )


def find_divergence(
    journal: Journal,
    step: Callable[[Frame], object],
    state_hash: Callable[[], int],
    *,
    player: int | None = None,
) -> Divergence | None:
    """Calls `step` with each frame, and stops after the first tick whose `state_hash()` differs.

    A tick is held to the hash of `player` where that was not the agreed one, else to the agreed hash, and
    with neither to every hash reported. Returns None if the whole match replays the same.
    """
    if player is not None:
        check_int("player", player, 0, limits.U32)
    recorded: dict[int, dict[int | None, StateHash]] = defaultdict(dict)
    for each in journal.hashes():
        recorded[each.tick][each.player] = each
    if not recorded:
        raise invalid("the journal holds no state hashes to compare with; the game must call report_hash")

    last_good_tick = None
    for frame in journal.frames():
        step(frame)
        if hashes := recorded.get(frame.tick):
            replayed = check_int("the result of state_hash", state_hash(), 0, limits.U64)
            standard = hashes.get(player) or hashes.get(None)
            for each in [standard] if standard else hashes.values():
                if each.value != replayed:
                    return Divergence(frame.tick, last_good_tick, replayed, each)
            last_good_tick = frame.tick
    return None
