"""Every request, from every kind of sender, in every phase."""

import pytest

from tests.rooms.support import assert_playing, notices, refusals, start_match, watch
from tests.support import seat_players

PHASES = ("lobby", "loading", "running", "paused", "ended")
LIVE = PHASES[:-1]
REQUESTS = {
    # name: arguments, whether it is the leader's, and its phases
    "send_command": ([b"go"], False, LIVE),
    "report_result": ([b"won"], False, ("running", "paused")),
    "ready": ([], False, ("lobby",)),
    "loaded": ([], False, ("loading",)),
    "start": ([], True, ("lobby",)),
    "pause": ([], True, ("running",)),
    "unpause": ([], True, ("paused",)),
    "kick": ([3], True, LIVE),
    "hand_over": ([], True, LIVE),
    "end": ([], True, LIVE),
}


def room_in(net, phase):
    players = leader, *_ = seat_players(net, 3, start="leader", load_timeout_s=60, tick_rate=10)
    steps = [leader.start, lambda: [player.loaded() for player in players], leader.pause, leader.end]
    for step, reached in zip(steps[: PHASES.index(phase)], PHASES[1:], strict=False):
        step()
        net.run_until(lambda reached=reached: all(player.state == reached for player in players))
    return players


def refusal_of(name, phase, leads):
    _, leader_only, phases = REQUESTS[name]
    if leader_only and not leads and phase != "ended":
        return "NOT_LEADER"
    return None if phase in phases else "INVALID_PHASE"


def view(client):
    return client.state, client.leader, [(seat.player, seat.ready, seat.loaded) for seat in client.roster]


@pytest.mark.parametrize("leads", [True, False])
@pytest.mark.parametrize("phase", PHASES)
def test_a_request_out_of_place_is_refused_with_its_code_and_changes_nothing(net, phase, leads):
    leader, other, witness = room_in(net, phase)
    sender, before = leader if leads else other, view(witness)
    witness.notices()
    expected = {name: code for name in REQUESTS if (code := refusal_of(name, phase, leads))}
    for name in expected:
        getattr(sender, name)(*REQUESTS[name][0])
    assert refusals(net, sender) == list(expected.values())
    assert (view(witness), witness.notices()) == (before, [])
    if phase != "ended":
        counts = net.relay.monitor.counts
        assert counts["requests", "NOT_LEADER"] + counts["requests", "INVALID_PHASE"] == len(expected)


@pytest.mark.parametrize(
    ("name", "phase"), [(name, phase) for name in REQUESTS for phase in REQUESTS[name][2]]
)
def test_a_request_in_its_place_is_carried_out(net, name, phase):
    leader, *_ = room_in(net, phase)
    carried_out = net.relay.monitor.counts["requests", "ok"]
    getattr(leader, name)(*REQUESTS[name][0])
    assert refusals(net, leader) == []
    assert net.relay.monitor.counts["requests", "ok"] == carried_out + 1


def test_the_leader_may_do_only_what_leader_can_lists(net):
    first, second = start_match(net, leader_can=["kick"])
    first.pause()
    first.end()
    assert refusals(net, first) == ["NOT_LEADER"] * 2
    assert_playing(net, first, second)
    first.kick(2)
    net.run_until(lambda: second.error)


def test_the_leader_cannot_start_a_room_that_waits_for_all_to_be_ready(net):
    leader, _ = seat_players(net, 2, start="ready")
    leader.start()
    assert (refusals(net, leader), leader.state) == (["INVALID_PHASE"], "lobby")


def test_a_kick_must_name_another_seated_player(net):
    first, _ = start_match(net)
    first.kick(1)
    first.kick(99)
    assert refusals(net, first) == ["INVALID_PAYLOAD"] * 2


def test_requests_queued_behind_a_hand_over_are_no_longer_the_leaders(net):
    first, second = start_match(net)
    first.hand_over()
    first.end()
    net.run(seconds=0.5)
    (refused,) = notices(first, "request_refused")
    assert (refused.request, refused.code, second.state) == ("end", "NOT_LEADER", "running")
    assert "only the leader" in refused.message


def test_a_spectator_may_ask_for_nothing(net):
    first, second = start_match(net)
    spectator = watch(net)
    for name, (arguments, *_) in REQUESTS.items():
        getattr(spectator, name)(*arguments)
    assert refusals(net, spectator) == ["INVALID_PAYLOAD"] * len(REQUESTS)
    assert_playing(net, first, second)


@pytest.mark.parametrize("phase", LIVE)
def test_what_a_kicked_player_still_sends_is_dropped_and_counted(net, phase):
    leader, _, kicked = room_in(net, phase)
    net.unplug(kicked, up=False)
    leader.kick(3)
    net.run_until(lambda: len(leader.roster) == 2)
    leader.notices()
    before = view(leader)
    kicked.report_hash(0, 1)
    for name, (arguments, *_) in REQUESTS.items():
        getattr(kicked, name)(*arguments)
    net.run(seconds=1)
    assert (view(leader), leader.notices()) == (before, [])
    assert net.relay.monitor.counts["drops", "unknown_connection"]


def test_what_arrives_after_the_end_is_dropped_and_counted(net):
    leader, deaf = start_match(net)
    net.unplug(deaf, up=False)
    leader.end()
    net.run(seconds=0.2)
    deaf.send_command(b"wait")
    deaf.report_result(b"I won")
    net.run(seconds=0.5)
    net.plug(deaf)
    net.run_until(lambda: deaf.result)
    assert (deaf.result, deaf.result.reports) == (leader.result, {})
    assert net.relay.monitor.counts["drops", "wrong_phase"]
