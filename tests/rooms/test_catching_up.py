"""Reading a long log back while the others play on. tools/catch_up.py measures it at full length."""

import pytest

from relayd.testing import Link
from tests.rooms.support import assert_one_log, frames_during, settled, start_match
from tools.catch_up import alone_and_in_a_crowd, bytes_over_needed


def long_match(net):
    """The leader, another player, and 1,200 frames, of which only four fit in a datagram."""

    def loop(client):
        client.frames += client.poll(max_frames=1000)
        client.set_input(extra=net.random.randbytes(128))

    options = {"tick_rate": 120, "extra_bytes": 128}
    players = [net.connect(room="room", player=id, options=options, loop=loop, poll_hz=120) for id in (1, 2)]
    net.run_until(lambda: len(players[0].frames) >= 1200, step_s=0.1)
    return sorted(players, key=lambda player: player.player != player.leader)


def test_a_restarted_player_catches_up_from_the_journal_while_the_others_play_on(net):
    first, crashed = long_match(net)
    crashed.close()
    again = net.connect(resume=crashed.resume_token, link=Link(rtt_ms=100, loss=0.05))
    frames = frames_during(net, first, seconds=2)
    assert len(frames) >= 239
    assert all(frame.input(first.player) for frame in frames)
    assert len(again.frames) > len(first.frames) - 30
    assert_one_log(first, again)


def test_the_others_see_how_far_a_rejoiners_game_is_behind(net):
    first, crashed = start_match(net)
    crashed.close()
    net.run(seconds=20)
    again = net.connect(resume=crashed.resume_token, poll_hz=60, loop=lambda client: client.poll(2))
    net.run(seconds=2)
    assert again.frames_behind > 400
    assert again.frames_behind - 20 <= first.roster[1].frames_behind <= again.frames_behind + 90
    net.run(seconds=7)
    assert (again.frames_behind, first.roster[1].frames_behind) == (0, 0)


def test_repairs_wait_for_reports_and_slow_down_on_a_path_that_drops_most_of_them(net):
    first, _ = long_match(net)
    first.pause()
    spectator = settled(net, net.connect(room="room", role="spectator", link=Link(rtt_ms=200)))
    sent_at = []

    def note(data, address, up):
        if not up and address == spectator.endpoint.address and len(data) > 1000:
            sent_at.append(net.now)

    net.taps.append(note)
    net.unplug(spectator, down=False)
    net.run(seconds=1)
    assert len(sent_at) <= 128

    net.plug(spectator)
    spectator.endpoint.link = Link(rtt_ms=200, loss=0.6)
    net.run(seconds=1.5)
    sent_at.clear()
    net.run(seconds=1)
    assert 0 < len(sent_at) <= 5 * 16


def paused_match(net):
    """The first player, and the token of the second, who has crashed."""
    first, crashed = long_match(net)
    first.pause()
    crashed.close()
    net.run(seconds=0.5)
    return first, crashed.resume_token


@pytest.mark.slow
@pytest.mark.parametrize(("queue_ms", "loss"), [(20, 0), (200, 0.05), (10_000, 0), (10_000, 0.05)])
def test_a_slow_link_is_kept_busy_and_sent_little_twice_however_deep_its_queue(net, queue_ms, loss):
    first, token = paused_match(net)
    link = Link(rtt_ms=100, jitter_ms=10, loss=loss, rate_kbps=200, queue_ms=queue_ms)
    seconds, ratio = bytes_over_needed(net, token, first, link)
    assert ratio < 1.3
    assert seconds < 1.5 * len(first.frames) * 280 / 25_000


def test_a_download_builds_no_long_queue_and_ends_in_play(net):
    options = {"extra_bytes": 96, "late_join": True, "min_players": 1, "max_players": 2}

    def loop(client):
        client.poll()
        client.set_input(extra=net.random.randbytes(96))

    net.connect(room="room", player=1, options=options, loop=loop, poll_hz=30)
    net.run(seconds=90)
    late = net.connect(room="room", player=2, link=Link(rtt_ms=100, rate_kbps=200))
    net.run_until(lambda: len(late.frames) > 2700)
    assert late.stats().rtt_ms < 350
    assert late.stats().datagrams_received < 400  # the frames of these 13 s have not come one by one
    net.run(seconds=5)
    assert all(frame.input(late.player) for frame in frames_during(net, late, seconds=1))


def test_a_download_outruns_the_match_on_a_link_that_loses_half(net):
    first, crashed = long_match(net)
    again = net.connect(resume=crashed.resume_token, link=Link(rtt_ms=100, loss=0.5))
    net.run_until(lambda: len(again.frames) > len(first.frames) - 60, timeout_s=30)
    assert_one_log(first, again)


def test_a_good_link_is_filled_after_one_round_trip(net):
    first, token = paused_match(net)
    again = net.connect(resume=token, link=Link(rtt_ms=100))
    # Two round trips for the handshake, one to hear of the log, and 16 + 3 * 128 datagrams in four.
    net.run(seconds=0.75)
    assert again.frames == first.frames


@pytest.mark.limit
def test_a_player_catches_up_ahead_of_spectators(net):
    first, token = paused_match(net)
    alone_s, crowded_s = alone_and_in_a_crowd(net, token, len(first.frames), spectators=16)
    assert crowded_s < 1.2 * alone_s
