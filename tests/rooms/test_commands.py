"""Commands and presses: once each, in order."""

import pytest

from relayd import UsageError
from relayd.testing import Link, Simulator
from tests.rooms.support import LOSSY, assert_one_log, commands, frames_during, start_match
from tests.support import seat_players


def test_commands_of_every_size_arrive_once_and_in_order_over_a_bad_link():
    net = Simulator(link=Link(rtt_ms=100, jitter_ms=30, loss=0.2, burst=3, duplicate=0.1, reorder=0.1))
    players = start_match(net)
    sent = [net.random.randbytes(size) for size in (0, 1, 127, 128, 129, 256, 4096, 0, 5)]
    for data in sent:
        for player in players:
            player.send_command(data)
    net.run(seconds=6)
    assert commands(players[0], 1) == commands(players[0], 2) == sent
    assert_one_log(*players)


def test_a_backlog_after_a_30_s_hiccup_is_paced_and_shared_fairly(net):
    first, second = start_match(net)
    net.unplug(second)
    backlog = [b"%03d" % number * 40 for number in range(300)]
    for data in backlog:
        second.send_command(data)
    net.run(seconds=30)
    net.plug(second)
    net.run_until(lambda: commands(first))
    first.send_command(b"me too")
    net.run_until(lambda: commands(first, 1), timeout_s=0.2)

    frames = frames_during(net, first, seconds=7)
    assert commands(first, 2) == backlog
    assert max(sum(len(command.data) for command in frame.commands) for frame in frames) <= 256
    assert len(frames) == pytest.approx(7 * 30, abs=1)
    assert all(frame.input(1) for frame in frames)


def test_a_command_that_a_crashed_client_left_unfinished_is_dropped(net):
    first, crashed = start_match(net)
    crashed.send_command(bytes(4096))
    net.run(seconds=0.2)
    crashed.close()
    net.connect(resume=crashed.resume_token).send_command(b"fresh" * 50)
    net.run(seconds=2)
    assert commands(first) == [b"fresh" * 50]


def test_a_long_command_outlives_a_reconnect_and_a_restart(net):
    first, second = start_match(net)
    data = net.random.randbytes(4096)
    second.send_command(data)
    net.run(seconds=0.15)
    net.relay.kill()
    net.relay.start()
    net.run(seconds=0.6)
    net.unplug(second)
    net.run(seconds=4)
    assert commands(first) == []
    net.plug(second)
    net.run(seconds=2)
    assert commands(first) == [data]


def test_a_full_queue_is_an_error_and_loses_nothing(net):
    first, second = start_match(net)
    sent = [number.to_bytes(2) for number in range(1024)]
    for data in sent:
        second.send_command(data)
    with pytest.raises(UsageError, match="queue is full") as raised:
        second.send_command(b"one more")
    assert raised.value.retryable
    net.run(seconds=4)
    assert commands(first) == sent


@pytest.mark.parametrize("seed", range(10))
def test_a_command_and_a_result_arrive_before_the_leave_that_follows_at_once(seed):
    net = Simulator(seed, LOSSY)
    first, second = start_match(net)
    second.send_command(b"gg")
    second.report_result(b"lost")
    second.leave()
    first.end()
    net.run_until(lambda: first.result)
    (command_tick,) = (frame.tick for frame in first.frames if frame.commands)
    (left_tick,) = (frame.tick for frame in first.frames if frame.events)
    assert command_tick < left_tick
    assert (first.result.seats[1].status, first.result.reports) == ("left", {2: b"lost"})


def test_leaving_a_dead_relay_takes_bounded_time(net):
    _, second = start_match(net)
    net.relay.kill()
    second.send_command(b"gg")
    began = net.now
    second.leave()
    assert net.now - began < 5
    assert (second.state, second.error) == ("closed", None)


def test_each_press_lands_in_exactly_one_input_and_in_order_whatever_is_missed():
    net = Simulator(link=Link(rtt_ms=100, jitter_ms=40, loss=0.4, burst=6))
    first, second = start_match(net)
    second.set_input(action=0x100)
    for bits in range(1, 201):
        second.press(bits)
    net.run_until(
        lambda: any(own.action == 0x100 | 200 for f in first.frames[-40:] for own in f.inputs), 90, 0.5
    )
    net.run(seconds=1)
    pressed = [own.action for frame in first.frames if (own := frame.input(2)) and own.action & 0xFF]
    assert second.stats().inputs_missed
    assert pressed == [0x100 | bits for bits in range(1, 201)]


def test_presses_with_the_same_bits_go_one_to_a_tick_and_others_wait_a_round_trip():
    net = Simulator(link=Link(rtt_ms=100))
    first, second = start_match(net)
    net.run(seconds=2)
    for bits in (1, 1, 1, 2):
        second.press(bits)
    net.run(seconds=1)
    ticks = [frame.tick for frame in first.frames if frame.input(2).action]
    assert [tick - ticks[0] for tick in ticks] == [0, 1, 2, 6]


def test_a_press_waits_out_a_pause(net):
    first, second = start_match(net)
    first.pause()
    second.press(1)
    net.run(seconds=1)
    second.press(2)
    first.unpause()
    net.run(seconds=1)
    assert [own.action for frame in first.frames if (own := frame.input(2)) and own.action] == [1, 2]


def test_a_full_room_all_sending_commands_keeps_its_tick_rate_and_the_datagram_limit(net):
    sizes = []
    net.taps.append(lambda data, *_: sizes.append(len(data)))
    players = seat_players(net, 1, min_players=64, extra_bytes=7)
    players += [net.connect(room="room", player=player) for player in range(2, 65)]
    net.run_until(lambda: all(player.frames for player in players), step_s=0.1)
    before = len(players[0].frames)
    for player in players:
        player.send_command(bytes([player.player]) * 60)
    for _ in range(30):
        for player in players:
            player.set_input(move_x=net.random.randrange(1000), extra=net.random.randbytes(7))
        net.run(seconds=1 / 30)

    frames = players[0].frames[before:]
    assert len(frames) == pytest.approx(30, abs=1)
    assert all(len(frame.inputs) == 64 for frame in frames)
    assert sorted(commands(players[0])) == [bytes([player]) * 60 for player in range(1, 65)]
    assert 1100 < max(sizes) <= 1200
    assert_one_log(*players)
