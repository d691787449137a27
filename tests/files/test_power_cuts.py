"""The machine loses what it has not synced, in the simulator."""

import errno
from random import Random

import pytest

from relayd.testing import Simulator
from relayd.testing.disk import Crash, MemoryDisk
from relayd.testing.timeline import Timeline
from tests.files.support import assert_history_lost, finish, play_on, running, stored_result
from tests.support import seat_players

SEEDS = range(12)


def after_power_cuts(act):
    """Every state in which a cut may leave a disk that had a synced file `a/old` and then saw `act`."""
    states = set()
    for seed in range(100):
        disk = MemoryDisk(timeline := Timeline(0))
        disk.save("a/old", b"1")
        timeline.run_until(1)
        act(disk, timeline)
        disk.lose_power(Random(seed))
        states.add(tuple((name, disk.load(name)) for name in disk.files))
    return states


def test_the_simulated_disk_loses_bytes_and_names_until_they_are_synced():
    old, torn = ("a/old", b"1"), (b"", b"\0", b"2")
    assert after_power_cuts(lambda disk, _: disk.open("a/old").append(b"2")) == {
        (("a/old", b"1" + rest),) for rest in torn
    }
    assert after_power_cuts(lambda disk, _: disk.save("a/old", b"2")) == {
        (("a/old", data),) for data in (b"1", *torn)
    }
    assert after_power_cuts(lambda disk, _: disk.open("a/new")) == {(old,), (old, ("a/new", b""))}
    assert after_power_cuts(lambda disk, _: disk.rename("a/old", "a/new")) == {(old,), (("a/new", b"1"),)}
    assert after_power_cuts(lambda disk, _: disk.remove("a/old")) == {(old,), ()}
    assert after_power_cuts(lambda disk, time: (disk.remove("a/old"), time.run_until(2))) == {()}
    assert after_power_cuts(
        lambda disk, time: (disk.remove("a/old"), disk.drop_syncs(), time.run_until(2))
    ) == {
        (old,),
        (),
    }


def cut_power(net):
    net.relay.lose_power()
    net.relay.start()


@pytest.mark.parametrize("seed", range(4))
def test_it_ends_a_match(seed):
    net, clients, _ = running(seed)
    cut_power(net)
    assert_history_lost(net, clients)


@pytest.mark.slow
@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("before", ["nothing", "a kill", "a kill before the one sync", "a full disk", "EIO"])
def test_it_uncovers_no_seal_that_a_match_has_gone_past(seed, before, monkeypatch):
    def crash(folder):
        raise Crash

    net, clients, _ = running(seed)
    relay, disk = net.relay, net.relay.disk
    relay.stop()
    if before == "EIO":
        disk.sync_error = OSError(errno.EIO, "failed")
    else:
        disk.sync_s = 60
    with monkeypatch.context() as patch:
        if before == "a kill before the one sync":
            patch.setattr(disk, "sync_folder", crash)
        elif before == "a full disk":
            patch.setattr(disk, "free_bytes", 0)
        relay.start()
    if before == "a kill":
        relay.kill()
    relay.start()
    play_on(net, clients, 45)
    cut_power(net)
    assert not relay.core.statistics().live_rooms
    assert stored_result(net, clients[0])["reason"] == "history_lost"


def test_a_start_waits_for_one_sync_however_many_rooms_there_are(net, monkeypatch):
    clients = [client for room in "abcde" for client in seat_players(net, 2, room=room)]
    play_on(net, clients)
    net.relay.stop()
    disk, waits = net.relay.disk, []
    disk.sync_s = 60
    for blocking in ("sync_folder", "finish_syncs"):
        monkeypatch.setattr(disk, blocking, lambda *_, name=blocking: waits.append(name))
    net.relay.start()
    play_on(net, clients)
    assert waits == ["sync_folder"]


def test_a_stop_before_the_last_start_is_synced_still_outlives_a_reboot():
    net, clients, _ = running()
    net.relay.disk.sync_s = 60
    for _ in range(2):
        net.relay.stop()
        cut_power(net)
        play_on(net, clients)


@pytest.mark.parametrize("seed", SEEDS)
def test_the_keys_go_only_once_the_result_is_safe(seed):
    net, clients, _ = running(seed)
    net.relay.disk.sync_s = 2
    finish(net, clients)
    net.run_until(lambda: not net.relay.disk.names("live"))
    cut_power(net)
    assert {stored_result(net, clients[0], folder)["reason"] for folder in ("outbox", "results")} == {
        "leader"
    }


def test_a_result_whose_sync_fails_is_written_again():
    net, clients, _ = running()
    disk = net.relay.disk
    disk.sync_error = OSError(errno.EIO, "failed")
    finish(net, clients)
    name = f"results/{clients[0].match.id}.json"
    first = disk.files[name]
    net.run(5)
    assert disk.names("live") and disk.files[name] is not first
    disk.sync_error = None
    net.run_until(lambda: not disk.names("live"))
    assert disk.files[name].synced == first.size


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("slow_from_the_start", [False, True])
def test_a_result_that_was_told_survives_or_is_reported_lost(seed, slow_from_the_start):
    net = Simulator(seed)
    if slow_from_the_start:
        net.relay.disk.sync_s = 5
    clients = seat_players(net, 2)
    play_on(net, clients)
    net.relay.disk.sync_s = 5
    finish(net, clients)
    cut_power(net)
    result = stored_result(net, clients[0])
    assert result == stored_result(net, clients[0], "results")
    assert result["reason"] in ("leader", "history_lost")


@pytest.mark.parametrize("torn", ["outbox", "results"])
def test_either_copy_of_a_result_restores_the_other(torn):
    net, (first, second), _ = running()
    net.unplug(second)
    finish(net, [first])
    disk, result = net.relay.disk, stored_result(net, first)
    net.run(1)
    net.relay.lose_power()
    disk.files[f"{torn}/{first.match.id}.json"].truncate(5)
    disk.files[f"journals/{first.match.id}.rlog"].truncate(200)
    net.relay.start()
    assert stored_result(net, first, torn) == result


def test_a_restart_does_not_post_a_delivered_result_again():
    net, (first, second), _ = running()
    net.unplug(second)
    finish(net, [first])
    net.relay.disk.remove(f"outbox/{first.match.id}.json")
    net.relay.stop()
    net.relay.start()
    net.run(1)
    assert not net.relay.disk.names("outbox")


@pytest.mark.parametrize("seed", range(4))
def test_a_result_that_a_killed_process_wrote_is_synced_by_the_next(seed):
    net, clients, _ = running(seed)
    net.relay.disk.sync_s = 2
    finish(net, clients)
    net.relay.kill()
    net.relay.start()
    net.run_until(lambda: not net.relay.disk.names("live"), 60)
    cut_power(net)
    assert stored_result(net, clients[0])["reason"] == "leader"


@pytest.mark.parametrize("journal_survives", [False, True])
def test_a_torn_result_whose_keys_are_gone_is_not_left_to_be_posted(journal_survives):
    net, clients, _ = running()
    finish(net, clients)
    disk, match_id = net.relay.disk, clients[0].match.id
    net.run_until(lambda: not disk.names("live"))
    net.relay.stop()
    net.relay.lose_power()
    for folder in ("outbox", "results"):
        disk.files[f"{folder}/{match_id}.json"].truncate(5)
    if not journal_survives:
        disk.remove(f"journals/{match_id}.rlog")
    net.relay.start()
    if journal_survives:
        assert stored_result(net, clients[0])["reason"] == "leader"
    else:
        assert not disk.names("outbox")
