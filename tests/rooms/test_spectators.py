"""Watching."""

import pytest

from relayd import Role
from tests.rooms.raw import RawMember
from tests.rooms.support import assert_one_log, assert_playing, events, join, seated, start_match, watch
from tests.support import seat_players
from tools.catch_up import mean_relay_bytes


def test_a_spectator_joins_at_any_time_and_has_no_part_in_the_match(net):
    first = join(net, 1, options={"start": "ready"})
    early = watch(net, player=7)
    early.set_input(move_x=1)
    second = join(net, 2)
    first.ready()
    second.ready()
    net.run(seconds=10)
    late = watch(net)
    assert_playing(net, first, second)
    assert_one_log(first, early, late)
    assert len(late.frames) == len(first.frames)
    assert (late.role, seated(late), events(first)) == ("spectator", [1, 2], [])
    assert not any(frame.input(7) for frame in first.frames)


def test_a_spectator_opens_no_room(net):
    assert watch(net).error.code == "ROOM_NOT_FOUND"


def test_places_are_limited_and_an_absent_spectators_is_given_away(net):
    start_match(net, max_spectators=1)
    present = watch(net)
    assert watch(net).error.code == "ROOM_FULL"
    present.close()
    net.run(seconds=4)
    assert watch(net).state == "running"


def test_spectators_keep_no_room_alive(net):
    players = start_match(net, empty_timeout_s=1)
    spectator = watch(net)
    for player in players:
        player.close()
    net.run(seconds=5)
    assert (spectator.error.code, spectator.result.reason) == ("ROOM_CLOSED", "abandoned")


@pytest.mark.parametrize("restart", [False, True])
def test_a_spectator_gets_nothing_newer_than_the_delay(net, restart):
    first, _ = start_match(net, spectator_delay_s=10, tick_rate=20)
    net.run(seconds=12)
    spectator = watch(net)
    if restart:
        net.relay.kill()
        net.relay.start()
    had = []
    for _ in range(20):
        had.append(len(first.frames))
        net.run(seconds=1)
        if len(had) >= 10:
            assert had[-10] - 20 <= len(spectator.frames) + spectator.frames_behind <= had[-10] + 1


@pytest.mark.parametrize("ending", ["stop", "kill"])
def test_a_restart_shows_a_spectator_nothing_early(net, ending):
    first, _ = start_match(net, spectator_delay_s=5)
    net.run(seconds=2)
    old_enough_in_the_end = len(first.frames)
    net.run(seconds=3)
    getattr(net.relay, ending)()
    net.relay.start()
    spectator = net.connect(room="room", role="spectator")
    net.run(seconds=2)
    assert 0 < len(spectator.frames) + spectator.frames_behind <= old_enough_in_the_end + 1


def test_a_spectator_who_asks_for_records_inside_the_delay_does_not_get_them(net):
    start_match(net, spectator_delay_s=5)
    net.run(seconds=7)
    spectator = RawMember(net, role=Role.SPECTATOR)
    net.run(seconds=0.5)
    newest_sent_unasked = max(spectator.records_received())
    spectator.ask_for(first=0, count=1000)
    net.run(seconds=0.5)
    received = spectator.records_received()
    assert received >= set(range(newest_sent_unasked))
    assert max(received) <= newest_sent_unasked + 16  # half a second's more


def test_a_delayed_spectator_sees_the_end_after_the_players_have_gone(net):
    first, _ = start_match(net, spectator_delay_s=45)
    spectator = net.connect(room="room", role="spectator")
    net.run(seconds=2)
    first.end()
    net.run(seconds=44)
    assert spectator.result is None
    net.run(seconds=2)
    assert (spectator.state, spectator.result, spectator.frames) == ("ended", first.result, first.frames)


def test_a_spectator_who_is_behind_sees_a_leave_on_the_same_tick(net):
    first, second = start_match(net)
    spectator = watch(net)
    spectator.freeze(seconds=12)
    net.run(seconds=2)
    second.leave()
    net.run(seconds=12)
    assert events(spectator) == [("left", 2, "left")]
    assert spectator.frames == first.frames


def test_a_slow_spectator_leaves_the_relays_memory_flat(net):
    (player,) = seat_players(net, 1)
    spectator = watch(net, poll_hz=3, loop=lambda client: client.poll(max_frames=1))
    net.run(seconds=20)
    before = mean_relay_bytes(net)
    net.run(seconds=60)
    assert spectator.frames_behind > 2000
    assert mean_relay_bytes(net) - before < 2000
    assert all(frame.input(1) for frame in player.frames)


def test_an_absent_spectator_keeps_its_share_of_the_relays_budget(net):
    start_match(net)
    net.relay.policy.max_player_ticks = 3 * 30
    absent = watch(net)
    net.unplug(absent)
    net.run(seconds=5)
    assert watch(net).error.code == "SERVER_FULL"

    net.plug(absent)
    net.run(seconds=2)
    assert absent.state == "running"
