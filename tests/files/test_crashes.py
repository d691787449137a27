"""The relay dies, in the simulator, and the log never forks. EVERY_BYTE=1 widens the sweep to every byte."""

import json
import math
import os

import pytest

from relayd.inspection.survey import survey_journal
from relayd.testing import Link, Simulator
from tests.files.support import (
    LOSSY,
    finish,
    journal_of,
    play_on,
    running,
    watch_records,
)
from tests.support import seat_players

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


def test_a_crash_at_every_byte_of_a_record_a_checkpoint_and_a_seal():
    net, (first, second), sent = running()
    relay, disk, keys = net.relay, net.relay.disk, f"live/{first.match.id}.keys"
    for byte in range(1, 50):
        second.send_command(bytes([byte]))
        disk.bytes_until_crash = byte
        net.run_until(lambda: not relay.core)
        relay.start()
        play_on(net, [first, second])
    before = len(journal_of(net, first))
    relay.stop()
    for byte in range(1, len(journal_of(net, first)) - before + len(disk.load(keys)) + 1):
        relay.start()
        disk.bytes_until_crash = byte
        relay.stop()
        assert disk.bytes_until_crash == math.inf, "it did not crash"
    relay.start()
    play_on(net, [first, second])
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


def test_a_crash_while_recovering_from_a_reboot_loses_nothing():
    for byte in (1, 5, 10, 11, 200, 480, 500, 520, 900):
        net, clients, _ = running()
        stop_and_reboot(net.relay)
        net.relay.disk.bytes_until_crash = byte
        net.relay.start()
        net.run_until(lambda net=net: not net.relay.core)
        net.relay.start()
        play_on(net, clients)
