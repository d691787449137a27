"""The limits that take too long for CI in the simulator. `tools/try-limits` runs them."""

from collections import Counter

import pytest

from relayd import Options, Role, list_rooms
from relayd.core.hosting import costs
from relayd.testing import Link, Simulator
from relayd.testing.simulator import ADDRESS, Endpoint
from relayd_protocol import wire
from relayd_protocol.codes import Capability, Lane, UpItem
from relayd_protocol.lanes import Piece
from relayd_protocol.parcels import Fetch, MessageTo
from tests.limits.support import (
    KIB,
    MIB,
    ask_for_rooms,
    ask_to_enter,
    both_sides,
    dumps_after_each_desync,
    send_parcels,
    snapshot_files,
    solo,
    stall_downloads,
)
from tests.rooms.raw import RawMember
from tests.rooms.support import assert_one_log, join, settled, start_match, watch
from tests.runner.support import counted, rejoin

pytestmark = pytest.mark.limit

# Rooms and snapshots


def test_64_players_with_7_extra_bytes_and_256_spectators_play_and_no_more(net):
    options = {"min_players": 64, "extra_bytes": 7, "max_spectators": 256, "late_join": True}
    players = [net.connect(room="room", player=player, options=options) for player in range(64)]
    net.run(0.5)
    spectators = [net.connect(room="room", role="spectator", poll_hz=10) for _ in range(256)]
    for _ in range(30):
        for player in players:
            player.set_input(*(net.random.randrange(1000) for _ in range(3)), net.random.randbytes(7))
        net.run(1 / 30)
    assert_one_log(*players, *spectators)
    assert len(spectators[-1].frames[-1].inputs) == 64
    assert [join(net, 64).error.code, watch(net).error.code] == ["ROOM_FULL"] * 2


@both_sides("size", 16 * MIB, 16 * MIB + 1)
def test_a_saved_world(net, size, is_over):
    game = solo(net, size, snapshot_every_s=100)
    net.run(190)
    back = rejoin(net, game, type(game.runner.confirmed))
    net.run_until(lambda: back.is_level, 60, 0.1)
    assert back.runner.stats().snapshot_tick == (None if is_over else 1000)
    assert any(line["event"] == "snapshot_too_large" for line in net.relay.monitor.lines) == is_over


def test_a_world_of_over_16_mib_is_not_kept_as_a_dump(net):
    assert list(dumps_after_each_desync(net, 1, 16 * MIB + 1, wait_s=90)) == [[]]


def test_a_room_keeps_65_mib_of_snapshots(net):
    sizes = [16 * MIB] * 4 + [MIB - 4 * KIB, 4 * KIB]
    solo(net, lambda tick: sizes[tick // 1000 - 1], snapshot_every_s=100, spectator_delay_s=900)
    for given in (5, 6):
        net.run_until(lambda given=given: counted(net, "snapshots") == {"kept": given}, 600, 1)
        assert (len(snapshot_files(net)), snapshot_files(net)[-1][1]) == (5, 1000 * given)


def test_a_match_keeps_64_mib_of_dumps(net):
    def size(tick):
        return 16 * MIB if tick < 2 * 90 * 5 else 100

    *_, under, over = dumps_after_each_desync(net, 3, size, wait_s=90)
    assert under == over == [16 * MIB] * 4
    assert counted(net, "dumps") == {"kept": 4, "refused": 2}


def test_an_upload_reaches_290_kb_a_second(net):
    solo(net, 4 * MIB, snapshot_every_s=20, tick_rate=1, poll_hz=None)
    sent = Counter()
    net.taps.append(lambda data, _, up: up and len(data) > 1100 and sent.update({net.now // 3: 1100}))
    net.run_until(lambda: counted(net, "snapshots"), 60, 1)
    assert max(sent.values()) / 3 == pytest.approx(290_000, rel=0.03)


def test_spectators_get_half_of_the_relays_256_mib(net):
    for room in "abc":
        solo(net, 100, room, snapshot_every_s=1, tick_rate=2, max_spectators=256)
    net.run(3)
    for room, count in {"a": 100, "b": 100, "c": 57}.items():
        stall_downloads(net, room, count)
    assert counted(net, "fetches") == {"sent": 128 * KIB // 512, "no_memory": 1}


def test_players_get_all_of_the_relays_256_mib(net):
    net.relay.policy.max_player_ticks = 10**6
    for room in range(9):
        solo(net, 100, str(room), snapshot_every_s=1, tick_rate=2, max_players=64, late_join=True)
    net.run(3)
    most = 256 * KIB // 512
    members = [
        RawMember(net, room=str(n % 9), player=2 + n, offers=Capability.PARCELS) for n in range(most + 1)
    ]
    for member in members:
        send_parcels(member, Fetch(0, 10**6))
    net.run(0.1)
    assert counted(net, "fetches") == {"sent": most, "no_memory": 1}


@both_sides("reports", 23, 24)
def test_a_checkpoint_of_96_kib(net, reports, is_over):
    """Each report takes a little over 4 KiB of it."""
    solo(net, 100, snapshot_every_s=25, tick_rate=30, max_players=25, late_join=True, ending="all")
    net.run(1)
    others = [net.connect(room="room", player=2 + each, poll_hz=10) for each in range(reports)]
    net.run(1)
    for other in others:
        other.report_result(bytes(4096))
    net.run_until(lambda: net.relay.core.room("room").stats.frames > 16 * 30, step_s=1)
    for other in others:
        other.leave()
    net.run_until(lambda: counted(net, "snapshots"))
    spectator = watch(net)
    spectator.snapshots.fetch()
    net.run_until(lambda: not spectator.snapshots.fetching)
    assert (spectator.snapshots.take()._start is None) == is_over


# Connecting


def in_batches(net, count, ask):
    """As fast as the relay takes handshakes, and each from an address of its own. Returns the refusals."""
    codes = []
    for number in range(count):
        codes.append(ask(f"host {number}"))
        if number % 1000 == 999:
            net.run(0.51)
    return [code for code in codes if code]


def test_20_000_answers_are_remembered(net):
    assert in_batches(net, 20_001, lambda host: ask_to_enter(net, host, room="absent")) == ["RATE_LIMITED"]


def test_50_000_addresses_are_tracked(net):
    net.relay.policy.handshakes_per_s = 0.01  # so that none is forgotten meanwhile
    assert in_batches(net, 50_001, lambda host: ask_for_rooms(net, host)) == ["RATE_LIMITED"]
    assert ask_for_rooms(net, "host 0") is None


def test_20_000_departed_members_are_told_why(net):
    first, kicked = start_match(net, tick_rate=1)
    first.kick(2)
    net.run(2)
    for referees, code in (20_000, "KICKED"), (1, "RECONNECT_FAILED"):
        # Each referee but the first makes one depart.
        assert not in_batches(
            net, referees, lambda host: ask_to_enter(net, host, room="room", role=Role.REFEREE)
        )
        net.run(12)
        assert settled(net, net.connect(resume=kicked.resume_token)).error.code == code


@pytest.mark.parametrize(
    ("work", "cost_s"),
    [
        (lambda member: None, 0),
        (lambda member: member.ask_for(0, 1), 0.001 + 25e-6),
        (lambda member: send_parcels(member, *[Fetch(0, 0)] * 100), 100 * (80e-6 + 0.001)),
        (
            lambda member: send_parcels(member, *[MessageTo(0, 16, bytes(64))] * 100),
            100 * (80e-6 + 16 * 25e-6),
        ),
    ],
    ids=["nothing", "a seek for a repair", "seeks for snapshots", "datagrams"],
)
def test_what_is_left_of_a_members_half_second_goes_in_pieces_of_80_us(work, cost_s):
    net = Simulator(1, Link(rtt_ms=0))
    net.relay.policy.datagrams_per_s = 10_000
    (first,) = start_match(net, 1, tick_rate=120, max_players=2, late_join=True)
    net.run(2)
    first.pause()  # the room's clock now moves in long steps, so the member earns nothing meanwhile
    member = RawMember(net, player=2, offers=Capability.PARCELS)
    work(member)
    net.run(0.002)
    for _ in range(sent := 6300):
        member.send(wire.item(UpItem.PARCEL_PIECE, Piece(Lane.LARGE, 0, 0, b"").encode()))
    net.run(0.002)
    assert sent - counted(net, "drops")["parcel_rate"] == pytest.approx((0.5 - cost_s) / 80e-6, abs=1.1)


@pytest.mark.parametrize(("price_s", "most"), [(costs.DATAGRAM_S, 4000), (0.001, 500)])
def test_all_repairs_get_4000_datagrams_a_second_or_half_of_the_time(net, monkeypatch, price_s, most):
    monkeypatch.setattr(costs, "DATAGRAM_S", price_s)
    solo(net, 600_000, snapshot_every_s=8)
    net.run_until(lambda: counted(net, "snapshots"), step_s=0.1)
    spectators, sent = [watch(net) for _ in range(16)], Counter()
    net.taps.append(lambda data, _, up: not up and len(data) > 1000 and sent.update([net.now // 0.5]))
    for spectator in spectators:
        spectator.snapshots.fetch()
    net.run(4)
    assert 0.95 * most < 2 * max(sent.values()) <= most + 8


# Clients


def test_list_rooms_gives_1000_by_default(net):
    net.relay.policy.max_player_ticks = 10**6
    for room in range(1001):
        net.relay.core.create_room(f"{room:04}", Options(), net.now, lambda place: None)
    net.relay.wake()
    net.run(1)
    listed = list_rooms(ADDRESS, transport=Endpoint(net, net.link))
    assert [room.id for room in listed] == [f"{room:04}" for room in range(1000)]
