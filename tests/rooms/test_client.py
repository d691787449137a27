"""The client's own checks and bookkeeping."""

import pytest

from relayd import UsageError
from tests.rooms.support import frames_during, notices, room_inside, start_match


@pytest.mark.parametrize(
    ("method", "arguments", "named"),
    [
        ("set_input", {"move_x": 32768}, "move_x"),
        ("set_input", {"move_y": 0.5}, "move_y"),
        ("set_input", {"action": -1}, "action"),
        ("set_input", {"extra": b"x"}, "extra_bytes"),
        ("set_input", {"extra": "x"}, "extra"),
        ("press", {"bits": 0x10000}, "bits"),
        ("poll", {"max_frames": -1}, "max_frames"),
        ("send_command", {"data": "text"}, "data"),
        ("send_command", {"data": bytes(4097)}, "4096"),
        ("report_result", {"data": None}, "data"),
        ("report_hash", {"tick": -1, "value": 0}, "tick"),
        ("report_hash", {"tick": 0, "value": 1 << 64}, "value"),
        ("kick", {"player": "2"}, "player"),
        ("hand_over", {"player": -1}, "player"),
    ],
)
def test_a_wrong_argument_is_named(net, method, arguments, named):
    client = net.connect(room="room", player=1)
    net.run(seconds=0.2)
    with pytest.raises(UsageError, match=named):
        getattr(client, method)(**arguments)


@pytest.mark.parametrize(
    ("method", "arguments"),
    [("poll", []), ("pump", []), ("set_input", []), ("press", [1]), ("send_command", [b""]), ("ready", [])],
)
def test_a_call_on_a_closed_client_is_an_error(net, method, arguments):
    client = net.connect(room="room", player=1)
    client.close()
    with pytest.raises(UsageError, match="closed"):
        getattr(client, method)(*arguments)


def test_closing_and_leaving_may_be_repeated(net):
    first, _ = start_match(net)
    for step in (first.leave, first.close) * 2:
        step()
    assert (first.state, first.error) == ("closed", None)


def test_a_with_block_leaves_on_a_clean_exit_and_closes_on_an_exception(net):
    witness, clean, crashing = start_match(net, 3)
    with clean:
        pass
    with pytest.raises(KeyError), crashing:
        raise KeyError
    net.run(seconds=4)
    assert [(seat.player, seat.online) for seat in witness.roster] == [(1, True), (3, False)]


def test_leaving_before_the_join_is_answered_holds_no_seat(net):
    witness = net.connect(room="room", player=1, options={"min_players": 3})
    for delay_s in (0.1, 0, 0.025):
        hasty = net.connect(room="room", player=2, options={"min_players": 3})
        net.run(delay_s)
        hasty.leave()
        net.run(seconds=0.5)
        assert [seat.player for seat in witness.roster] == [1]


def test_controls_start_at_zero_and_hold_until_changed(net):
    first, second = start_match(net, extra_bytes=3)
    assert first.frames[0].input(2).extra == bytes(3)
    second.set_input(move_x=-32768, move_y=32767, action=65535, extra=b"ab")
    net.run(seconds=0.2)
    (held,) = {frame.input(2) for frame in frames_during(net, first, seconds=1)}
    assert (held.move_x, held.move_y, held.action, held.extra) == (-32768, 32767, 65535, b"ab\0")


def test_a_player_is_told_of_each_input_that_missed(net):
    _, second = start_match(net)
    net.unplug(second, down=False)
    net.run(seconds=0.3)
    net.plug(second)
    net.run(seconds=1)
    absent = [frame.tick for frame in second.frames if frame.input(2) is None]
    assert [notice.tick for notice in notices(second, "input_missed")] == absent != []
    assert second.stats().inputs_missed == len(absent)


def test_poll_returns_at_most_max_frames(net):
    client = net.connect(room="room", player=1, options={"min_players": 1}, loop=lambda client: client.pump())
    net.run(seconds=2)
    behind = client.frames_behind
    assert [frame.tick for frame in client.poll() + client.poll(max_frames=2)] == list(range(22))
    assert client.frames_behind == behind - 22


def test_a_frame_that_fails_its_digest_closes_the_client_and_is_never_returned(net):
    first, _ = start_match(net)
    net.run(seconds=0.1)
    room = room_inside(net, "room")
    bad_tick = room.state.tick
    append = room.log.append
    room.log.append = lambda frame: append(bytes([frame[0] ^ 1]) + frame[1:])  # the digest's first byte
    net.run(seconds=0.5)
    assert (first.state, first.error.code, len(first.frames)) == ("closed", "DIGEST_MISMATCH", bad_tick)
