"""The limits of rooms."""

import pytest

from relayd import UsageError
from relayd.testing import Link
from tests.handshake.support import Caller, outcome
from tests.limits.support import KIB, PATIENT, both_sides
from tests.lobbies.support import lobby
from tests.rooms.support import commands, frames_during, notices, refusals, settled, start_match

pytestmark = pytest.mark.limit


@pytest.mark.parametrize(
    ("name", "under", "over", "others"),
    [
        ("max_players", 64, 65, {}),
        ("max_spectators", 256, 257, {}),
        ("extra_bytes", 7, 8, {"max_players": 64}),
        ("extra_bytes", 77, 78, {"max_players": 10}),
        ("extra_bytes", 832 // 8 - 6, 832 // 8 - 5, {"max_players": 8}),
        ("extra_bytes", 833 // 7 - 7, 833 // 7 - 6, {"max_players": 7}),
        ("metadata", "x" * (512 - 2), "x" * (512 - 1), {}),
        ("tick_rate", 120, 121, {}),
        ("max_match_s", 24 * 3600, 24 * 3600 + 0.001, {}),
        ("grace_s", 20, 20.001, {}),
    ],
    ids=lambda value: str(value)[:14],
)
def test_an_option(net, name, under, over, others):
    net.relay.policy.option_ceilings = {"grace_s": 20}
    answers = [outcome(Caller(net, options={name: value} | others).join()) for value in (over, under)]
    assert answers == ["INVALID_PAYLOAD", "WELCOME"]


@pytest.mark.parametrize(
    ("role", "call", "most", "arrived"),
    [
        ("player", "send_command", 4096, lambda other: commands(other)[0]),
        ("player", "report_result", 4096, lambda other: other.result.reports[1]),
        ("player", "send_message", 1024, lambda other: notices(other, "message")[0].data),
        ("referee", "report_result", 4096, lambda other: other.result.verdict),
    ],
)
def test_the_bytes_of_one_call(net, role, call, most, arrived):
    first, second = start_match(net)
    sender = first if role == "player" else settled(net, net.connect(room="room", role=role))
    with pytest.raises(UsageError, match=str(most)):
        getattr(sender, call)(bytes(most + 1))
    getattr(sender, call)(data := net.random.randbytes(most))
    net.run(2)
    first.end()
    net.run(0.5)
    assert arrived(second) == data


@both_sides("last", 274 - (9 + 128) - (9 + 100) - 9, 20)
def test_a_record_holds_274_bytes_of_commands(net, last, is_over):
    players = start_match(net, 3)
    net.relay.stall(0.09)  # so that all three wait for the same record
    for player, size in zip(players, (128, 100, last), strict=True):
        player.send_command(bytes(size))
    frames = frames_during(net, players[0], 0.5)
    assert [len(frame.commands) for frame in frames if frame.commands] == ([2, 1] if is_over else [3])


def flood(net, senders):
    """The bytes a second that then get through, with 9 for each piece."""
    for sender in senders:
        for _ in range(400):
            sender.send_command(bytes(128))
    net.run(1)
    frames = frames_during(net, senders[0], 3)
    return (
        sum(9 + 128 for frame in frames for _ in frame.commands) / len(frames) * senders[0].options.tick_rate
    )


def test_all_players_together_get_7_7_kb_of_data_a_second(net):
    assert flood(net, start_match(net, 4)) * 128 / (9 + 128) == pytest.approx(7700, abs=50)


def test_one_player_gets_2_4_kb_a_second_however_much_redundancy_another_needs(net):
    first, lossy = start_match(net, tick_rate=10)
    lossy.endpoint.link = Link(rtt_ms=300, loss=0.4)
    net.run(8)
    assert flood(net, [first]) == pytest.approx(2400, abs=50)


def worth(size, name):
    """A property that counts as so many bytes: its name, its JSON with two quotes, and 2."""
    return {name: "x" * (size - len(name) - 2 - 2)}


@pytest.mark.parametrize(("call", "most"), [("set_seat", 256), ("set_room", 448)])
def test_the_bytes_of_all_properties(net, call, most):
    first, _ = lobby(net)
    for change, refused in [
        (worth(200, "a"), []),
        (worth(most - 200 + 1, "b"), ["INVALID_PAYLOAD"]),
        (worth(most - 200, "b"), []),
    ]:
        getattr(first, call)(**change)
        assert refusals(net, first) == refused


@pytest.mark.parametrize(
    ("under", "over"), [(worth(256, "a"), worth(257, "a")), ({"n" * 32: 1}, {"n" * 33: 1})]
)
def test_the_properties_of_one_call(net, under, over):
    first, second = lobby(net)
    with pytest.raises(UsageError):
        first.set_seat(**over)
    first.set_seat(**under)
    assert (refusals(net, first), second.roster[0].properties) == ([], under)


@pytest.mark.parametrize(
    ("send", "burst", "per_s"),
    [
        (lambda client: client.set_seat(a=1), 40, 10),
        (lambda client: client.send_message(b""), 120, 30),
        (lambda client: client.send_message(b"", to=range(16)), 120, 30),
        (lambda client: client.send_message(b"", to=range(17)), 120 // 2, 30 // 2),
    ],
    ids=["changes", "messages", "to 16", "to 17"],
)
@pytest.mark.parametrize(("of_burst", "of_rate"), [(1, 1), (1.1, 0), (1, 1.2)])
def test_a_burst_and_then_a_rate(net, send, burst, per_s, of_burst, of_rate):
    first, _ = lobby(net)
    for _ in range(round(burst * of_burst)):
        send(first)
    net.run(0.2 * of_rate)  # a lobby's clock moves in such steps
    for _ in range(round(3 * per_s * of_rate)):
        net.run(1 / (per_s * of_rate))
        send(first)
    assert ("RATE_LIMITED" in refusals(net, first)) == (max(of_burst, of_rate) > 1)


@pytest.mark.parametrize(
    ("send", "burst", "per_s"),
    [(lambda client: client.set_seat(a=1), 40, 10), (lambda client: client.send_message(b""), 120, 30)],
    ids=["changes", "messages"],
)
def test_how_much_of_a_flood_is_taken(net, send, burst, per_s):
    first, _ = lobby(net)
    first.endpoint.link = Link(rtt_ms=0)
    for _ in range(asked := burst + 5):
        send(first)
    assert asked - len(refusals(net, first)) == pytest.approx(burst, abs=1)
    for _ in range(asked := 2 * 5 * per_s):
        net.run(5 / asked)
        send(first)
    assert 5.4 * per_s <= asked - len(refusals(net, first)) <= 5.6 * per_s, "a lobby's clock moves by 0.2 s"


@pytest.mark.parametrize(
    ("senders", "size", "most"), [(1, 0, 128), (3, 512, 256), (2, 1024, 256 * KIB // (1024 + 512))]
)
@pytest.mark.parametrize(("offline_after_s", "on_their_way"), [(0.5, 0), (3600, 16)])
def test_the_messages_that_wait_for_a_member_who_has_crashed(
    net, senders, size, most, offline_after_s, on_their_way
):
    crashed, *others = lobby(net, 1 + senders, offline_after_s=offline_after_s)
    crashed.close()
    net.run(1)
    for number in range(taken := most + on_their_way):
        others[number % senders].send_message(bytes(size), to=[1])
        net.run(0.01)
    assert [refusals(net, each) for each in others] == [[]] * senders
    others[0].send_message(bytes(size), to=[1])
    assert refusals(net, others[0]) == ["RATE_LIMITED"]
    back = net.connect(resume=crashed.resume_token)
    net.run(2)
    assert len(notices(back, "message")) == taken


def test_a_restart_loses_the_messages_that_wait(net):
    first, second = lobby(net)
    net.unplug(second)
    first.send_message(b"confirmed")
    net.run(0.5)
    net.relay.stop()
    first.send_message(b"unconfirmed")
    net.relay.start()
    net.plug(second)
    net.run(3)
    assert [each.data for each in notices(second, "message")] == [b"unconfirmed"]
    assert refusals(net, first) == []


@both_sides("ticks", 4096, 4097)
def test_the_hashed_ticks_that_wait_for_the_referee(net, ticks, is_over):
    options = {"min_players": 1, "tick_rate": 120, "ending": "referee"}
    player = net.connect(room="room", player=1, options=options, poll_hz=20)
    net.run_until(lambda: len(player.frames) > ticks, 40, 0.5)
    for tick in range(ticks):
        player.report_hash(tick, 1)
    net.run(12)
    settled(net, net.connect(room="room", role="referee")).report_hash(0, 2)
    net.run(1)
    assert bool(notices(player, "desync")) != is_over


@both_sides("age_s", 59, 61)
def test_the_age_of_a_state_hash(net, age_s, is_over):
    first, second, late = start_match(net, 3, tick_rate=2)
    first.report_hash(0, 1), second.report_hash(0, 1)
    net.run(age_s)
    late.report_hash(0, 2)
    net.run(2)
    assert bool(notices(first, "desync")) != is_over


@both_sides("age_s", 59 + 20, 61 + 20)
def test_the_age_of_a_delayed_spectators_state_hash(net, age_s, is_over):
    (player,) = start_match(net, 1, tick_rate=2, spectator_delay_s=20)
    net.run(0.5)
    player.report_hash(0, 1), player.report_hash(1, 1)  # the relay always keeps the newest
    spectator = net.connect(room="room", role="spectator", poll_hz=5)
    net.run(age_s)
    spectator.report_hash(0, 2)
    net.run(2)
    assert bool(notices(spectator, "desync")) != is_over


@both_sides("wait_s", 118, 122)
def test_the_wait_for_a_rematch(net, wait_s, is_over):
    first, _ = start_match(net, rematch=True)
    first.end()
    net.run_until(lambda: first.result)
    net.run(wait_s)
    error = settled(net, first.rematch()).error
    assert (error and error.code) == ("ROOM_CLOSED" if is_over else None)


@pytest.mark.parametrize(
    ("is_connected", "delay_s", "limit_s"), [(False, 0, 30), (False, 10, 40), (True, 0, 300), (True, 10, 310)]
)
@both_sides("off_s", -1, 1)
def test_an_ended_rooms_wait_for_its_players(net, is_connected, delay_s, limit_s, off_s, is_over):
    first, second = start_match(net, spectator_delay_s=delay_s, **PATIENT if is_connected else {})
    net.unplug(second)
    second.freeze(limit_s - 2)
    first.end()
    net.run(limit_s + off_s)
    net.plug(second)
    net.run_until(lambda: second.result or second.error)
    assert (second.error and second.error.code) == ("ROOM_CLOSED" if is_over else None)
