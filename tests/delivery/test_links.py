"""Frames and inputs over bad links, in the simulator."""

from random import Random

import pytest

from relayd import Aggregator, Input
from relayd.testing import Link, Simulator
from relayd_protocol.datagrams import DOWN, DOWN_PREFIX
from relayd_protocol.limits import TAG_BYTES
from relayd_protocol.wire import items
from tests.support import seat_players
from tools import latency


def misses(client, since=0):
    return [frame.tick for frame in client.frames[since:] if not frame.input(client.player)]


@pytest.mark.slow
@pytest.mark.parametrize("first_seed", range(0, 200, 50))
def test_everyone_holds_the_same_frames_whatever_the_link(first_seed):
    for seed in range(first_seed, first_seed + 50):
        random = Random(seed)
        net = Simulator(seed, Link(rtt_ms=random.uniform(10, 200), jitter_ms=random.uniform(0, 30)))
        players = seat_players(net, 3, offline_after_s=30)
        for player in players:
            player.endpoint.link = Link(
                rtt_ms=net.link.rtt_ms,
                jitter_ms=net.link.jitter_ms,
                loss=random.choice([0.3, random.uniform(0, 0.3)]),
                burst=random.uniform(1, 5),
                duplicate=random.uniform(0, 0.2),
                reorder=random.uniform(0, 0.2),
            )
        while min(len(player.frames) for player in players) < 75:
            assert max(len(player.frames) for player in players) < 600, f"seed {seed} left someone behind"
            random.choice(players).set_input(random.randint(-9, 9), random.randint(-9, 9))
            net.run(0.05)

        aggregator, frames = Aggregator(), players[0].frames[:75]
        assert all(player.frames[:75] == frames for player in players), f"seed {seed}"
        assert any(frame.inputs for frame in frames), f"seed {seed}"
        for tick, frame in enumerate(frames):
            for input in frame.inputs:
                aggregator.submit(tick, input)
            assert (frame.tick, frame.digest) == (tick, aggregator.advance().digest), f"seed {seed}"


@pytest.mark.slow
@pytest.mark.parametrize(("loss", "bound"), latency.LATENCY_BOUNDS.items())
def test_latency_in_virtual_time_stays_within_its_bounds(loss, bound):
    measured = latency.measure_latency(loss, seconds=30)
    assert 100 < measured.median_ms <= bound.median_ms
    assert measured.p99_ms <= bound.p99_ms
    assert measured.missed <= bound.missed


@pytest.mark.parametrize(("changes_per_s", "most"), latency.BYTES_BOUNDS.items())
def test_a_tick_takes_few_bytes(changes_per_s, most):
    assert latency.measure_bytes(changes_per_s, seconds=20) <= most


@pytest.mark.parametrize("rtt_ms", [2, 100, 400])
def test_the_first_input_makes_tick_zero(rtt_ms):
    net = Simulator(1, Link(rtt_ms=rtt_ms))
    players = seat_players(net, 2)
    net.run_until(lambda: players[0].frames)
    assert [input.player for input in players[0].frames[0].inputs] == [1, 2]


def test_extra_bytes_reach_everyone(net):
    first, second = seat_players(net, 2, extra_bytes=3)
    first.set_input(-32768, 32767, 65535, b"aim")
    net.run(2)
    assert second.frames[-1].inputs == (Input(1, -32768, 32767, 65535, b"aim"), Input(2, 0, 0, 0, bytes(3)))


def test_an_absent_input_is_not_taken_for_an_unchanged_one(net):
    first, second = seat_players(net, 2)
    first.set_input(move_x=5)
    net.run(1)
    net.unplug(first, down=False)
    net.run(0.5)
    assert second.frames[-1].input(1) is None
    net.plug(first)
    net.run(0.5)
    assert second.frames[-1].input(1) == Input(1, 5, 0, 0)
    assert [notice.tick for notice in first.notices() if notice.kind == "input_missed"] == misses(first)


@pytest.mark.parametrize(("loss", "fewest", "most"), [(0, 2, 2), (0.2, 3, 9)])
def test_a_datagram_repeats_more_records_on_a_lossy_link(loss, fewest, most):
    net = Simulator(1, Link(rtt_ms=150, loss=loss))
    seat_players(net, 2)
    net.run(5)
    sent = []
    net.taps.append(lambda data, address, up: sent.append(data))
    net.run(2)
    bodies = [data[DOWN.size : -TAG_BYTES] for data in sent if data.startswith(DOWN_PREFIX)]
    counts = sorted(len(list(items(body))) for body in bodies)
    assert fewest <= counts[len(counts) // 2] <= most
    assert loss or len(bodies) == 2 * 2 * 30


def test_a_long_gap_is_repaired_without_a_new_connection(net):
    first, second = seat_players(net, 2)
    net.run(1)
    net.unplug(first, up=False)
    net.run(1)
    net.plug(first)
    net.run(0.3)
    assert first.frames == second.frames
    assert first.stats().resumes == 0


def test_copies_sent_for_redundancy_count_as_nothing():
    net = Simulator(1, Link(rtt_ms=60, loss=0.1, duplicate=0.3, reorder=0.05))
    first, second = seat_players(net, 2)
    net.run(20)
    first.end()
    net.run_until(lambda: first.result)
    assert first.result.stats.dupe == 0
    assert first.result.stats.late <= len(misses(first)) + len(misses(second))


@pytest.mark.parametrize("phase", ["lobby", "loading", "paused"])
def test_heartbeats_flow_when_no_ticks_do(net, phase):
    options = {"lobby": {"min_players": 2}, "loading": {"load_timeout_s": 30}, "paused": {}}[phase]
    (player,) = seat_players(net, 1, **options)
    if phase == "paused":
        net.run(1)
        player.pause()
    net.run(2)
    assert player.state == phase
    for _ in range(8):
        heard = player.stats().datagrams_received
        net.run(0.5)
        assert player.stats().datagrams_received > heard
