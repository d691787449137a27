"""The relay dies, in the simulator, and the log never forks. EVERY_BYTE=1 widens the sweep to every byte."""

import json
import math
import os

import pytest

from relayd.inspection.survey import survey_journal
from relayd.testing import Link, Simulator
from tests.files.support import LOSSY, entries_of, finish, flipped, journal_of, wander, watch_records
from tests.support import SECRET, seat_players

PHASES = ("lobby", "loading", "running", "paused", "ended")
OPTIONS = {"start": "leader", "load_timeout_s": 60, "tick_rate": 10}


class Script:
    """A match through every phase. Whenever the relay dies it is started again."""

    def __init__(self, net):
        self.net, self.deaths = net, 0
        self.sent = watch_records(net)

    def until(self, condition):
        def supervised():
            if not self.net.relay.core:
                self.deaths += 1
                self.net.relay.start()
            return condition()

        self.net.run_until(supervised, timeout_s=60)

    def reach(self, state):
        self.until(lambda: all(client.state == state for client in self.clients))

    def play(self, in_phase=lambda phase: None):
        self.clients = []
        for player in (1, 2):
            self.clients.append(self.net.connect(room="duel", player=player, options=OPTIONS))
            self.reach("lobby")
        first, second = self.clients
        second.send_command(b"pick")
        in_phase("lobby")
        self.until(lambda: any(notice.kind == "command" for notice in first.notices()))
        first.start()
        self.reach("loading")
        first.loaded()
        in_phase("loading")
        second.loaded()
        self.until(lambda: first.frames)
        second.send_command(b"go" * 80)
        in_phase("running")
        self.until(lambda: any(frame.commands for frame in first.frames))
        first.pause()
        self.reach("paused")
        in_phase("paused")
        first.unpause()
        self.until(lambda: any(each.kind == "unpaused" for frame in first.frames for each in frame.events))
        self.net.unplug(second)
        first.end()
        self.until(lambda: first.result)
        in_phase("ended")
        self.net.plug(second)
        self.until(lambda: second.result and not self.net.relay.disk.names("live"))
        self.check()

    def check(self):
        first, second = self.clients
        journal, disk = self.net.journal(first.match.id), self.net.relay.disk
        assert list(journal.reader.records()) == [self.sent[number] for number in range(len(self.sent))]
        assert first.frames == second.frames == list(journal.frames())
        assert [command.data for command in first.match.commands] == [b"pick"]
        assert [command.data for frame in first.frames for command in frame.commands] == [b"go" * 80]
        assert first.result == second.result == journal.result
        assert (first.result.reason, first.leader) == ("leader", 1)
        assert survey_journal(journal).complete
        for folder in ("outbox", "results"):
            assert json.loads(disk.load(f"{folder}/{first.match.id}.json"))["reason"] == "leader"


def kill(relay):
    relay.kill()


def stop_and_reboot(relay):
    relay.stop()
    relay.lose_power()


@pytest.mark.parametrize("phase", PHASES)
@pytest.mark.parametrize("death", [kill, stop_and_reboot])
@pytest.mark.parametrize("seed", [1, 2])
def test_a_match_outlives_its_relay_in_every_phase(phase, death, seed):
    script = Script(Simulator(seed, LOSSY) if seed == 2 else Simulator(seed))
    script.play(lambda now: now == phase and death(script.net.relay))
    assert script.deaths == 1


def test_a_crash_at_any_point_in_all_that_a_match_writes():
    whole = Script(Simulator(1))
    whole.net.relay.disk.bytes_until_crash = budget = 10**9
    whole.play()
    written = budget - whole.net.relay.disk.bytes_until_crash
    for byte in range(1, written + 1, 1 if os.environ.get("EVERY_BYTE") else 53):
        script = Script(Simulator(1))
        script.net.relay.disk.bytes_until_crash = byte
        script.play()
        assert script.deaths == 1, byte


def running(seed=1, **options):
    net = Simulator(seed)
    sent = watch_records(net)
    clients = seat_players(net, 2, **options)
    net.run_until(lambda: clients[0].frames)
    return net, clients, sent


def play_on(net, clients, ticks=3):
    goal = max(len(client.frames) for client in clients) + ticks
    net.run_until(lambda: all(len(client.frames) >= goal for client in clients))


def test_a_crash_at_every_byte_of_a_record_a_checkpoint_and_a_seal():
    net, (first, second), sent = running()
    relay, disk = net.relay, net.relay.disk
    for byte in range(1, 50):
        second.send_command(bytes([byte]))
        disk.bytes_until_crash = byte
        net.run_until(lambda: not relay.core)
        relay.start()
        play_on(net, [first, second])
    disk.bytes_until_crash = byte = 0
    while disk.bytes_until_crash in (0, math.inf):  # until a stop and a start get through all their writes
        disk.bytes_until_crash = byte = byte + 1
        relay.stop()
        relay.start()
        relay.start()
        if byte % 50 == 0 and disk.bytes_until_crash == math.inf:
            play_on(net, [first, second])
    disk.bytes_until_crash = math.inf
    finish(net, [first, second])
    journal = net.journal(first.match.id)
    assert list(journal.reader.records()) == [sent[number] for number in range(len(sent))]
    assert [command.data[0] for frame in first.frames for command in frame.commands] == list(range(1, 50))
    assert survey_journal(journal).complete


def test_play_resumes_within_two_seconds_of_a_restart():
    net = Simulator(1, Link(rtt_ms=100, jitter_ms=10))
    clients = seat_players(net, 4)
    for outage_s in (0, 0.5, 8):
        play_on(net, clients)
        net.relay.kill()
        net.run(outage_s)
        net.relay.start()
        restarted_at = net.now
        play_on(net, clients, ticks=5)
        assert net.now - restarted_at < 2
    assert not any(frame.events for frame in clients[0].frames)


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


def test_a_crash_while_recovering_from_a_reboot_loses_nothing():
    for byte in (1, 5, 10, 11, 200, 480, 500, 520, 900):
        net, clients, _ = running()
        stop_and_reboot(net.relay)
        net.relay.disk.bytes_until_crash = byte
        net.relay.start()
        net.run_until(lambda net=net: not net.relay.core)
        net.relay.start()
        play_on(net, clients)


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
