"""Seats and the leader."""

import pytest

from relayd import UsageError
from relayd.testing import Simulator
from tests.rooms.support import (
    LOSSY,
    assert_one_log,
    assert_playing,
    events,
    frames_during,
    join,
    notices,
    refusals,
    seated,
    start_match,
)
from tests.support import seat_players


def test_leadership_skips_offline_players_and_does_not_come_back(net):
    a, b, c = start_match(net, 3)
    net.unplug(b)
    net.run(seconds=1)
    net.unplug(a)
    net.run(seconds=4)
    assert c.leader == c.player

    net.plug(a)
    net.run(seconds=2)
    assert a.leader == c.player

    net.plug(b)
    net.run(seconds=2)
    assert_one_log(a, b, c)
    assert events(b) == [
        ("offline", 2, "timeout"),
        ("offline", 1, "timeout"),
        ("leader", 3, "offline"),
        ("online", 1, "returned"),
        ("online", 2, "returned"),
    ]


def test_join_order_decides_and_not_the_player_id(net):
    first, second, _ = (join(net, player, options={"min_players": 4}) for player in (5, 9, 1))
    first.leave()
    net.run(seconds=0.2)
    assert (second.leader, seated(second)) == (9, [9, 1])


@pytest.mark.parametrize("direction", ["up", "down"])
def test_loss_in_one_direction_takes_the_leader_offline(net, direction):
    first, second = start_match(net)
    net.unplug(first, up=direction == "up", down=direction == "down")
    net.run(seconds=2.8)
    assert second.leader == 1
    net.run(seconds=0.6)
    assert (second.leader, second.roster[0].online) == (2, False)
    net.run(seconds=10)
    assert len(events(second)) == 2


def test_a_frozen_player_costs_the_others_nothing(net):
    first, second, frozen = start_match(net, 3)
    net.run(seconds=3)
    lead_ms = first.stats().lead_ms
    frozen.freeze(seconds=10)
    frames = frames_during(net, first, seconds=12)
    assert len(frames) == pytest.approx(12 * 30, abs=1)
    assert all(frame.input(1) and frame.input(2) for frame in frames)
    assert first.stats().lead_ms <= lead_ms
    assert_one_log(first, second, frozen)


def test_a_seat_is_held_for_the_grace_and_then_freed(net):
    first, second = start_match(net, grace_s=10)
    net.unplug(second)
    net.run(seconds=12.5)
    assert seated(first) == [1, 2]
    net.run(seconds=1.5)
    assert events(first) == [("offline", 2, "timeout"), ("left", 2, "expired")]

    net.plug(second)
    net.run(seconds=1)
    assert (second.state, second.error.code) == ("closed", "RECONNECT_FAILED")


def test_each_absence_has_its_own_grace(net):
    first, second = start_match(net, grace_s=5, tick_rate=10)
    for _ in range(3):
        net.unplug(second)
        net.run(seconds=6)
        net.plug(second)
        net.run(seconds=1)
    assert_playing(net, first, second)


def test_a_leaders_seat_outlasts_the_grace_while_nobody_can_take_over(net):
    first, second = start_match(net, grace_s=1, empty_timeout_s=120)
    net.unplug(second)
    net.run(seconds=1)
    net.unplug(first)
    net.run(seconds=100)
    net.plug(first)
    assert_playing(net, first)
    assert (first.leader, seated(first)) == (1, [1])


def test_the_leader_hands_over_to_the_successor_or_to_a_named_player(net):
    first, second, third = start_match(net, 3)
    first.hand_over()
    net.run_until(lambda: second.leader == 2)
    second.hand_over(3)
    net.run_until(lambda: third.leader == 3)
    third.hand_over()
    net.run(seconds=0.5)
    assert events(first) == [("leader", player, "handed_over") for player in (2, 3, 1)]


def test_a_hand_over_needs_somebody_online_to_take_it(net):
    first, second = start_match(net)
    second.close()
    net.run(seconds=4)
    for successor in (None, 1, 2, 99):
        first.hand_over(successor)
    assert refusals(net, first) == ["NO_LEADER"] * 4
    assert first.leader == 1


def test_a_kicked_player_stays_out(net):
    first, second = seat_players(net, 2, min_players=3)
    first.kick(2)
    net.run(seconds=0.5)
    assert [(event.player, event.reason) for event in notices(first, "left")] == [(2, "kicked")]
    assert (second.state, second.error.code) == ("closed", "KICKED")
    with pytest.raises(UsageError, match="kicked"):
        second.send_command(b"why")

    attempts = [join(net, 2), join(net, 2, role="spectator"), net.connect(resume=second.resume_token)]
    net.run(seconds=1)
    assert [attempt.error.code for attempt in attempts] == ["KICKED"] * 3


@pytest.mark.parametrize("seed", range(10))
def test_a_kicked_client_on_a_lossy_link_ends_with_kicked(seed):
    net = Simulator(seed, LOSSY)
    first, second = start_match(net)
    first.kick(2)
    net.run_until(lambda: second.error, timeout_s=5)
    assert second.error.code == "KICKED"


def test_one_kicked_while_offline_hears_of_it_on_returning(net):
    first, second = start_match(net)
    net.unplug(second)
    net.run(seconds=5)
    first.kick(2)
    net.run(seconds=5)
    net.plug(second)
    net.run(seconds=1)
    assert second.error.code == "KICKED"


def test_players_see_each_others_links(net):
    first = join(net, 1)
    join(net, 2, link=LOSSY)
    net.run(seconds=5)
    assert [seat.rtt_ms for seat in first.roster] == [pytest.approx(20, abs=5), pytest.approx(100, abs=25)]


def test_players_see_who_misses_ticks_and_falls_behind(net):
    first, second = start_match(net, offline_after_s=10)
    second.freeze(seconds=6)
    net.run(seconds=5)
    own, other = first.roster
    assert (own.miss_rate, own.frames_behind) == (0, 0)
    assert other.miss_rate > 0.5
    assert other.frames_behind > 100
