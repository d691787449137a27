"""Coming back: by itself, from a token, from a new address."""

import pytest

from relayd.testing import Link, Simulator
from tests.rooms.support import (
    assert_one_log,
    assert_playing,
    commands,
    events,
    frames_during,
    settled,
    start_match,
)
from tests.support import SECRET


def test_a_client_resumes_by_itself_and_gets_every_frame(net):
    first, second = start_match(net)
    net.unplug(second)
    net.run(seconds=20)
    assert second.state == "resuming"

    net.plug(second)
    assert_playing(net, first, second)
    assert_one_log(first, second)
    assert (second.state, second.stats().resumes) == ("running", 1)


def test_a_short_outage_shows_in_nobodys_log(net):
    first, second = start_match(net)
    net.unplug(second)
    net.run(seconds=2)
    net.plug(second)
    assert_playing(net, first, second)
    assert events(first) == []


def test_a_client_gives_up_once_its_seat_cannot_still_be_held(net):
    _, second = start_match(net, grace_s=4, max_pause_s=1, empty_timeout_s=0, tick_rate=5)
    net.unplug(second)
    net.run(seconds=15)
    assert second.state == "resuming"
    net.run(seconds=6)
    assert (second.state, second.error.code) == ("closed", "RECONNECT_FAILED")


@pytest.mark.parametrize("away_s", [2.6 + step / 20 for step in range(16)])
def test_the_last_player_returns_around_the_moment_of_timing_out(net, away_s):
    (player,) = start_match(net, 1)
    net.unplug(player)
    net.run(away_s)
    net.plug(player)
    assert_playing(net, player)


@pytest.mark.parametrize("away_s", [2.8 + step / 20 for step in range(10)])
def test_the_last_player_restarts_around_the_moment_of_timing_out(net, away_s):
    (player,) = start_match(net, 1)
    player.close()
    net.run(away_s)
    assert_playing(net, settled(net, net.connect(resume=player.resume_token)))


def test_a_token_retakes_the_seat_in_a_new_process(net):
    first, crashed = start_match(net)
    crashed.send_command(b"before")
    net.run(seconds=20)
    crashed.close()
    again = net.connect(resume=crashed.resume_token)
    again.send_command(b"after")
    net.run(seconds=1)
    assert_playing(net, first, again)
    assert_one_log(first, again)
    assert (again.player, again.room, again.resume_token) == (2, "room", crashed.resume_token)
    assert commands(again) == [b"before", b"after"]


def test_from_tick_skips_what_a_saved_game_has(net):
    first, crashed = start_match(net)
    net.run(seconds=4)
    crashed.close()
    again = net.connect(resume=crashed.resume_token, from_tick=100)
    net.run(seconds=2)
    assert again.frames == first.frames[100:]
    assert again.match == first.match


def test_frames_behind_counts_only_what_poll_will_return(net):
    first, crashed = start_match(net)
    net.run(seconds=4)
    crashed.close()
    behind = []
    loop = lambda client: (client.pump(), behind.append(client.frames_behind))  # noqa: E731
    net.connect(resume=crashed.resume_token, from_tick=100, loop=loop)
    net.run(seconds=1)
    assert max(behind) == behind[-1] == len(first.frames) - 100


def test_the_older_client_is_replaced_and_cannot_win_the_seat_back(net):
    first, older = start_match(net)
    net.unplug(older)
    newer = settled(net, net.connect(resume=older.resume_token))
    net.run(seconds=2)
    net.plug(older)
    assert_playing(net, first, newer)
    assert (older.error.code, newer.stats().resumes) == ("REPLACED", 0)


@pytest.mark.parametrize("ending", ["stop", "kill"])
def test_a_restart_remembers_which_client_holds_the_seat(net, ending):
    first, older = start_match(net)
    net.unplug(older)
    newer = settled(net, net.connect(resume=older.resume_token))
    getattr(net.relay, ending)()
    net.relay.start()
    net.plug(older)
    net.run(seconds=3)
    assert (older.error and older.error.code, newer.error) == ("REPLACED", None)
    assert_playing(net, first, newer)


def test_a_fresh_ticket_retakes_the_seat_and_voids_the_token():
    net = Simulator(secret=SECRET)
    first, older = (settled(net, net.connect(ticket=net.ticket(player, room="room"))) for player in (1, 2))
    newer = settled(net, net.connect(ticket=net.ticket(2, room="room")))
    stale = settled(net, net.connect(resume=older.resume_token))
    assert (older.error.code, stale.error.code) == ("REPLACED", "REPLACED")
    assert_playing(net, first, newer)
    assert events(first) == []


def test_leaving_voids_the_token_and_closing_keeps_it(net):
    _, left, closed = start_match(net, 3)
    left.leave()
    closed.close()
    assert settled(net, net.connect(resume=left.resume_token)).error.code == "RECONNECT_FAILED"
    assert settled(net, net.connect(resume=closed.resume_token)).state == "running"


def test_play_moves_to_a_new_address_and_a_delayed_datagram_does_not_move_it_back(net):
    first, phone = start_match(net)
    old_address, good = phone.endpoint.address, phone.endpoint.link
    phone.endpoint.link = Link(rtt_ms=1600)
    net.run(seconds=0.1)
    phone.endpoint.link = good
    net.change_address(phone)
    net.run(seconds=0.3)

    addresses = set()
    net.taps.append(lambda _, address, up: up or addresses.add(address))
    assert len(frames_during(net, phone, seconds=2)) >= 59
    assert old_address not in addresses
    assert (phone.stats().resumes, net.relay.monitor.counts["address_changes", ""]) == (0, 1)
    assert_one_log(first, phone)


def test_a_seat_that_a_crash_cut_off_the_log_is_given_again(net):
    first, second = start_match(net, late_join=True, tick_rate=1)
    second.send_command(b"first stay")
    net.run_until(lambda: commands(first))
    second.leave()
    again = net.connect(room="room", player=2)
    net.run_until(lambda: again.resume_token)
    again.send_command(b"second stay")
    net.relay.kill()
    net.relay.start()
    net.run(seconds=5)
    assert commands(first) == [b"first stay", b"second stay"]
