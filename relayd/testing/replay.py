"""Replays a journal through a game's own simulation, against the state hashes that its players reported."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

from relayd.journal import Journal, StateHash, as_journal_errors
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

    A tick is compared with the hash of `player` if that was not the agreed one, or else with the agreed hash.
    With neither, it is compared with every hash reported. Returns None if the whole match replays the same.
    """
    if player is not None:
        _check_player(journal, player)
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
            expected = hashes.get(player) or hashes.get(None)
            for each in [expected] if expected else hashes.values():
                if each.value != replayed:
                    return Divergence(frame.tick, last_good_tick, replayed, each)
            last_good_tick = frame.tick
    return None


def _check_player(journal: Journal, player: int) -> None:
    check_int("player", player, 0, limits.U32)
    with as_journal_errors():
        state = journal.reader.tail().state
    players = sorted(state.seats | state.departed)
    if player not in players:
        raise invalid(f"player {player} had no seat in this match; its players are {players}")
