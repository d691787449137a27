"""Starting, loading, pausing, and every time limit."""

import gc
import weakref

import pytest

from relayd import Command
from relayd.testing import Link, Simulator
from tests.rooms.support import (
    assert_one_log,
    assert_playing,
    events,
    frames_during,
    join,
    notices,
    refusals,
    room_inside,
    seated,
    start_match,
    watch,
)
from tests.support import seat_players


def test_auto_starts_once_enough_are_online(net):
    first, second = seat_players(net, 2, min_players=3, max_players=4)
    net.unplug(second)
    net.run(seconds=4)
    third = join(net, 3)
    net.run(seconds=1)
    assert first.state == "lobby"

    net.plug(second)
    net.run_until(lambda: second.frames)
    assert first.match == second.match == third.match


def test_ready_starts_once_all_are_ready(net):
    first, second = seat_players(net, 2, start="ready")
    first.ready()
    net.run(seconds=1)
    assert (second.state, [seat.ready for seat in second.roster]) == ("lobby", [True, False])

    second.ready()
    assert_playing(net, first, second)


@pytest.mark.parametrize("fate", ["leaves", "is kicked", "goes silent"])
def test_the_match_starts_when_the_only_unready_player_goes(net, fate):
    first, second, unready = seat_players(net, 3, min_players=2, max_players=3, start="ready", grace_s=0)
    first.ready()
    second.ready()
    net.run(seconds=1)
    assert first.state == "lobby"

    {"leaves": unready.leave, "is kicked": lambda: first.kick(3), "goes silent": unready.close}[fate]()
    net.run_until(lambda: first.frames)
    assert [seat.player for seat in first.match.seats] == [1, 2]


def test_leader_starts_on_the_leaders_word_once_enough_are_online(net):
    first = join(net, 1, options={"start": "leader"})
    first.start()
    assert refusals(net, first) == ["INVALID_PHASE"]
    second = join(net, 2)
    second.start()
    assert refusals(net, second) == ["NOT_LEADER"]
    assert first.state == "lobby"

    first.start()
    assert_playing(net, first, second)


def test_the_match_reads_the_same_for_everyone_and_holds_the_lobbys_commands(net):
    first, second = seat_players(net, 2, start="leader")
    second.send_command(b"pick archer")
    net.run(seconds=0.2)
    assert notices(first, "command") == [Command(2, b"pick archer")]

    first.start()
    net.run_until(lambda: first.frames and second.frames)
    assert first.match.commands == (Command(2, b"pick archer"),)
    assert first.frames[0].commands == ()
    spectator, rejoiner = net.connect(room="room", role="spectator"), net.connect(resume=second.resume_token)
    net.run(seconds=1)
    assert first.match == spectator.match == rejoiner.match == net.journal(first.match.id).match


def test_each_match_has_its_own_id_and_seed(net):
    (one, _), (other, _) = start_match(net), start_match(net, room="other")
    assert one.match.id != other.match.id
    assert one.match.seed != other.match.seed


@pytest.mark.parametrize("rtt_ms", [2, 100, 400])
def test_everyones_first_input_makes_tick_0(rtt_ms):
    net = Simulator(link=Link(rtt_ms=rtt_ms))
    first, *_ = start_match(net, 3)
    assert [each.player for each in first.frames[0].inputs] == [1, 2, 3]


def test_tick_0_waits_for_all_to_load_and_silence_meanwhile_is_no_fault(net):
    first, slow = seat_players(net, 2, load_timeout_s=60)
    net.run_until(lambda: slow.state == "loading")
    first.loaded()
    slow.freeze(seconds=15)
    net.run(seconds=16)
    assert (first.state, [seat.loaded for seat in first.roster]) == ("loading", [True, False])

    slow.loaded()
    assert_playing(net, first, slow)
    assert len(first.frames[0].inputs) == 2
    assert events(first) == []


def test_loading_ends_when_its_time_is_up(net):
    first, second = seat_players(net, 2, load_timeout_s=5)
    net.run(seconds=4.8)
    assert first.state == "loading"
    assert_playing(net, first, second)


@pytest.mark.parametrize("load_timeout_s", [0, 5])
def test_a_game_that_does_not_poll_for_15_s_gets_every_frame(net, load_timeout_s):
    first, slow = seat_players(net, 2, load_timeout_s=load_timeout_s)
    slow.freeze(seconds=15)
    net.run(seconds=15.5)
    assert_playing(net, first, slow)
    assert_one_log(first, slow)
    assert len(slow.frames) == len(first.frames)


def test_no_ticks_run_in_a_pause_and_its_events_come_with_the_next_frame(net):
    first, second, third = start_match(net, 3)
    first.pause()
    net.run_until(lambda: second.state == "paused")
    third.leave()
    first.send_command(b"back in five")
    assert frames_during(net, second, seconds=5) == []
    assert {notice.kind for notice in second.notices()} == {"paused", "left", "command"}

    first.unpause()
    next_frame, *_ = frames_during(net, second, seconds=1)
    assert [event.kind for event in next_frame.events] == ["left", "unpaused"]
    assert next_frame.commands == (Command(1, b"back in five"),)
    assert len(next_frame.inputs) == 2
    assert_one_log(first, second)


def test_a_pause_runs_out(net):
    first, second = start_match(net, max_pause_s=5)
    first.pause()
    net.run(seconds=4.8)
    assert second.state == "paused"
    assert_playing(net, first, second)
    assert events(second) == [("paused", 1, "requested"), ("unpaused", 1, "timeout")]


@pytest.mark.parametrize("grace_s", [0, 5])
def test_a_pause_holds_every_seat_and_every_spectators_place(net, grace_s):
    first, second = start_match(net, grace_s=grace_s)
    spectator = watch(net)
    for client in (second, spectator):
        client.close()
    first.pause()
    net.run(seconds=30)
    back = [net.connect(resume=client.resume_token) for client in (second, spectator)]
    net.run(seconds=1)
    assert [client.state for client in back] == ["paused", "paused"]


def test_the_grace_goes_on_after_a_pause_where_it_stood(net):
    first, second = start_match(net, grace_s=5)
    second.close()
    net.run(seconds=3 + 3)
    first.pause()
    net.run(seconds=20)
    first.unpause()
    net.run(seconds=1.5)
    assert seated(first) == [1, 2]
    net.run(seconds=1.5)
    assert seated(first) == [1]


def test_a_pause_does_not_keep_a_room_in_which_nobody_waits(net):
    players = start_match(net, max_pause_s=86400, empty_timeout_s=5)
    players[0].pause()
    net.run(seconds=1)
    for player in players:
        player.close()
    net.run(seconds=3 + 5 + 1)
    assert net.journal(players[0].match.id).result.reason == "abandoned"


def test_a_lobby_runs_out(net):
    first = join(net, 1, options={"lobby_timeout_s": 10})
    net.run(seconds=9.5)
    assert first.state == "lobby"
    net.run(seconds=1)
    assert (first.state, first.error.code, first.result.reason) == ("closed", "ROOM_CLOSED", "lobby_timeout")


def test_a_match_runs_out(net):
    first, _ = start_match(net, max_match_s=3)
    net.run_until(lambda: first.result)
    assert (first.state, first.result.reason, len(first.frames)) == ("ended", "time_limit", 90)


def test_pauses_count_towards_the_matchs_limit(net):
    first, _ = start_match(net, max_match_s=3)
    first.pause()
    net.run_until(lambda: first.result, timeout_s=6)
    assert first.result.reason == "time_limit"


def test_a_shared_outage_stops_the_ticks_and_ends_nothing(net):
    first, second = start_match(net)
    net.unplug(first)
    net.unplug(second)
    net.run(seconds=40)
    net.plug(second)
    net.run_until(lambda: second.leader == 2)
    net.plug(first)
    assert_playing(net, second, first)
    assert len(first.frames) < 6 * 30
    assert_one_log(first, second)


@pytest.mark.parametrize("empty_timeout_s", [0, 20])
def test_a_room_with_nobody_online_is_dissolved(net, empty_timeout_s):
    players = start_match(net, empty_timeout_s=empty_timeout_s)
    for player in players:
        net.unplug(player)
    net.run(seconds=2.5 + empty_timeout_s)
    assert net.relay.core.statistics().live_rooms
    net.run(seconds=1.5)
    assert not net.relay.core.statistics().live_rooms

    net.plug(players[0])
    net.run(seconds=2)
    assert (players[0].error.code, players[0].result.reason) == ("ROOM_CLOSED", "abandoned")


@pytest.mark.parametrize("going", ["leave", "close"])
def test_nothing_is_left_of_a_room_once_all_have_gone(net, going):
    players = start_match(net, empty_timeout_s=5)
    room = weakref.ref(room_inside(net, "room"))
    for player in players:
        getattr(player, going)()
    net.run(seconds=170)
    gc.collect()
    statistics = net.relay.core.statistics()
    assert not (room() or statistics.connections or statistics.remembered_members)


def test_an_ended_room_gives_up_its_id_at_once(net):
    first, absent = start_match(net)
    net.unplug(absent)
    first.end()
    net.run_until(lambda: first.result)
    assert join(net, 1, create=True).state == "lobby"

    net.run(seconds=10)
    net.plug(absent)
    net.run_until(lambda: absent.result)
    assert (absent.result, absent.frames) == (first.result, first.frames)


@pytest.mark.parametrize(("rtt_ms", "poll_hz"), [(2, None), (2, 15), (40, 60), (150, 15), (300, None)])
def test_ticks_follow_an_unpause_soon_and_nobody_misses_the_first(rtt_ms, poll_hz):
    net = Simulator(1, Link(rtt_ms=rtt_ms, jitter_ms=rtt_ms / 20))
    leader = join(net, 1)
    join(net, 2, poll_hz=poll_hz)
    net.run(seconds=4)
    for _ in range(5):
        leader.pause()
        net.run(seconds=2.013)
        tick = len(leader.frames)
        leader.unpause()
        net.run_until(lambda: leader.state == "running")
        assert frames_during(net, leader, seconds=0.2 + 1.5 * rtt_ms / 1000)
        net.run(seconds=1)
        assert all(len(frame.inputs) == 2 for frame in leader.frames[tick : tick + 10])


def test_a_client_that_is_cut_off_for_the_length_of_a_pause_comes_back_by_itself(net):
    first, second = start_match(net)
    net.unplug(second)
    first.pause()
    net.run(seconds=110)
    net.plug(second)
    net.run_until(lambda: second.state == "paused")
