"""The C# and TypeScript clients against the real relay core and Python clients, in the seeded simulator."""

from functools import partial

import pytest

from relayd.testing import Link, Simulator
from tests.ports.remote import SimulatedClient, Threw, Wire, as_json, assert_same_frames
from tests.rooms.support import send_thousands_of_commands
from tests.support import SECRET

BAD_LINK = Link(rtt_ms=100, jitter_ms=20, loss=0.2, burst=2, duplicate=0.05, reorder=0.05)


def duel(program, net, options=None, **keywords):
    """A player of the program's who leads, and a Python one."""
    ours = SimulatedClient(program, net, room="duel", player=1, options=options or {}, **keywords)
    net.run_until(lambda: ours.state == "lobby")
    theirs = net.connect(room="duel", player=2)
    net.run_until(lambda: ours.state in ("loading", "running") or ours.roster[1:])
    return ours, theirs


def notices(client, kind):
    return [notice for notice in client.notices() if notice["kind"] == kind]


def commands_of(frames, player):
    return [command.data for frame in frames for command in frame.commands if command.player == player]


@pytest.mark.parametrize("seed", range(3))
def test_commands_and_presses_arrive_once_through_loss_and_a_crash(program, seed):
    net = Simulator(seed, BAD_LINK)
    ours, theirs = duel(program, net, {"extra_bytes": 3})
    sent = [net.random.randbytes(size) for size in (0, 1, 128, 129, 4096, 5, 1000, 7)]
    for index, command in enumerate(sent):
        ours.set_input(-index, index, 0x8000, b"ab")
        ours.send_command(command)
        ours.press(1 << index)
        theirs.send_command(command[::-1])
        net.run(0.4)
        if index == 4:
            net.relay.kill()
            net.call_later(1, net.relay.start)
    net.run(8)

    assert_same_frames(ours.frames, theirs.frames, at_least=150)
    assert commands_of(theirs.frames, 1) == sent
    inputs = [frame.input(1) for frame in theirs.frames if frame.input(1)]
    assert [each.action & 0xFF for each in inputs if each.action & 0xFF] == [1 << bit for bit in range(8)]
    assert (inputs[-1].move_x, inputs[-1].move_y, inputs[-1].extra) == (-7, 7, b"ab\0")
    assert ours.stats()["resumes"] >= 1


def test_presses_land_in_order_whatever_is_missed(program):
    net = Simulator(1, Link(rtt_ms=100, jitter_ms=40, loss=0.4, burst=6))
    ours, theirs = duel(program, net)
    presses = [1 + number // 2 for number in range(60)]
    for bits in presses:
        ours.press(bits)

    def landed():
        return [own.action for frame in theirs.frames if (own := frame.input(1)) and own.action]

    net.run_until(lambda: len(landed()) >= len(presses), step_s=1)
    net.run(1)
    assert ours.stats()["inputs_missed"]
    assert landed() == presses


@pytest.mark.parametrize(
    ("poll_hz", "drift", "loss", "options", "most_missed"),
    [
        (60, 0, 0, {}, 0.001),
        (15, 0, 0, {}, 0.001),
        (15, 0, 0, {"tick_rate": 120, "extra_bytes": 128}, 0.001),
        (60, 0.01, 0.05, {}, 0.01),
        (60, -0.01, 0.2, {}, 0.02),
    ],
)
def test_inputs_make_their_ticks_from_tick_0(program, poll_hz, drift, loss, options, most_missed):
    net = Simulator(1, Link(rtt_ms=100, jitter_ms=10, loss=loss))
    _, theirs = duel(program, net, options, poll_hz=poll_hz, drift=drift)
    net.run_until(lambda: len(theirs.frames) >= 600)
    missed = [frame.tick for frame in theirs.frames if not frame.input(1)]
    assert len(missed) <= most_missed * 600


def test_an_input_comes_back_in_little_more_than_the_round_trip(program):
    net = Simulator(1, Link(rtt_ms=100, jitter_ms=10))
    ours, _ = duel(program, net, poll_hz=250)
    net.run(3)
    delays = []
    for value in range(1, 22):
        ours.set_input(value)
        set_at = net.now
        net.run_until(lambda v=value: ours.frames[-1]["inputs"][0]["move_x"] == v, step_s=0.002)
        delays.append(net.now - set_at)
        assert ours.pending_inputs()[0]["item1"] == ours.frames[-1]["tick"] + 1
        net.run(net.random.random() / 30)
    # Half a tick of it is the wait for the next one.
    assert sorted(delays)[10] < 0.150
    assert ours.stats()["rtt_ms"] == pytest.approx(100, abs=15)
    assert ours.roster[1]["link"]["rtt_ms"] == pytest.approx(100, abs=20)


def test_the_stats_count_what_went_over_the_wire(program, net):
    ours, theirs = duel(program, net)
    received, feed = [], ours.wire.feed
    ours.wire.feed = lambda: received.append(feed()) or received[-1]
    before = ours.stats()
    net.run(2)
    stats, sent = ours.stats(), [data for turn in ours.turns for *_, data in turn["sent"]]
    arrived = [data for each in received for data in each[2::2]]
    assert (stats["datagrams_sent"], stats["bytes_sent"]) == (len(sent), sum(map(len, sent)) // 2)
    assert stats["datagrams_received"] - before["datagrams_received"] == len(arrived) > 50
    assert stats["bytes_received"] - before["bytes_received"] == sum(map(len, arrived))
    assert (stats["frames"], stats["digest"]) == (len(ours.frames), ours.frames[-1]["digest"])
    assert stats["lead_ms"] == pytest.approx(theirs.stats().lead_ms, abs=5) and stats["lead_ms"] > 0


def test_a_room_from_lobby_to_result(program, net):
    ours, theirs = duel(program, net, {"start": "leader", "load_timeout_s": 30})
    for step, state in [
        (ours.ready, "lobby"),
        (lambda: ours.send_command(b"pick"), "lobby"),
        (ours.start, "loading"),
    ]:
        step()
        net.run(0.5)
        assert ours.state == state
    assert (ours.match["id"], ours.match["seed"]) == (theirs.match.id, theirs.match.seed)
    assert ours.match["commands"] == [{"player": 1, "data": b"pick".hex(), "id": theirs.match.commands[0].id}]
    told = ["joined", "leader", "joined", "ready", "command", *["started"] * program.is_csharp]
    assert [notice["kind"] for notice in ours.notices()] == told

    theirs.loaded()
    for step, state in [(ours.loaded, "running"), (ours.pause, "paused"), (ours.unpause, "running")]:
        step()
        net.run(1)
        assert ours.state == state
    ours.hand_over()
    ours.end()
    net.run(0.5)
    assert ours.leader == 2
    assert [(each["request"], each["code"]) for each in notices(ours, "request_refused")] == [
        ("end", "not_leader")
    ]

    ours.report_result(b"1 won")
    theirs.report_result(b"1 won")
    net.run_until(lambda: ours.state == "ended" and theirs.result)
    assert ours.frames == [as_json(frame) for frame in theirs.frames]
    assert (ours.result["agreed"], ours.result["digest"], ours.error) == (
        True,
        theirs.frames[-1].digest,
        None,
    )
    ours.send_command(b"too late")
    assert notices(ours, "request_refused")[0]["code"] == "invalid_phase"


def test_a_long_report_in_the_wrong_phase_is_refused_once(program, net):
    ours, _ = duel(program, net, {"start": "ready"})
    ours.report_result(bytes(1000))
    net.run(2)
    assert [each["code"] for each in notices(ours, "request_refused")] == ["invalid_phase"]


def test_a_latecomer_who_drains_its_notices_after_each_poll_loses_none(program, net):
    send_thousands_of_commands(net, net.connect(room="duel", player=1), 10, b"!")
    heard = {
        SimulatedClient(program, net, room="duel", role="spectator", poll_hz=1): 0,
        net.connect(room="duel", role="spectator", poll_hz=1): 0,
    }
    for _ in range(40):
        net.run(0.5)
        for client in heard:
            heard[client] += len(client.notices())
    assert min(heard.values()) >= 10_000


def test_a_latecomer_who_is_kicked_while_catching_up_loses_no_notice_that_came(program, net):
    leader = net.connect(room="duel", player=1, options={"min_players": 3, "max_players": 3})
    send_thousands_of_commands(net, leader, 10, b"!")

    def heard_until_closed(late, player):
        heard = []

        def drain():
            heard.extend(late.notices())
            return len(heard)

        net.run_until(lambda: drain() >= 2000, 20, 0.25)
        leader.kick(player)
        for _ in range(80):
            net.run(0.25)
            drain()
        assert late.state == "closed"
        return len(heard)

    assert heard_until_closed(SimulatedClient(program, net, room="duel", player=2, poll_hz=2), 2) > 9000
    assert heard_until_closed(net.connect(room="duel", player=3, poll_hz=2), 3) > 9000


def test_a_desync_names_the_minority_and_a_spectator_is_told_of_its_own_once(program, net):
    ours, theirs = duel(program, net, {"min_players": 3})
    third = net.connect(room="duel", player=3)
    watcher = SimulatedClient(program, net, room="duel", role="spectator")
    net.run_until(lambda: len(watcher.frames) > 50)
    for tick in range(50):
        ours.report_hash(tick, 2**64 - 1 if tick >= 40 else tick)
        watcher.report_hash(tick, 0 if tick >= 20 else tick)
        for player in (theirs, third):
            player.report_hash(tick, tick)
    watcher.pause()
    net.run(4)
    assert [each["desync"] for each in notices(ours, "desync")] == [
        {"tick": 40, "last_good_tick": 39, "players": [1]}
    ]
    told = watcher.notices()
    assert sorted(each["tick"] for each in told if each["kind"] == "desync") == [20, 40]
    assert [each["code"] for each in told if each["kind"] == "request_refused"] == ["invalid_payload"]
    assert_same_frames(watcher.frames, theirs.frames, at_least=100)


def test_a_backlog_of_hashes_is_in_before_the_end(program, net):
    alone = SimulatedClient(program, net, room="solo", player=1, options={"min_players": 1, "tick_rate": 120})
    net.run_until(lambda: len(alone.frames) > 100)
    for tick in range(100):
        alone.report_hash(tick, tick)
    alone.end()
    net.run_until(lambda: alone.state == "ended")
    assert [each.tick for each in net.journal(alone.match["id"]).hashes()] == list(range(100))


def test_dispose_keeps_the_seat_for_a_client_that_catches_up(program):
    net = Simulator(1, Link(rtt_ms=100, loss=0.05), secret=SECRET)
    options = {"tick_rate": 120, "grace_s": 600}
    ours = SimulatedClient(program, net, ticket=net.ticket(1, room="duel", options=options))
    theirs = net.connect(ticket=net.ticket(2, room="duel", options=options), poll_hz=15)
    net.run_until(lambda: ours.frames)
    ours.send_command(b"before")
    net.run(1)
    ours.dispose()
    net.run_until(lambda: len(theirs.frames) > 6000, timeout_s=100, step_s=1)

    again = SimulatedClient(program, net, resume=ours.resume_token, from_tick=5500)
    again.send_command(b"after")
    net.run(3)
    assert (again.state, again.player, again.resume_token) == ("running", 1, ours.resume_token)
    assert again.frames_behind < 20
    assert_same_frames(again.frames, theirs.frames[5500:], at_least=700)
    assert commands_of(theirs.frames, 1) == [b"before", b"after"]
    assert theirs.frames[-1].input(1)


def test_a_replaced_client_closes_and_stays_out(program, net):
    ours, _ = duel(program, net)
    again = SimulatedClient(program, net, resume=ours.resume_token)
    net.run(4)
    assert (ours.state, ours.error["code"], again.state) == ("closed", "replaced", "running")
    ours.set_input(1)
    with pytest.raises(Threw, match=r"[Tt]he client is closed"):
        ours.send_command(b"lost")


def test_leaving_delivers_what_was_queued_first(program):
    net = Simulator(1, Link(rtt_ms=100, loss=0.2))
    ours, theirs = duel(program, net)
    net.run(1)
    ours.send_command(b"gg" * 300)
    ours.leave()
    net.run(1)
    assert commands_of(theirs.frames, 1) == [b"gg" * 300]
    assert ("left", 1, "left") in [(e.kind, e.player, e.reason) for f in theirs.frames for e in f.events]
    assert ours.error is None


def test_leaving_a_relay_that_is_gone_is_bounded(program, net):
    ours, _ = duel(program, net)
    ours.send_command(b"never")
    net.relay.kill()
    began = net.now
    ours.leave()
    assert net.now - began < 4.6


def test_kicking_and_being_kicked(program, net):
    ours, _ = duel(program, net, {"max_players": 3, "late_join": True})
    late = SimulatedClient(program, net, room="duel", player=3)
    net.run_until(lambda: late.frames)
    late.wire.down = False
    ours.kick(3)
    net.run(0.5)
    late.wire.down = True
    net.run_until(lambda: late.state == "closed", timeout_s=3)
    assert late.error["code"] == "kicked"


def test_a_latecomer_who_is_kicked_while_catching_up_gets_all_the_frames_that_came(program, net):
    options = {"min_players": 1, "max_players": 3, "late_join": True}
    leader = net.connect(room="duel", player=1, options=options)
    net.run(30)

    def frames_after_a_kick(late, player):
        net.run_until(lambda: late.frames)
        leader.kick(player)
        net.run(30)
        assert late.state == "closed"
        return len(late.frames)

    # The first answer to a gap brings over 900 records, which take more than two polls to read.
    assert frames_after_a_kick(SimulatedClient(program, net, room="duel", player=2, poll_hz=2), 2) > 900
    assert frames_after_a_kick(net.connect(room="duel", player=3, poll_hz=2), 3) > 900


def test_an_aborted_room_gives_its_result_and_an_error(program, net):
    alone = SimulatedClient(program, net, room="duel", player=1, options={"lobby_timeout_s": 1})
    net.run_until(lambda: alone.state == "closed")
    assert (alone.error["code"], alone.result["reason"]) == ("room_closed", "lobby_timeout")


def test_play_moves_to_a_new_address_with_no_resume(program, net):
    ours, theirs = duel(program, net)
    net.run(1)
    ours.wire.change_address()
    net.run(3)
    assert_same_frames(ours.frames, theirs.frames, at_least=100)
    assert ours.stats()["resumes"] == 0


@pytest.mark.parametrize("cut", ["polling", "down"])
def test_an_absence_of_15_s_loses_no_frame(program, net, cut):
    ours, theirs = duel(program, net)
    part = ours if cut == "polling" else ours.wire
    setattr(part, cut, False)
    net.run(15)
    assert ours.state == ("running" if cut == "polling" else "resuming")
    setattr(part, cut, True)
    net.run(2)
    assert (ours.state, ours.leader) == ("running", 2)
    assert_same_frames(ours.frames, theirs.frames, at_least=480)


def test_resuming_gives_up_when_the_seat_must_be_gone(program, net):
    ours, _ = duel(program, net, {"grace_s": 1, "max_pause_s": 1, "empty_timeout_s": 1}, poll_hz=20)
    net.relay.kill()
    net.run(15)
    assert ours.state == "resuming"
    net.run(3)
    assert ours.error["code"] == "reconnect_failed"


@pytest.mark.limit
def test_listing_takes_every_page_of_rooms(program, net):
    names = sorted(f"房间 {number:02}" for number in range(12))
    for player, name in enumerate(names):
        net.connect(room=name, player=player, options={"metadata": "x" * 400})
    net.run(1)
    for limit in (1000, 3):
        wire = Wire(net, Link(rtt_ms=50, loss=0.2, duplicate=0.5, reorder=0.5))
        rooms = program.ask("ListRoomsPiped", wire.now_us(), "relay.invalid:7777", limit, wait=wire.wait)
        assert [room["room"] for room in rooms] == names[:limit]


def test_the_others_see_how_far_a_rejoiners_game_is_behind(program, net):
    ours, theirs = duel(program, net)
    ours.dispose()
    net.run(20)
    again = SimulatedClient(program, net, resume=ours.resume_token)
    again.poll = partial(again.poll, 2)
    net.run(2)
    assert again.frames_behind > 400
    assert again.frames_behind - 20 <= theirs.roster[0].frames_behind <= again.frames_behind + 90
    net.run(9)
    assert theirs.roster[0].frames_behind == 0


def test_options_that_the_room_does_not_have_give_one_notice(program, net):
    given = {"players": [3, 1, 2], "metadata": {"b": 1, "a": 2}, "tick_rate": 20, "grace_s": 5}
    ours, _ = duel(program, net, given | {"min_players": 3})
    third = SimulatedClient(
        program, net, room="duel", player=3, options=given | {"tick_rate": 60, "grace_s": 9}
    )
    net.run(1)
    assert notices(ours, "options_ignored") == []
    names = ["TickRate", "Grace"] if program.is_csharp else ["tickRate", "graceS"]
    assert [each["names"] for each in notices(third, "options_ignored")] == [names]


def test_a_command_in_a_pause_has_the_same_id_in_its_notice_and_its_frame(program, net):
    ours, theirs = duel(program, net)
    for step in (
        ours.pause,
        *[partial(each.send_command, b"go") for each in (ours, ours, theirs)],
        ours.unpause,
    ):
        step()
        net.run(0.5)
    told = [each["command"]["id"] for each in notices(ours, "command")]
    assert len(set(told)) == 3
    assert told == [each["id"] for frame in ours.frames for each in frame["commands"]]
    assert_same_frames(ours.frames, theirs.frames, at_least=5)


def test_a_delayed_spectator_can_tell_waiting_from_connecting(program, net):
    ours, _ = duel(program, net, {"spectator_delay_s": 3})
    watcher = SimulatedClient(program, net, room="duel", role="spectator")
    assert not watcher.waiting_for_delay
    net.run(1)
    waiting = "lobby" if program.is_csharp else "connecting"
    assert (watcher.state, watcher.waiting_for_delay, ours.waiting_for_delay) == (waiting, True, False)
    net.run(3)
    assert (watcher.state, watcher.waiting_for_delay) == ("running", False)
