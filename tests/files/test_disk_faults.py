"""Lost power, damage and a full disk, in the simulator; and what the disk may and may not hold."""

import json
import math

import pytest

from relayd.testing import Simulator
from relayd.testing.disk import Crash, MemoryFile
from tests.files.support import (
    entries_of,
    finish,
    flipped,
    journal_of,
    play_on,
    running,
    wander,
)
from tests.support import SECRET, seat_players


def assert_history_lost(net, clients):
    net.run_until(lambda: all(client.error for client in clients))
    assert {client.error.code for client in clients} == {"HISTORY_LOST"}
    result = json.loads(net.relay.disk.load(f"outbox/{clients[0].match.id}.json"))
    assert (result["reason"], result["aborted"], result["room"]) == ("history_lost", True, clients[0].room)
    assert not any(name.startswith(clients[0].match.id) for name in net.relay.disk.names("live"))


@pytest.mark.parametrize("seed", range(8))
def test_lost_power_ends_a_match_even_after_an_earlier_clean_stop(seed):
    net, clients, _ = running(seed)
    if seed % 2:
        net.relay.stop()
        net.relay.start()
        sealed = len(journal_of(net, clients[0]))
    play_on(net, clients)
    if seed % 2:
        journal = net.relay.disk.files[f"journals/{clients[0].match.id}.rlog"]
        assert journal.synced == sealed
        journal.truncate(journal.synced)
    net.relay.lose_power()
    net.relay.start()
    assert_history_lost(net, clients)


def test_a_crash_just_before_a_recovery_is_synced_leaves_no_seal_for_a_power_cut_to_uncover(monkeypatch):
    def crash(file):
        raise Crash

    net, clients, _ = running()
    net.relay.stop()
    with monkeypatch.context() as patch:
        patch.setattr(MemoryFile, "sync", crash)
        net.relay.start()
    assert not net.relay.core
    net.relay.start()
    play_on(net, clients)
    journal = net.relay.disk.files[f"journals/{clients[0].match.id}.rlog"]
    journal.truncate(journal.synced)
    net.relay.lose_power()
    net.relay.start()
    assert not net.relay.core.statistics().live_rooms
    assert_history_lost(net, clients)


def test_a_journal_that_was_set_back_is_noticed_on_resume():
    net, clients, _ = running()
    play_on(net, clients, 20)
    net.relay.kill()
    name = f"journals/{clients[0].match.id}.rlog"
    net.relay.disk.files[name].truncate(entries_of(net.relay.disk.load(name))[-10][2])
    net.relay.start()
    net.run_until(lambda: all(client.error for client in clients))
    assert {client.error.code for client in clients} == {"HISTORY_LOST"}


@pytest.mark.parametrize("at", [3, 20, 40, -60], ids=["magic", "header", "first record", "late record"])
def test_a_damaged_journal_is_set_aside_and_costs_only_its_own_room(net, at):
    unlucky, lucky = seat_players(net, 2, room="a"), seat_players(net, 2, room="b")
    play_on(net, unlucky + lucky, 10)
    net.relay.kill()
    match_id, disk = unlucky[0].match.id, net.relay.disk
    damaged = flipped(journal_of(net, unlucky[0]), at)
    disk.save(f"journals/{match_id}.rlog", damaged)
    net.relay.start()
    play_on(net, lucky, 10)
    assert_history_lost(net, unlucky)
    assert disk.load(f"damaged/{match_id}.rlog") == damaged
    assert not disk.exists(f"journals/{match_id}.rlog")


def test_damage_that_recovery_skips_costs_only_a_client_that_needs_that_part():
    net, clients, _ = running(tick_rate=120)
    play_on(net, clients, 30)
    net.relay.stop()
    journal = journal_of(net, clients[0])
    net.relay.disk.save(f"journals/{clients[0].match.id}.rlog", flipped(journal, entries_of(journal)[20][2]))
    net.relay.start()
    spectator = net.connect(room="room", role="spectator")
    net.run_until(lambda: spectator.error)
    assert spectator.error.code == "HISTORY_LOST"
    play_on(net, clients, 10)


@pytest.mark.parametrize("keys", [b"", b"[]", b'{"version": 2, "boot_id": "boot", "members": [{}]}'])
def test_unreadable_keys_end_the_match_with_a_result(keys):
    net, (first, _), _ = running()
    net.relay.kill()
    net.relay.disk.save(f"live/{first.match.id}.keys", keys)
    net.relay.start()
    assert json.loads(net.relay.disk.load(f"results/{first.match.id}.json"))["reason"] == "history_lost"


def test_a_result_that_a_power_cut_emptied_is_written_again():
    net, (first, second), _ = running()
    net.unplug(second)
    finish(net, [first])
    name, disk = f"results/{first.match.id}.json", net.relay.disk
    result = disk.load(name)
    net.relay.kill()
    disk.save(name, b"")
    disk.boot_id = "another"
    net.relay.start()
    assert disk.load(name) == result


def test_on_a_full_disk_the_match_goes_on_and_its_result_waits_for_space():
    net, clients, _ = running()
    disk, match_id = net.relay.disk, clients[0].match.id
    disk.free_bytes = 7
    wander(net, clients, 2)
    assert len(clients[0].frames) > 55
    assert [line["event"] for line in net.relay.monitor.lines if line["level"] == "error"] == [
        "journal_unrecoverable"
    ]
    newcomer = net.connect(room="other", player=9)
    finish(net, clients)
    net.run(3)
    assert newcomer.error.code == "SERVER_FULL"
    assert disk.names("live") == [f"{match_id}.lost"]
    disk.free_bytes = math.inf
    net.run(3)
    assert json.loads(disk.load(f"outbox/{match_id}.json"))["final_tick"] == clients[0].frames[-1].tick
    assert not disk.names("live")


@pytest.mark.parametrize("death", ["kill", "stop"])
def test_a_journal_that_fell_behind_is_never_recovered(death):
    net, clients, _ = running()
    net.relay.disk.free_bytes = 0
    play_on(net, clients)
    net.relay.disk.free_bytes = math.inf
    play_on(net, clients)
    getattr(net.relay, death)()
    net.relay.start()
    assert_history_lost(net, clients)


def test_a_client_that_needs_a_record_in_neither_memory_nor_journal_is_told():
    net, clients, _ = running(tick_rate=120)
    net.relay.disk.free_bytes = 0
    play_on(net, clients, 300)
    clients[1].close()
    again = net.connect(resume=clients[1].resume_token)
    net.run_until(lambda: again.error)
    assert again.error.code == "HISTORY_LOST"
    play_on(net, clients[:1])


def test_a_ticket_stays_spent_across_a_crash_until_it_could_not_be_used_anyway():
    net = Simulator(1, secret=SECRET)
    ticket = net.ticket(1, room="duel")
    first = net.connect(ticket=ticket)
    net.run_until(lambda: first.state == "lobby")
    net.relay.kill()
    net.relay.start()
    second = net.connect(ticket=ticket)
    net.run(3)
    assert (first.state, second.error.code) == ("lobby", "AUTH_FAILED")
    assert SECRET.encode() not in b"".join(map(net.relay.disk.load, net.relay.disk.files))
    net.relay.wall_clock_error_s = 200
    net.run(2)
    assert not net.relay.disk.names("spent")


def test_a_journal_holds_no_resume_key():
    net, (first, _), _ = running()
    net.relay.stop()
    members = json.loads(net.relay.disk.load(f"live/{first.match.id}.keys"))["members"]
    assert len(members) == 2
    for member in members:
        assert bytes.fromhex(member["key"]) not in journal_of(net, first)
