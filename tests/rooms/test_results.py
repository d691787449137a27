"""How a match ends."""

import json
from functools import partial

import pytest

from relayd.testing import Simulator
from tests.rooms.support import LOSSY, assert_playing, refusals, room_inside, start_match, watch


def test_everyone_gets_every_frame_and_then_the_same_result():
    net = Simulator(link=LOSSY)
    first, second = start_match(net, game="tanks")
    spectator = watch(net, options={"game": "tanks"})
    net.run(seconds=1)
    first.end()
    net.run_until(lambda: first.result and second.result and spectator.result)
    result = first.result
    assert result == second.result == spectator.result == net.journal(first.match.id).result
    assert first.frames == second.frames == spectator.frames
    assert (result.match_id, result.room, result.game) == (first.match.id, "room", "tanks")
    assert (result.final_tick, result.digest) == (first.frames[-1].tick, first.frames[-1].digest)
    assert (result.reason, result.stats.frames) == ("leader", len(first.frames))
    assert (first.state, first.error) == ("ended", None)


def test_the_result_waits_for_the_last_frame_to_be_polled(net):
    first = net.connect(room="room", player=1, options={"min_players": 1}, loop=lambda client: client.pump())
    net.run(seconds=1)
    first.end()
    net.run(seconds=1)
    assert (first.state, first.result) == ("running", None)
    frames = first.poll(max_frames=100)
    assert (first.state, first.result.final_tick) == ("ended", frames[-1].tick)


def test_a_match_ends_when_all_have_reported_or_left(net):
    first, second, third = start_match(net, 3)
    first.report_result(b"red" * 1000)
    third.leave()
    assert_playing(net, first, second)
    second.report_result(b"blue")
    net.run_until(lambda: first.result, timeout_s=0.5)
    assert (first.result.reason, first.result.agreed) == ("reported", False)
    assert first.result.reports == {1: b"red" * 1000, 2: b"blue"}
    assert [seat.status for seat in first.result.seats] == ["online", "online", "left"]


def test_a_match_ends_a_while_after_a_majority_has_reported(net):
    first, second, sore_loser = start_match(net, 3, result_wait_s=5)
    first.report_result(b"red")
    net.run(seconds=8)
    second.report_result(b"red")
    second.leave()
    net.run(seconds=4.7)
    assert sore_loser.state == "running"
    net.run(seconds=0.8)
    assert (sore_loser.result.reason, sore_loser.result.agreed) == ("result_wait", True)


def test_the_first_report_stands(net):
    first, second = start_match(net)
    first.report_result(b"lost")
    first.report_result(b"won")
    assert refusals(net, first) == ["INVALID_PHASE"]
    second.leave()
    net.run_until(lambda: first.result)
    assert first.result.reports == {1: b"lost"}


def test_the_result_says_what_became_of_each_seat(net):
    first, left, _, expired, offline = start_match(net, 5, grace_s=5, tick_rate=10)
    left.leave()
    first.kick(3)
    expired.close()
    net.run(seconds=5)
    offline.close()
    net.run(seconds=4)
    first.end()
    net.run_until(lambda: first.result)
    assert [seat.status for seat in first.result.seats] == ["online", "left", "kicked", "expired", "offline"]


def test_a_match_that_everyone_left_has_a_result_too(net):
    players = start_match(net)
    for player in players:
        player.leave()
    net.run(seconds=0.5)
    result = json.loads(net.relay.disk.load(f"results/{players[0].match.id}.json"))
    assert (result["reason"], result["aborted"]) == ("abandoned", True)


@pytest.mark.parametrize("winner_goes", ["leave", "close"])
@pytest.mark.parametrize("after_s", [0, 1, 5])
@pytest.mark.parametrize("empty_timeout_s", [0, 5])
def test_a_match_with_a_report_is_never_abandoned(net, winner_goes, after_s, empty_timeout_s):
    winner, loser = start_match(net, empty_timeout_s=empty_timeout_s, tick_rate=10)
    winner.report_result(b"won")
    loser.close()
    net.run(seconds=0.2 + after_s)
    getattr(winner, winner_goes)()
    net.run(seconds=10)
    result = net.journal(winner.match.id).result
    assert (result.reason, result.reports) == ("result_wait", {1: b"won"})


def test_a_match_with_a_report_keeps_its_outcome_when_its_room_gives_way(net):
    winner, loser = start_match(net, empty_timeout_s=86400, tick_rate=10)
    winner.report_result(b"won")
    loser.close()
    winner.leave()
    net.run(seconds=70)
    net.relay.policy.max_rooms = 1
    start_match(net, room="other")
    assert net.journal(winner.match.id).result.reason == "result_wait"


def fail_once(log, frame):
    del log.append
    raise ZeroDivisionError


def test_a_bug_in_one_room_ends_that_room_only(net):
    doomed, _ = start_match(net)
    others = start_match(net, room="other")
    net.relay.monitor.raise_faults = False
    log = room_inside(net, "room").log
    log.append = partial(fail_once, log)
    assert_playing(net, *others)
    assert doomed.error.code == "ROOM_CLOSED"
    assert net.journal(doomed.match.id).result.reason == "fault"
    assert net.relay.monitor.counts["faults", ""] == 1


def test_a_bug_in_one_room_does_not_keep_the_others_from_being_saved_at_a_stop(net, monkeypatch):
    start_match(net, room="broken")
    player, _ = start_match(net, room="sound")
    net.relay.monitor.raise_faults = False
    monkeypatch.setattr(room_inside(net, "broken"), "flush", lambda: 1 / 0)
    net.relay.stop()
    net.relay.lose_power()
    net.relay.start()
    net.run(seconds=3)
    assert (player.state, net.relay.monitor.counts["faults", ""]) == ("running", 1)
