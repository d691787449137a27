"""Recovery, captures and replays with real processes, sockets and files."""

import random
import stat
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from relayd import Client, Journal
from relayd.testing import Link, LossyProxy, Simulator
from tests.files.support import (
    finish,
    journal_of,
    link_frames,
    listen_at_relay,
    pcap,
    relayd,
    relayd_json,
    wander,
)
from tests.support import capturing, play_until, run_cli, seat_players
from tools.journal_bench import slow_syncs

PATIENT = {"offline_after_s": 30, "grace_s": 600, "empty_timeout_s": 600}


def join(address, count, room="duel", **options):
    options |= {"min_players": count} | PATIENT
    return {Client(address, room=room, player=player, options=options): [] for player in range(1, count + 1)}


def play_on(clients, ticks):
    goal = max(map(len, clients.values())) + ticks
    play_until(clients, lambda: all(len(frames) >= goal for frames in clients.values()))


def end(clients):
    first = next(iter(clients))
    next(client for client in clients if client.player == first.leader).end()
    play_until(clients, lambda: all(client.result for client in clients))
    for client in clients:
        client.close()
    return first.result


@pytest.mark.slow
def test_a_match_outlives_twenty_sigkills(start_relay):
    relay, chance = start_relay(), random.Random(4)
    clients = join(relay.address, 10)
    play_on(clients, 1)

    def kill_and_start(after_s):
        time.sleep(after_s)
        relay.kill()
        relay.start()

    with ThreadPoolExecutor(1) as supervisor:
        for kill in range(20):
            # Every other kill comes in mid-play, and the rest while the clients are still resuming.
            if kill % 2:
                play_on(clients, 1)
            restarted = supervisor.submit(kill_and_start, chance.uniform(0, 0.2))
            for client in clients:
                client.set_input(move_x=kill, move_y=chance.randrange(9))
                client.send_command(bytes([kill]) * 50)
            play_until(clients, restarted.done)
            restarted.result()
    frames = next(iter(clients.values()))
    play_until(clients, lambda: sum(len(frame.commands) for frame in frames) >= 200)
    result = end(clients)

    assert [frame.tick for frame in frames] == list(range(result.stats.frames))
    assert all(each == frames for each in clients.values())
    for player in range(1, 11):
        sent = [command.data[0] for frame in frames for command in frame.commands if command.player == player]
        assert sent == list(range(20))
    verified = relayd_json("verify", relay.journal(result.match_id))
    assert (verified["complete"], verified["digest"]) == (True, f"{frames[-1].digest:08x}")


def test_a_tcpdump_capture_of_a_lossy_match_replays_to_its_journals_digest(start_relay, tmp_path):
    relay, capture = start_relay(), tmp_path / "match.pcap"
    with capturing(relay.address, capture):
        with LossyProxy(relay.address, Link(rtt_ms=40, jitter_ms=15, loss=0.2, duplicate=0.05)) as proxy:
            clients = join(proxy.address, 3)
            for step in range(10):
                for client in clients:
                    client.set_input(move_x=step)
                play_on(clients, 4)
            result = end(clients)
        play_until({}, lambda: '"complete": true' in relayd("replay", capture, "--json").stdout)

    replayed, journal = relayd_json("replay", capture), relay.journal(result.match_id)
    assert replayed["digest"] == relayd_json("verify", journal)["digest"]
    assert relayd_json("diff", capture, journal)["same"]
    assert sum(each["up"]["lost"] for each in relayd_json("inspect", capture)["connections"]) > 0


@pytest.fixture(scope="module")
def recorded():
    """A match with gaps in a player's inputs, a command and a late joiner."""
    net = Simulator(2)
    packets = listen_at_relay(net)
    clients = seat_players(net, 2, room="duel", max_players=3, late_join=True, extra_bytes=2)
    wander(net, clients, 1)
    clients[0].send_command(b"gg")
    clients[1].freeze(0.3)
    clients.append(net.connect(room="duel", player=3))
    wander(net, clients, 1)
    finish(net, clients)
    return journal_of(net, clients[0]), pcap(link_frames(packets)), clients[0].frames


def test_a_journal_plays_into_a_live_relay_over_a_bad_link(recorded, save, start_relay):
    journal, _, frames = recorded
    relay = start_relay()
    with LossyProxy(relay.address, Link(rtt_ms=20, loss=0.05)) as proxy:
        found = relayd_json(
            "replay", save(journal), "--send-to", proxy.address, "--room", "again", "--speed", 2
        )
    assert (found["ok"], found["digest"]) == (True, f"{frames[-1].digest:08x}")
    with Journal.open(relay.journal(found["live_match_id"])) as live:
        assert (live.match.room, live.match.options.tick_rate, live.result.reason) == ("again", 60, "leader")
        assert [frame.inputs for frame in live.frames()][: len(frames)] == [frame.inputs for frame in frames]
        assert [command.data for frame in live.frames() for command in frame.commands] == [b"gg"]


class LateForTheFirstClient(LossyProxy):
    def _take(self, flow):
        to_first = flow and flow is next(iter(self._flows.values()))
        self.link = Link(rtt_ms=400 if to_first else 0)
        super()._take(flow)


def test_a_live_replay_ends_though_its_leader_is_the_last_to_hear_the_end(recorded, save, start_relay):
    journal, _, frames = recorded
    with LateForTheFirstClient(start_relay().address, Link()) as proxy:
        found = relayd_json("replay", save(journal), "--send-to", proxy.address, "--speed", 2)
    assert (found["ok"], found["digest"]) == (True, f"{frames[-1].digest:08x}")


def test_a_capture_plays_into_a_relay_that_needs_tickets(recorded, save, start_relay, secret_file):
    _, capture, frames = recorded
    arguments = ("replay", save(capture), "--send-to", start_relay("--secret-file", secret_file).address)
    assert "AUTH_FAILED" in relayd_json(*arguments, status=1)["error"]
    done = relayd(*arguments, "--secret-file", secret_file, "--speed", 100)
    assert (done.exit_code, "the speed is 4" in done.stderr) == (0, True)
    assert f"{len(frames)} frames, digest {frames[-1].digest:08x}" in done.stdout


def test_each_match_has_its_own_private_files_and_a_second_relay_touches_none(start_relay):
    relay = start_relay()
    results = []
    for room in ("duel", "duel", "Duel", "../x"):
        clients = join(relay.address, 1, room=room)
        play_until(clients, lambda clients=clients: all(client.match for client in clients))
        results.append(end(clients))
    assert sorted(relay.state_dir.parent.rglob("*.rlog")) == sorted(
        relay.journal(each.match_id) for each in results
    )

    waiting = Client(relay.address, room="waiting", player=1, options=PATIENT)
    play_until({waiting: []}, lambda: waiting.state == "lobby")
    assert {stat.S_IMODE(path.stat().st_mode) for path in relay.state_dir.glob("live/*.keys")} == {0o600}
    # What a relay would clear away, if it got as far as looking.
    leftovers = [relay.state_dir / "live" / name for name in ("0123.keys", "0123.keys.tmp")]
    for path in leftovers:
        path.touch()
    second = run_cli(
        "serve", "--listen", "127.0.0.1:0", "--admin", "127.0.0.1:0", "--state-dir", relay.state_dir
    )
    assert (second.returncode, str(relay.state_dir / "lock") in second.stderr) == (2, True)
    assert all(path.exists() for path in leftovers)
    waiting.close()


@pytest.mark.slow
def test_the_benchmark_of_slow_syncs_runs(tmp_path):
    [(name, *_)] = slow_syncs(tmp_path, rooms=3, rounds=1)
    assert name.startswith("3 rooms to play")
