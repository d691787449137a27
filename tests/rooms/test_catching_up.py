"""Reading a long log back while the others play on. tools/catch_up.py measures it at full length."""

from relayd.testing import Link
from tests.rooms.support import assert_one_log, frames_during, settled, start_match


def long_match(net):
    """Two players and 1,200 frames, of which only four fit in a datagram."""

    def loop(client):
        client.frames += client.poll(max_frames=1000)
        client.set_input(extra=net.random.randbytes(128))

    options = {"tick_rate": 120, "extra_bytes": 128}
    players = [net.connect(room="room", player=id, options=options, loop=loop, poll_hz=120) for id in (1, 2)]
    net.run_until(lambda: len(players[0].frames) >= 1200, step_s=0.1)
    return players


def test_a_restarted_player_catches_up_from_the_journal_while_the_others_play_on(net):
    first, crashed = long_match(net)
    crashed.close()
    again = net.connect(resume=crashed.resume_token, link=Link(rtt_ms=100, loss=0.05))
    frames = frames_during(net, first, seconds=2)
    assert len(frames) >= 239
    assert all(frame.input(1) for frame in frames)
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
