"""`relayd.testing.find_divergence`, with a game that is only a running total."""

import pytest

from relayd import StateHash, UsageError
from relayd.testing import Divergence, find_divergence


class Total:
    def __init__(self, wrong_at=None, every=1):
        self.value, self.tick, self.wrong_at, self.every = 0, None, wrong_at, every

    def step(self, frame):
        self.tick = frame.tick
        self.value += 1 + 100 * (frame.tick == self.wrong_at)

    def turn(self, client):
        for frame in client.poll():
            self.step(frame)
            if self.every and frame.tick % self.every == 0:
                client.report_hash(frame.tick, self.value)


def play(net, *games):
    options = {"min_players": len(games)}
    clients = [net.connect(room="r", player=n, options=options, loop=g.turn) for n, g in enumerate(games, 1)]
    net.run(3)
    next(client for client in clients if client.player == client.leader).end()
    net.run(1)
    return net.journal(clients[0].match.id)


def check(journal, game, **keywords):
    return find_divergence(journal, game.step, lambda: game.value, **keywords)


def test_it_stops_at_the_first_tick_that_differs_from_the_majority(net):
    journal, game = play(net, Total(), Total(), Total(wrong_at=5)), Total(wrong_at=20)
    divergence = check(journal, game)
    assert divergence == Divergence(20, 19, 121, StateHash(20, 21))
    assert game.tick == 20
    assert str(divergence) == (
        "after tick 20 the replay has 0000000000000079 and the majority had 0000000000000015; "
        "they were the same after tick 19"
    )
    assert check(journal, Total()) is None
    assert check(journal, Total(), player=3) == Divergence(5, 4, 6, StateHash(5, 106, 3))


def test_with_no_majority_it_names_the_player_who_differs_from_the_replay(net):
    journal = play(net, Total(), Total(wrong_at=0))
    assert check(journal, Total()) == Divergence(0, None, 1, StateHash(0, 101, 2))
    assert check(journal, Total(), player=1) is None


def test_sparse_hashes_bracket_the_tick(net):
    divergence = check(play(net, Total(every=10), Total(every=10)), Total(wrong_at=23))
    assert (divergence.last_good_tick, divergence.tick) == (20, 30)


def test_a_journal_without_hashes_does_not_pass(net):
    with pytest.raises(UsageError, match="no state hashes"):
        check(play(net, Total(every=0)), Total())


def test_a_player_must_have_had_a_seat_at_some_time(net):
    options = {"min_players": 1, "max_players": 2, "late_join": True}
    first = net.connect(room="r", player=1, options=options, loop=Total().turn)
    net.run(1)
    visitor = net.connect(room="r", player=2, loop=Total().turn)
    net.run(1)
    visitor.leave()
    net.run(1)
    journal = net.journal(first.match.id)
    assert check(journal, Total(), player=2) is None
    with pytest.raises(UsageError, match=r"player 77 had no seat.*\[1, 2\]"):
        check(journal, Total(), player=77)


def test_a_hash_that_is_not_64_bits_is_refused(net):
    with pytest.raises(UsageError, match="state_hash"):
        find_divergence(play(net, Total()), Total().step, lambda: -1)
