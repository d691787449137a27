"""A disk that refuses writes, in the simulator."""

import errno
import json
import math

import pytest

from relayd.core.storage import store
from relayd.inspection.survey import survey_journal
from tests.files.support import assert_history_lost, finish, play_on, running, stored_result, wander
from tests.support import seat_players


def events(net):
    return [line["event"] for line in net.relay.monitor.lines if line["event"].startswith(("journal", "res"))]


def unrecoverable(net):
    return [room.id for room in net.relay.core.rooms() if not room.recoverable]


@pytest.mark.parametrize("free_bytes", [0, 7])
def test_a_few_seconds_of_it_leave_no_trace(free_bytes):
    net, (first, second), sent = running(tick_rate=120)
    net.unplug(second)
    net.relay.disk.free_bytes = free_bytes
    net.run(3)
    assert unrecoverable(net) == ["room"]
    net.relay.disk.free_bytes = math.inf
    net.run(7)
    assert not unrecoverable(net)
    net.relay.kill()
    net.relay.start()
    net.plug(second)
    play_on(net, [first, second])
    finish(net, [first, second])
    journal = net.journal(first.match.id)
    assert list(journal.reader.records()) == [sent[number] for number in range(len(sent))]
    assert survey_journal(journal).complete
    assert events(net)[:2] == ["journal_unrecoverable", "journal_caught_up"]


def test_a_client_catches_up_from_what_waits_in_memory():
    net, (first, second), _ = running(tick_rate=120)
    net.relay.disk.free_bytes = 1000
    play_on(net, [first, second], 900)
    second.close()
    again = net.connect(resume=second.resume_token)
    play_on(net, [first, again])
    assert again.frames[:900] == first.frames[:900]


def test_a_result_and_the_end_of_its_journal_wait_for_space():
    net, clients, _ = running()
    core, disk, match_id = net.relay.core, net.relay.disk, clients[0].match.id
    disk.free_bytes = 7
    wander(net, clients, 2)
    newcomer = net.connect(room="other", player=9)
    finish(net, clients)
    net.run(400)
    assert newcomer.error.code == "SERVER_FULL"
    assert (core.statistics().rooms, core.statistics().unsaved_files) == ({}, 2)  # results and outbox
    waiting = json.loads(core.unposted_results()[match_id])
    disk.free_bytes = math.inf
    net.run(3)
    assert stored_result(net, clients[0]) == waiting
    assert waiting["final_tick"] == clients[0].frames[-1].tick
    assert net.journal(match_id).result == clients[0].result
    assert not (disk.names("live") or core.statistics().unsaved_files or core.unposted_results())


def closed_with_space_for_the_result_only():
    net, clients, _ = running()
    disk = net.relay.disk
    disk.free_bytes = 0
    play_on(net, clients, 900)
    finish(net, clients)
    disk.free_bytes = 3000
    net.run(400)
    assert stored_result(net, clients[0]) and not net.relay.core.statistics().rooms
    return net, clients[0]


def test_the_end_of_a_journal_waits_for_space_though_the_result_has_found_some():
    net, client = closed_with_space_for_the_result_only()
    assert net.relay.core.statistics().unwritten_journals == 1
    net.relay.disk.free_bytes = math.inf
    net.run(3)
    assert net.journal(client.match.id).result == client.result
    assert not (net.relay.disk.names("live") or net.relay.core.statistics().unwritten_journals)


def test_a_stop_that_gives_up_the_end_of_a_journal_leaves_its_match_finished():
    net, client = closed_with_space_for_the_result_only()
    relay = net.relay
    relay.disk.remove(f"outbox/{client.match.id}.json")  # the backend has it
    relay.stop()
    relay.disk.free_bytes = math.inf
    relay.lose_power()
    relay.start()
    net.run(1)
    logged = [line["event"] for line in relay.monitor.lines]
    assert "journal_abandoned" in logged and "history_lost" not in logged
    assert not relay.disk.names("outbox")
    assert stored_result(net, client, "results")["reason"] == "leader"


@pytest.mark.parametrize("delivered", [False, True])
def test_a_stop_with_an_unsaved_result_leads_to_one_result_only(delivered):
    net, clients, _ = running()
    relay = net.relay
    relay.disk.free_bytes = 0
    finish(net, clients)
    if delivered:
        relay.core.note_delivered(clients[0].match.id)
    relay.stop()
    assert ("result_lost" in events(net)) != delivered
    relay.disk.free_bytes = math.inf
    relay.start()
    if delivered:
        assert not relay.disk.names("outbox")
    else:
        assert stored_result(net, clients[0])["reason"] == "history_lost"


def test_a_stop_uses_space_that_has_only_just_come_free():
    net, clients, _ = running()
    net.relay.disk.free_bytes = 0
    play_on(net, clients)
    net.relay.disk.free_bytes = math.inf
    net.relay.stop()
    net.relay.lose_power()
    net.relay.start()
    play_on(net, clients)


def test_a_start_on_a_full_disk_goes_on():
    net, clients, _ = running()
    net.relay.stop()
    net.relay.lose_power()
    net.relay.disk.free_bytes = 0
    net.relay.start()
    play_on(net, clients)
    net.relay.disk.free_bytes = math.inf
    net.run(1.1)
    net.relay.kill()
    net.relay.start()
    play_on(net, clients)


@pytest.mark.parametrize("death", ["kill", "stop"])
def test_a_journal_that_is_behind_is_never_recovered(death):
    net, clients, _ = running()
    net.relay.disk.free_bytes = 0
    play_on(net, clients)
    getattr(net.relay, death)()
    net.relay.disk.free_bytes = math.inf
    net.relay.start()
    assert_history_lost(net, clients)


def test_past_the_limit_the_largest_backlog_is_given_up(net, monkeypatch):
    monkeypatch.setattr(store, "BACKLOG_BYTES", 10_000)
    fast = seat_players(net, 2, tick_rate=120)
    slow = seat_players(net, 2, room="slow", tick_rate=5)
    net.relay.disk.free_bytes = 0
    play_on(net, fast, 1200)
    net.relay.disk.free_bytes = math.inf
    net.run(1.1)
    assert (unrecoverable(net), events(net).count("journal_abandoned")) == (["room"], 1)
    fast[1].close()
    again = net.connect(resume=fast[1].resume_token)
    net.run_until(lambda: again.error)
    assert again.error.code == "HISTORY_LOST"
    play_on(net, fast[:1])
    net.relay.stop()
    net.relay.start()
    play_on(net, slow)
    assert_history_lost(net, fast[:1])


@pytest.mark.parametrize("restarts", [False, True])
def test_nothing_is_sent_while_the_disk_cannot_even_note_that_it_is_behind(restarts):
    net, clients, sent = running()
    net.relay.disk.read_only = True
    before = len(sent)
    net.run(2)
    assert len(sent) == before
    if restarts:
        net.relay.kill()
    net.relay.disk.read_only = False
    net.relay.start()
    play_on(net, clients, 100)


def test_where_keys_cannot_be_renamed_they_go_until_there_is_space(monkeypatch):
    def refuse(old, new):
        raise OSError(errno.ENOSPC, "no space")

    net, clients, _ = running()
    disk = net.relay.disk
    with monkeypatch.context() as patch:
        patch.setattr(disk, "rename", refuse)
        disk.free_bytes = 0
        play_on(net, clients, 60)
    assert not disk.names("live")
    disk.free_bytes = math.inf
    net.run(1.1)
    net.relay.kill()
    net.relay.start()
    play_on(net, clients)
