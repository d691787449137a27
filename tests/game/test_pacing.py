"""What a game's loop sees: paced frames, alpha, frames_behind, pump and pending_inputs."""

from itertools import pairwise
from typing import NamedTuple

import pytest

from relayd.testing import Link, Simulator
from tools.pacing import BAD_LINK, CLEAN_LINK, Case, measure


class Poll(NamedTuple):
    at: float
    ticks: list
    alpha: float
    behind: int


class Player:
    """A game that polls with pacing, and remembers each poll."""

    def __init__(self, net, player=1, poll_hz=60, options=None, **arguments):
        self.net, self.polls, self.loading = net, [], False
        if "resume" not in arguments:
            arguments |= {"room": "room", "player": player, "options": {"min_players": 1} | (options or {})}
        self.client = net.connect(poll_hz=poll_hz, loop=self.turn, **arguments)

    def turn(self, client):
        if self.loading:
            client.pump()
        else:
            ticks = [frame.tick for frame in client.poll(paced=True)]
            self.polls.append(Poll(self.net.now, ticks, client.alpha, client.frames_behind))

    def watch(self, seconds):
        seen = len(self.polls)
        self.net.run(seconds)
        return self.polls[seen:]

    @property
    def ticks(self):
        return [tick for poll in self.polls for tick in poll.ticks]

    def shown_ticks(self):
        """At each poll, the point in the match that an interpolating game draws."""
        count = 0
        return [(count := count + len(poll.ticks)) + poll.alpha for poll in self.polls]


def assert_steady(polls, most_behind=1):
    """One frame on every other poll, from a shallow buffer."""
    gaps = [b - a for a, b in pairwise(index for index, poll in enumerate(polls) for _ in poll.ticks)]
    assert set(gaps) <= {1, 2, 3}
    assert gaps.count(2) >= 0.95 * len(gaps) > 0
    assert max(poll.behind for poll in polls) <= most_behind


@pytest.mark.parametrize("drift", [0, 0.01, -0.01])
def test_a_bad_link_feels_even_for_under_two_ticks_of_delay(drift):
    figures = measure(Case("", BAD_LINK, drift=drift), seeds=1, seconds=40)
    assert figures.even >= 0.99
    assert figures.even_unpaced < 0.95
    assert figures.added_ticks <= 2


def test_a_clean_link_costs_at_most_one_tick():
    figures = measure(Case("", CLEAN_LINK), seeds=3, seconds=5)
    assert figures.even == 1
    assert round(figures.added_ticks_p99, 4) <= 1


@pytest.mark.parametrize(
    ("tick_rate", "poll_hz"), [(1, 60), (10, 144), (30, 15), (30, 144), (120, 15), (120, 60)]
)
def test_alpha_moves_at_the_speed_of_the_match(tick_rate, poll_hz):
    player = Player(Simulator(1, Link(100, jitter_ms=5)), poll_hz=poll_hz, options={"tick_rate": tick_rate})
    player.watch(8)
    speeds = [(b - a) * poll_hz / tick_rate for a, b in pairwise(player.shown_ticks()[3 * poll_hz :])]
    assert 0.9 < min(speeds) <= max(speeds) < 1.1
    assert player.polls[-1].behind <= 2


def test_what_is_drawn_never_goes_back_on_a_terrible_link():
    player = Player(Simulator(2, Link(200, jitter_ms=80, loss=0.3, burst=4, reorder=0.1)))
    polls = player.watch(20)
    assert all(0 <= poll.alpha <= 1 for poll in polls)
    assert all(b >= a - 1e-6 for a, b in pairwise(player.shown_ticks()))
    assert player.ticks == list(range(len(player.ticks)))
    assert len(player.ticks) > 450


def test_the_buffer_grows_with_jitter_and_shrinks_after_it(net):
    player = Player(net, link=Link(100, jitter_ms=45, loss=0.1))
    player.watch(10)
    assert max(poll.behind for poll in player.watch(3)) >= 3
    player.client.endpoint.link = CLEAN_LINK
    player.watch(45)
    assert_steady(player.watch(3))


@pytest.mark.parametrize("seconds", [0.05, 0.2, 10])
def test_a_pause_drains_the_buffer_and_leaves_no_delay_behind(net, seconds):
    player = Player(net)
    player.watch(2)
    player.client.pause()
    paused = player.watch(seconds)
    player.client.unpause()
    assert max(len(poll.ticks) for poll in player.watch(2)) == 1
    assert_steady(player.watch(2))
    if seconds > 1:
        assert paused[-1][1:] == ([], 1, 0)


def test_a_stalled_relay_leaves_no_delay_behind(net):
    player = Player(net)
    player.watch(2)
    net.relay.stall(0.5)
    assert max(len(poll.ticks) for poll in player.watch(2)) == 1
    assert_steady(player.watch(2))


def test_the_games_own_hitches_do_not_deepen_the_buffer(net):
    player = Player(net)
    for _ in range(10):
        player.watch(1)
        player.client.freeze(0.3)
    player.watch(0.4)
    assert_steady(player.watch(2))


def test_a_short_outage_is_made_up_at_no_more_than_double_speed(net):
    player = Player(net)
    player.watch(2)
    net.unplug(player.client)
    player.watch(0.7)
    net.plug(player.client)
    catching_up = player.watch(3)
    assert max(poll.behind for poll in catching_up) > 15
    assert max(len(poll.ticks) for poll in catching_up) <= 2
    assert_steady(player.watch(2), most_behind=2)


def test_a_latecomer_catches_up_within_max_frames_a_poll(net):
    Player(net, poll_hz=15)
    net.run(60)
    spectator = Player(net, player=2, role="spectator")
    catching_up = spectator.watch(5)
    assert max(poll.behind for poll in catching_up) > 1500
    assert max(len(poll.ticks) for poll in catching_up) == 20
    assert_steady(spectator.watch(2), most_behind=2)
    assert spectator.ticks == list(range(len(spectator.ticks)))


def test_a_delayed_spectator_is_paced_too(net):
    Player(net, options={"spectator_delay_s": 2})
    net.run(1)
    spectator = Player(net, player=2, role="spectator")
    spectator.watch(5)
    assert_steady(spectator.watch(3), most_behind=2)


def test_the_last_frames_come_before_the_result():
    player = Player(Simulator(3, BAD_LINK))
    player.watch(5)
    player.client.end()
    player.net.run_until(lambda: player.client.state == "ended")
    assert player.ticks == list(range(player.client.result.final_tick + 1))


def test_pump_keeps_the_seat_online_and_the_frames_waiting(net):
    player = Player(net)
    player.watch(2)
    player.loading = True
    player.watch(10)
    assert [entry.online for entry in player.client.roster] == [True]
    assert 299 <= player.client.frames_behind <= 301
    player.loading = False
    player.watch(3)
    assert player.ticks == list(range(len(player.ticks)))
    assert_steady(player.watch(2))


@pytest.mark.parametrize("paced", [False, True])
def test_pending_inputs_predict_the_frames_that_follow(paced):
    net, frames, predicted = Simulator(4, BAD_LINK), [], {}

    def turn(client):
        client.set_input(move_x=net.random.randrange(1000))
        frames.extend(client.poll(paced=paced))
        pending = client.pending_inputs()
        if len(frames) > 30:
            assert [tick for tick, _ in pending] == sorted(dict(pending))
            assert 2 <= len(pending) <= 12
            assert pending[0][0] >= len(frames)
        for tick, own in pending:
            assert predicted.setdefault(tick, own) == own

    net.connect(room="room", player=1, options={"min_players": 1}, poll_hz=60, loop=turn)
    net.run(10)
    committed = {frame.tick: frame.input(1) for frame in frames if frame.input(1)}
    assert len(committed) > 270
    assert committed.items() <= predicted.items()
