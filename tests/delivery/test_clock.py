"""Clocks that drift, jump, stall and wrap."""

import pytest

from relayd.testing import Link, Simulator
from relayd_protocol.datagrams import DOWN, DOWN_PREFIX, UP, UP_PREFIX
from tests.delivery.test_links import misses
from tests.support import seat_players


def play_alone(net, options=None, **arguments):
    client = net.connect(room="room", player=1, options={"min_players": 1} | (options or {}), **arguments)
    net.run_until(lambda: client.frames)
    return client


@pytest.mark.parametrize("drift", [-0.01, 0.01])
def test_a_drifting_clock_misses_no_tick(drift):
    net = Simulator(1, Link(rtt_ms=100))
    client = play_alone(net, drift=drift)
    net.run(60)
    assert misses(client) == []


@pytest.mark.parametrize(("poll_hz", "tick_rate"), [(15, 30), (15, 120), (144, 30), (60, 1)])
def test_every_tick_gets_an_input_at_any_poll_rate(poll_hz, tick_rate):
    net = Simulator(1, Link(rtt_ms=100))
    client = play_alone(net, {"tick_rate": tick_rate}, poll_hz=poll_hz)
    net.run(20)
    assert len(client.frames) == pytest.approx(20 * tick_rate, abs=tick_rate / poll_hz + 2)
    assert misses(client) == []


def test_inputs_too_large_to_share_a_datagram_still_make_every_tick():
    net = Simulator(1, Link(rtt_ms=100))
    client = play_alone(net, {"tick_rate": 120, "extra_bytes": 128}, poll_hz=15)
    net.run(3)
    assert misses(client) == []


def test_large_inputs_and_a_hash_for_every_tick_leave_space_for_commands():
    def loop(client):
        for frame in client.poll(100):
            client.frames.append(frame)
            client.report_hash(frame.tick, frame.digest)

    net = Simulator(1, Link(rtt_ms=250))
    client = play_alone(net, {"tick_rate": 120, "extra_bytes": 128}, poll_hz=15, loop=loop)
    net.run(1)
    client.send_command(bytes(128))
    net.run(1)
    assert [command.data for frame in client.frames for command in frame.commands] == [bytes(128)]


def test_a_client_that_often_wakes_late_learns_to_send_sooner(net):
    def loop(client):
        client.frames += client.poll()
        client.freeze(net.random.uniform(0, 0.02))

    client = play_alone(net, loop=loop)
    net.run(20)
    assert len(misses(client, 30)) <= 0.03 * len(client.frames)


def test_a_client_that_rarely_wakes_late_remembers_it_and_wakes_no_more_often(net):
    turns = []

    def loop(client):
        turns.append(net.now)
        client.frames += client.poll()
        client.freeze(0.015 * (net.random.random() < 0.02))

    client = play_alone(net, loop=loop)
    net.run(20)
    assert len(misses(client, 30)) <= 0.02 * len(client.frames)
    assert len(turns) <= 3 * len(client.frames)


def test_the_lead_rises_at_once_and_falls_slowly():
    net = Simulator(1, Link(rtt_ms=60))
    client = play_alone(net)
    net.run(10)
    calm_ms = client.stats().lead_ms
    client.endpoint.link = Link(rtt_ms=160, jitter_ms=40)
    net.run(1)
    start = len(client.frames)
    net.run(10)
    assert len(misses(client, start)) <= 2
    client.endpoint.link = net.link
    start = len(client.frames)
    net.run(0.5)
    assert client.stats().lead_ms > calm_ms + 40
    net.run(15)
    assert client.stats().lead_ms == pytest.approx(calm_ms, abs=2)
    assert misses(client, start + 10) == []


def test_a_jump_of_the_wall_clock_changes_nothing(net):
    client = play_alone(net)
    for error_s in (3600, -3600):
        net.relay.wall_clock_error_s = error_s
        frames = len(client.frames)
        net.run(2)
        assert len(client.frames) - frames == 60
    assert misses(client) == []


def test_after_a_stall_there_is_no_burst_and_nobody_is_dropped(net):
    players = seat_players(net, 3)
    net.run(2)
    frames = len(players[0].frames)
    net.relay.stall(10)
    net.run(10 + 2)
    assert 45 <= len(players[0].frames) - frames <= 62
    assert not [event for frame in players[0].frames for event in frame.events]
    assert all(player.state == "running" for player in players)
    assert len(players[0].frames[-1].inputs) == 3


@pytest.mark.slow
def test_play_goes_on_past_tick_65536(net):
    def loop(client):
        for frame in client.poll(100):
            client.frames[:] = [frame]
            client.report_hash(frame.tick, frame.digest)

    client = play_alone(net, {"tick_rate": 120}, poll_hz=10, loop=loop)
    net.run(2**16 / 120 + 2)
    assert client.frames[0].tick > 2**16 + 200
    assert client.stats().inputs_missed == 0
    newest = max(each.tick for each in net.journal(client.match.id).hashes())
    assert newest > 2**16 + 100


@pytest.mark.parametrize("limit", [2**16, 2**32])
def test_play_goes_on_as_sequence_numbers_pass_a_limit(net, limit):
    # Each side counts on from the first four bytes of its nonce.
    def nonce_near_the_limit(size, randbytes=net.random.randbytes):
        return (limit - 40).to_bytes(4) + randbytes(12) if size == 16 else randbytes(size)

    net.random.randbytes = nonce_near_the_limit
    net.relay.kill()
    net.relay.start()
    sequences = {UP_PREFIX: set(), DOWN_PREFIX: set()}

    def note(data, address, up):
        if data[:4] in sequences:
            sequences[data[:4]].add((UP if up else DOWN).unpack_from(data)[2])

    net.taps.append(note)
    client = play_alone(net)
    net.run(5)
    assert all({limit - 1, limit % 2**32} <= seen for seen in sequences.values())
    assert (misses(client), client.stats().resumes) == ([], 0)
    assert len(client.frames) > 145


def test_play_goes_on_as_the_microsecond_clock_wraps(net):
    wrap_s = 2**32 / 1e6
    net.run(wrap_s - (net.now + 3) % wrap_s)
    client = play_alone(net)
    net.run(6)
    assert misses(client) == []
    assert len(client.frames) > 175
