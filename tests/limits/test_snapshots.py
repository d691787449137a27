"""The limits of snapshots, parcels and runners."""

import pytest

from relayd import Runner, UsageError
from relayd.testing import Link, Simulator
from relayd_protocol import datagrams, wire
from relayd_protocol.codes import Capability, DownItem, UpItem
from relayd_protocol.lanes import Receipt, decode_piece
from relayd_protocol.limits import TAG_BYTES
from relayd_protocol.parcels import Fetch
from tests.limits.support import (
    KIB,
    PATIENT,
    both_sides,
    dumps_after_each_desync,
    restart_with,
    seconds_until,
    send_parcels,
    snapshot_files,
    solo,
    stall_downloads,
    world_of,
)
from tests.lobbies.support import lobby
from tests.rooms.raw import RawMember
from tests.rooms.support import notices, watch
from tests.runner.support import Game, Tally, counted, start_games, tally

pytestmark = pytest.mark.limit


@pytest.mark.parametrize(("delay_s", "most"), [(0, 3), (900, 32)])
def test_the_snapshots_of_one_room(net, delay_s, most):
    solo(net, 100, snapshot_every_s=1, spectator_delay_s=delay_s)
    for given in (most, most + 1):
        net.run_until(lambda given=given: counted(net, "snapshots") == {"kept": given}, 40, 0.1)
        assert (len(snapshot_files(net)), snapshot_files(net)[-1][1]) == (most, 10 * given)


def test_the_snapshots_within_the_spectator_delay_and_3_before_them(net):
    solo(net, 100, snapshot_every_s=2, spectator_delay_s=9)
    net.run_until(lambda: counted(net, "snapshots") == {"kept": 10}, step_s=0.1)
    assert [tick // 10 for _, tick in snapshot_files(net)] == [6, 8, 10, *range(12, 21, 2)]


@pytest.mark.parametrize(("size", "kept"), [(100_000 - 100, True), (100_000 + 1, False)])
def test_the_snapshots_of_all_rooms(net, size, kept):
    restart_with(net, max_snapshot_bytes=100_000)
    solo(net, size, snapshot_every_s=4)
    net.run_until(lambda: counted(net, "snapshots"))
    assert counted(net, "snapshots") == {"kept" if kept else "no_space": 1}


@both_sides("most", 2 * 5000, 2 * 5000 - 1)
def test_the_dumps_of_all_rooms(net, most, is_over):
    restart_with(net, max_snapshot_bytes=most)
    assert list(dumps_after_each_desync(net, 1, 5000, wait_s=3)) == [[5000] * (1 if is_over else 2)]


def test_the_first_four_desyncs_get_two_dumps_each(net):
    assert [len(dumps) for dumps in dumps_after_each_desync(net, 5, 100, wait_s=3)] == [2, 4, 6, 8, 8]


@pytest.mark.parametrize(("size", "most"), [(64 * KIB, 32), (64 * KIB + 1, 8)])
def test_the_uploads_at_a_time(net, size, most):
    games = [solo(net, size, str(room), poll_hz=5, snapshot_every_s=1) for room in range(most + 1)]
    net.run(3)
    uploading = dict(snapshot_files(net))
    assert (len(uploading), counted(net, "snapshots")) == (most, {})
    next(game for game in games if game.client.match.id in uploading).client.leave()
    net.run_until(lambda: dict(snapshot_files(net)).keys() - uploading.keys(), 1)


def test_a_room_uploads_one_snapshot_at_a_time(net):
    options = {"tick_rate": 10, "snapshot_every_s": 1}
    for player in 1, 2:
        Game(net, world_of(40 * KIB), room="room", player=player, options=options, link=Link(rate_kbps=80))
    net.run_until(lambda: snapshot_files(net))
    uploading = snapshot_files(net)
    net.run(2.5)  # two more are agreed meanwhile
    assert (snapshot_files(net), counted(net, "snapshots")) == (uploading, {})
    net.run_until(lambda: counted(net, "snapshots"))
    net.run_until(lambda: len(snapshot_files(net)) == 2, 1)


def test_an_upload_has_5_s_and_one_more_for_each_4_kib(net):
    solo(net, 40 * KIB, link=Link(rate_kbps=25), snapshot_every_s=1)
    net.run_until(lambda: snapshot_files(net))
    assert 5 + 10 <= seconds_until(net, lambda: counted(net, "snapshots")) < 15.6
    assert counted(net, "snapshots") == {"stalled": 1}


def test_an_upload_may_be_silent_for_5_s(net):
    game = solo(net, 1000 * KIB, snapshot_every_s=1)
    net.run_until(lambda: snapshot_files(net))
    net.run(1)
    net.unplug(game.client)
    assert 5 <= seconds_until(net, lambda: counted(net, "snapshots")) < 5.4
    assert counted(net, "snapshots") == {"stalled": 1}


def test_a_download_may_be_silent_for_5_s(net):
    solo(net, 5000, snapshot_every_s=1)
    net.run_until(lambda: counted(net, "snapshots"))
    spectator = watch(net)
    net.run(0.5)
    deliver = spectator.endpoint.deliver
    spectator.endpoint.deliver = lambda data, source: len(data) > 300 or deliver(data, source)
    spectator.snapshots.fetch()
    assert seconds_until(net, lambda: not spectator.snapshots.fetching) == pytest.approx(5, abs=0.15)
    assert (spectator.snapshots.take(), spectator.state) == (None, "running")


def test_spectators_get_half_of_a_rooms_128_mib(net):
    solo(net, 100, snapshot_every_s=1, tick_rate=2, max_spectators=256)
    net.run_until(lambda: counted(net, "snapshots"))
    stall_downloads(net, "room", (most := 64 * KIB // 512) + 1)
    assert counted(net, "fetches") == {"sent": most, "no_memory": 1}


@both_sides("memory", 512 * KIB, 512 * KIB - 1)
def test_an_upload_counts_as_512_kib(monkeypatch, memory, is_over):
    monkeypatch.setattr("relayd.core.storage.snapshots.MEMORY_BYTES", memory)
    solo(net := Simulator(1), 100, snapshot_every_s=1)
    net.run(3)
    assert ("kept" in counted(net, "snapshots")) != is_over


@pytest.mark.parametrize("unconfirmed", ["on the way up", "on the way down"])
def test_16_small_parcels_are_on_their_way_and_the_next_waits(net, unconfirmed):
    sender, recipient = lobby(net)
    if unconfirmed == "on the way up":
        net.unplug(sender, up=False)
    else:
        net.unplug(recipient, down=False)
    for _ in range(17):
        sender.send_message(b"")
    net.run(1)
    assert len(notices(recipient, "message")) == 16
    net.plug(sender), net.plug(recipient)
    net.run(2)
    assert len(notices(recipient, "message")) == 1


def test_256_more_of_the_relays_own_wait_and_the_next_is_dropped(net):
    member, answers = RawMember(net, offers=Capability.PARCELS, options=PATIENT), set()

    def note(data, _, up):
        if data.startswith(datagrams.DOWN_PREFIX):
            items = wire.items(data[datagrams.DOWN.size : -TAG_BYTES])
            answers.update(decode_piece(body).number for kind, body in items if kind == DownItem.PARCEL_PIECE)

    net.taps.append(note)
    send_parcels(member, *[Fetch(0, 0)] * (16 + 256 + 1))
    for _ in range(20):
        net.run(0.05)
        member.send(wire.item(UpItem.RECEIPT, Receipt(len(answers), 0, 0, 0).encode()))
    assert (counted(net, "fetches"), len(answers)) == ({"none": 16 + 256 + 1}, 16 + 256)


def test_a_diverged_runner_waits_90_s_for_a_good_world(net):
    restart_with(net, max_snapshot_bytes=0)
    options = {"min_players": 3, "tick_rate": 5, "ending": "all"}
    first, _, third = (
        Game(net, tally(LAST_TICK=20), {"hash_every": 1}, 10, room="room", player=n, options=options)
        for n in range(3)
    )
    net.run_until(lambda: third.runner.confirmed)
    third.runner.confirmed.total ^= 1
    net.run_until(lambda: notices(third.client, "desync"))
    assert seconds_until(net, lambda: first.client.result, 100, 0.1) == pytest.approx(90, abs=1)


@pytest.mark.parametrize(("step_ms", "most"), [(0, 64), (0.39, 64), (0.4, 63), (24, 2), (26, 1)])
def test_an_update_takes_64_frames_or_25_ms(net, step_ms, most):
    game, _ = start_games(net, **PATIENT)
    game.client.freeze(5)
    net.run(5)
    endpoint, world, ticks = game.client.endpoint, game.runner.confirmed, [game.runner.confirmed_tick]
    now = endpoint.now
    endpoint.now = lambda: now() + world.steps * step_ms / 1000
    game.after_update = lambda: ticks.append(game.runner.confirmed_tick)
    net.run_until(lambda: ticks[-1] > ticks[0], step_s=0.001)
    assert ticks[-1] - ticks[0] == most


@pytest.mark.parametrize(("step_ms", "most"), [(24, 2), (26, 1)])
def test_an_update_that_predicts_takes_25_ms_of_real_frames(net, step_ms, most):
    game, _ = start_games(net, runner={"predict": True}, **PATIENT)
    net.run(1)
    game.client.freeze(0.5)  # too short to need catching up
    net.run(0.49)
    endpoint, world, ticks = game.client.endpoint, game.runner.confirmed, [game.runner.confirmed_tick]
    now, steps = endpoint.now, world.steps
    endpoint.now = lambda: now() + (world.steps - steps) * step_ms / 1000
    game.after_update = lambda: ticks.append(game.runner.confirmed_tick)
    net.run_until(lambda: ticks[-1] > ticks[0], step_s=0.001)
    assert (ticks[-1] - ticks[0], game.runner.catching_up) == (most, None)


@pytest.mark.parametrize("name", ["input_delay", "max_prediction"])
def test_a_runner_takes_240_ticks(net, name):
    client = net.connect(player=1)
    with pytest.raises(UsageError, match=name):
        Runner(client, Tally, **{name: 241})
    Runner(client, Tally, **{name: 240})
