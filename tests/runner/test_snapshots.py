"""Taking snapshots, and starting from them."""

import pytest

from relayd import Runner
from relayd.core.parcels import shelf
from relayd.testing import Link, Simulator
from relayd_protocol import limits
from relayd_protocol.parcels import Donation, Vouch
from tests.runner.support import Game, Tally, assert_agree, counted, rejoin, start_games, tally
from tests.support import seat_players

LOSSY = Link(rtt_ms=100, jitter_ms=10, loss=0.05)
QUICK = {"tick_rate": 20, "snapshot_every_s": 3}
BIG = tally(PADDING=60_000)


def kept_ticks(net):
    return sorted(int(name[33:-5]) for name in net.relay.disk.names("snapshots"))


def back_in_play(net, game):
    net.run_until(lambda: game.is_level)
    return game.runner.stats().snapshot_tick


def test_a_rejoiner_a_late_joiner_and_a_spectator_start_near_the_present():
    net = Simulator(1, LOSSY)
    first, second = start_games(net, world=BIG, max_players=3, late_join=True, **QUICK)
    first.client.send_command(b"before the snapshot")
    net.run_until(lambda: first.runner.tick > 655, 60)
    comers = [
        rejoin(net, second, BIG, runner={"predict": True}),
        Game(net, BIG, room="room", player=3),
        Game(net, BIG, room="room", role="spectator"),
    ]
    assert [back_in_play(net, each) for each in comers] == [600] * 3
    assert all(each.client.match == first.client.match for each in comers)
    assert all(each.runner.confirmed.steps == each.runner.confirmed_tick - 600 for each in comers)
    comers[0].client.send_command(b"after it")
    assert_agree(net, first, *comers)
    assert set(first.runner.world.moves) == {1, 2, 3}


@pytest.mark.slow
def test_a_client_that_starts_from_one_does_not_fetch_the_whole_log(net):
    first, second = start_games(net, tick_rate=30, extra_bytes=100, snapshot_every_s=2)
    first.move = second.move = lambda tick: tick
    net.run(89)
    back = rejoin(net, second)
    back_in_play(net, back)
    log_bytes = sum(map(len, net.journal(first.client.match.id).reader.records()))
    assert back.client.stats().bytes_received < log_bytes / 3


def test_there_is_no_world_and_progress_rises_while_one_is_on_its_way(net):
    _, second = start_games(net, world=BIG, **QUICK)
    net.run(8)
    back, seen = rejoin(net, second, BIG, link=Link(rtt_ms=50, rate_kbps=500)), []
    back.after_update = lambda: seen.append((back.runner.catching_up, back.runner.world))
    back_in_play(net, back)
    shares = [share for share, world in seen if share is not None and not world]
    assert shares == sorted(shares) and len(set(shares)) > 20 and 0.4 < shares[-1] <= 0.5


def test_a_long_outage_is_bridged_by_one_and_queued_commands_still_arrive_once(net):
    first, second = start_games(net, 3, **QUICK)[:2]
    net.unplug(second.client, up=False)
    second.client.send_command(b"logged unseen")
    net.run(30)
    second.client.send_command(b"queued")
    net.plug(second.client)
    net.run(3)
    assert second.runner.stats().snapshot_tick > 500
    assert_agree(net, first, second)
    commands = [each.data for frame in net.journal(first.client.match.id).frames() for each in frame.commands]
    assert commands == [b"logged unseen", b"queued"]


@pytest.mark.parametrize("stop", ["kill", "stop"])
def test_they_survive_a_restart_and_go_with_the_room(net, stop):
    first, second = start_games(net, world=BIG, **QUICK)
    net.run(11.5)
    second.client.close()
    getattr(net.relay, stop)()
    net.relay.start()
    back = rejoin(net, second, BIG)
    assert back_in_play(net, back) == 180
    net.run(12)
    assert kept_ticks(net)[0] > 180
    first.client.end(), back.client.end()
    net.run(5)
    assert kept_ticks(net) == []


def test_a_restart_in_mid_upload_or_mid_download_costs_only_time():
    net = Simulator(2, Link(rtt_ms=50, rate_kbps=1000))
    first, second = start_games(net, world=BIG, **QUICK)
    net.run_until(lambda: kept_ticks(net) == [60, 120])
    net.relay.kill()
    net.relay.start()
    assert kept_ticks(net) == [60]
    back = rejoin(net, second, BIG)
    net.run_until(lambda: back.runner.catching_up)
    net.relay.kill()
    net.relay.start()
    assert back_in_play(net, back) == 60
    assert_agree(net, first, back)


def test_a_damaged_one_gives_way_to_the_next_older_and_at_last_to_tick_0(net):
    first, second = start_games(net, **QUICK)
    net.run(11)
    second.client.close()
    for expected in 120, 60, None:
        newest = 180 if expected == 120 else (expected or 0) + 60
        net.relay.disk.files[f"snapshots/{first.client.match.id}-{newest}.snap"].data[-2] ^= 1
        second = rejoin(net, second)
        assert back_in_play(net, second) == expected
        second.client.close()


@pytest.mark.parametrize(
    "world",
    [tally(load=lambda self, data: None), tally(state_hash=lambda self: self.steps)],
    ids=["load forgets what save has", "save forgets what the hash has"],
)
def test_a_world_that_does_not_load_to_the_agreed_hash_is_played_from_tick_0(net, world):
    first, second = start_games(net, world=world, **QUICK)
    net.run(11)
    back = rejoin(net, second, world)
    assert (back_in_play(net, back), back.runner.stats().snapshots_refused) == (None, 3)
    assert_agree(net, first, back)


def test_one_that_never_comes_is_given_up(net, monkeypatch):
    first, second = start_games(net, **QUICK)
    net.run(8)
    monkeypatch.setattr(shelf.Shelf, "send", lambda *_: None)
    back = rejoin(net, second)
    assert back_in_play(net, back) is None
    assert_agree(net, first, back)


@pytest.mark.parametrize(
    ("lie", "outcome"),
    [
        (lambda gift: Donation(gift.tick, gift.size, bytes(gift.size)), "wrong"),
        (lambda gift: Donation(gift.tick, gift.size + 1, gift.data + b"!"), "wrong"),
        (lambda gift: Donation(gift.tick, gift.size, gift.data[:-1]), "stalled"),
        (lambda gift: Donation(gift.tick + 1, gift.size, gift.data), "stalled"),
    ],
)
def test_a_donor_who_lies_costs_time_and_never_a_wrong_world(net, lie, outcome):
    options = {"min_players": 2, "tick_rate": 20, "snapshot_every_s": 10}
    liar = Game(net, room="room", player=1, options=options)
    honest = Game(net, room="room", player=2, options=options, link=Link(rtt_ms=200))
    parcels = liar.client._session.parcels
    parcels.send_large = lambda gift, send=parcels.send_large: send(lie(gift))
    net.run(29)
    assert counted(net, "snapshots") == {outcome: 1, "kept": 2}
    back = rejoin(net, liar)
    assert back_in_play(net, back) == 400
    assert_agree(net, honest, back)


def test_a_donor_who_leaves_in_mid_upload_is_replaced(net):
    games = start_games(net, 3, BIG, tick_rate=20, snapshot_every_s=10)
    net.run_until(lambda: kept_ticks(net), step_s=0.05)
    net.run(0.3)
    max(games, key=lambda game: game.client.stats().bytes_sent).client.leave()
    net.run(5)
    assert (counted(net, "snapshots"), kept_ticks(net)) == ({"stalled": 1, "kept": 1}, [200])


def test_the_survivor_of_a_duel_is_not_believed_alone(net):
    _, second = start_games(net, **QUICK)
    net.run(4)
    second.client.close()
    net.run(20)
    assert kept_ticks(net) == [60]


def test_spectators_have_no_vote(net):
    seat_players(net, 2, **QUICK)
    spectators = [net.connect(room="room", role="spectator", player=player) for player in (7, 8, 9)]
    net.run(5)
    for each in spectators:
        each._session.parcels.send_small(Vouch(60, 1, 0, bytes(32)))
    net.run(1)
    assert not any(each._session.parcels.lanes.small.busy for each in spectators)
    assert not counted(net, "snapshots")


def test_one_that_is_too_large_leaves_play_untouched(net, monkeypatch):
    monkeypatch.setattr(limits, "SNAPSHOT_BYTES", 50_000)
    first, second = start_games(net, world=BIG, **QUICK)
    net.run(7)
    assert (counted(net, "snapshots"), first.client.stats().inputs_missed) == ({"too_large": 2}, 0)
    assert back_in_play(net, rejoin(net, second, BIG)) is None


def test_a_spectator_gets_none_from_within_the_delay(net):
    first, _ = start_games(net, spectator_delay_s=20, **QUICK)
    net.run(37)
    spectator = Game(net, room="room", role="spectator")
    assert back_in_play(net, spectator) == 300
    spectator.client.snapshots.fetch()
    net.run_until(
        lambda: spectator.runner.stats().snapshot_tick != 300 or not spectator.client.snapshots.fetching
    )
    assert spectator.runner.tick <= first.runner.tick - 395


def test_a_room_keeps_few_and_within_its_bound_spans_the_delay(monkeypatch):
    def kept(**options):
        net = Simulator(1)
        start_games(net, tick_rate=10, snapshot_every_s=1, **options)
        net.run(30.5)
        return kept_ticks(net)

    assert kept() == [280, 290, 300]
    monkeypatch.setattr(shelf, "ROOM_SNAPSHOTS", 5)
    ticks = kept(spectator_delay_s=20)
    assert len(ticks) == 5 and 20 <= ticks[0] <= 100 and ticks[-1] == 300


def test_all_rooms_together_stay_within_the_relays_bound():
    net = Simulator(1)
    net.relay.kill()
    net.relay.policy.max_snapshot_bytes = 130_000
    net.relay.start()
    start_games(net, world=BIG, **QUICK)
    net.run(20)
    assert (
        sum(net.relay.disk.files[f"snapshots/{each}"].size for each in net.relay.disk.names("snapshots"))
        < 130_000
    )
    assert kept_ticks(net)[-1] >= 300


def test_a_full_disk_loses_the_snapshot_and_nothing_else(net):
    games = start_games(net, world=BIG, **QUICK)
    net.relay.disk.free_bytes = 30_000
    net.run(5)
    net.relay.disk.free_bytes = float("inf")
    net.run(7)
    assert counted(net, "snapshots")["disk"] and kept_ticks(net)
    assert_agree(net, *games)


@pytest.mark.parametrize("kbps", [300, 1000, 20_000])
def test_an_upload_makes_no_input_miss_its_tick(kbps):
    net = Simulator(3, Link(rtt_ms=60, jitter_ms=3, rate_kbps=kbps))
    games = start_games(net, world=tally(PADDING=200_000), snapshot_every_s=4)
    net.run_until(lambda: counted(net, "snapshots"), 40, 0.2)
    assert counted(net, "snapshots") == {"kept": 1}
    assert [game.client.stats().inputs_missed for game in games] == [0, 0]


def test_an_upload_is_no_slower_where_the_relay_reads_each_burst_at_once():
    def upload_s(read_every_s):
        net = Simulator(1)

        def sleep():
            net.relay.stall(read_every_s)
            net.call_later(read_every_s + 1e-6, sleep)

        start_games(net, count=1, world=tally(PADDING=500_000), snapshot_every_s=1)
        if read_every_s:
            sleep()
        began = net.now
        net.run_until(lambda: counted(net, "snapshots"), 60, 0.1)
        return net.now - began

    assert upload_s(0.002) < 1.2 * upload_s(0) < 7


def test_a_game_without_a_runner_is_sent_no_parcel(net):
    options = {"min_players": 3, **QUICK}
    plain = net.connect(room="room", player=3, options=options)
    games = [Game(net, room="room", player=player, options=options) for player in (1, 2)]
    net.run(4)
    games[0].runner.confirmed.total += 1
    net.run(4)
    assert kept_ticks(net) and plain._session.parcels.lanes.receipt() == (0, 0, 0, 0)


def test_a_runner_may_be_made_in_the_lobby(net):
    (first,) = seat_players(net, 1, min_players=2, **QUICK)
    runner = Runner(first, Tally)
    first._loop = lambda _: runner.update()
    Game(net, room="room", player=2)
    net.run(5)
    assert kept_ticks(net) == [60]


@pytest.mark.limit
def test_an_outage_in_mid_download_does_not_send_it_back_to_tick_0(net):
    _, second = start_games(net, world=BIG, **QUICK)
    net.run(8)
    back = rejoin(net, second, BIG, link=Link(rtt_ms=50, rate_kbps=500))
    net.run_until(lambda: back.runner.catching_up)
    net.unplug(back.client)
    net.run(7)
    net.plug(back.client)
    assert back_in_play(net, back) == 120


def test_none_is_awaited_once_the_match_has_ended(net):
    first, second = start_games(net, **QUICK)
    second.client._loop = lambda client: client.pump()
    net.run(8)
    first.client.end(), second.client.end()
    net.run(2)
    for _ in range(20):
        second.runner.update()
        net.run(0.05)
    assert second.runner.confirmed_tick == first.client.result.final_tick
