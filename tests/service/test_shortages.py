"""The machine runs short of something, and the matches go on."""

import fcntl
import os
import resource
import subprocess
import sys

import pytest

from tests.service.support import Players, launched, logged, metric, problems, refusal, request, wait_for

LOG_A_LOT = """
from relayd.daemon.monitoring.logger import Logger
logger = Logger("text", "info")
for number in range(5000):
    logger.note("info", f"event{number}")
print(logger.counts["log_lines_dropped", "backlog"])
"""


def overfill_the_journal(relay, players):
    """Returns the log line that says so."""
    # No file may pass this size. The journal soon would, and the log will not.
    resource.prlimit(relay.process.pid, resource.RLIMIT_FSIZE, (6000, resource.RLIM_INFINITY))
    for client in players.clients:
        client.send_command(bytes(4000))
    (line,) = wait_for(lambda: logged(relay, "journal_unrecoverable"), players)
    return line


def test_a_full_disk_shows_in_logs_metrics_and_health(start_relay):
    relay = start_relay("--log-format", "json")
    players = Players(relay.address).play()
    line = overfill_the_journal(relay, players)

    assert line["match"] == players.leader.match.id
    assert problems(relay) == {"disk"}
    assert metric(relay, "unrecoverable_rooms") == metric(relay, "problems", problem="disk") == 1
    result = players.play().end()
    assert request(relay, "GET", f"/v1/matches/{result.match_id}/result").json()["reason"] == "leader"
    assert problems(relay) == set()


def test_a_drain_waits_for_the_end_of_a_journal(start_relay):
    relay = start_relay("--log-format", "json")
    players = Players(relay.address, offline_after_s=2).play()
    overfill_the_journal(relay, players)
    request(relay, "POST", "/v1/drain")
    match_id = players.play().end().match_id
    wait_for(lambda: metric(relay, "connections", role="player") == 0)
    with pytest.raises(subprocess.TimeoutExpired):
        relay.process.wait(4)

    resource.prlimit(relay.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    assert relay.process.wait(60) == 0
    assert logged(relay, "journal_caught_up") and relay.journal(match_id).stat().st_size > 6000


def test_running_out_of_descriptors_refuses_new_rooms_only(start_relay):
    relay = start_relay()
    players = Players(relay.address).play()
    base = metric(relay, "process_open_fds") - 1  # less the scrape's own connection

    def descriptors():
        return len(os.listdir(f"/proc/{relay.process.pid}/fd"))

    resource.prlimit(relay.process.pid, resource.RLIMIT_NOFILE, (int(base) + 8,) * 2)
    rooms = []

    def runs_short():
        """Syncs hold descriptors for a moment, so there may be space again after a refusal."""
        while not (code := refusal(relay, room=f"room{len(rooms)}", player=1)):
            rooms.append(f"room{len(rooms)}")
        assert code == "SERVER_FULL"
        return "descriptors" in problems(relay)

    wait_for(runs_short, players)
    assert rooms
    players.play()
    for room in rooms:
        assert request(relay, "POST", f"/v1/rooms/{room}/kick", json={"player": 1}).status_code == 200
        assert request(relay, "DELETE", f"/v1/rooms/{room}").status_code == 200
    wait_for(lambda: descriptors() <= base and not problems(relay), players)
    assert refusal(relay, room="again", player=1) is None


def test_the_budgets_refuse_new_rooms(start_relay):
    relay = start_relay("--max-player-ticks", 100, "--max-rooms", 2)
    players = Players(relay.address).play()

    assert refusal(relay, room="too fast", player=1) == "SERVER_FULL"
    assert request(relay, "PUT", "/v1/rooms/slow", json={"tick_rate": 1}).status_code == 200
    assert request(relay, "PUT", "/v1/rooms/third", json={"tick_rate": 1}).status_code == 503
    assert metric(relay, "player_ticks") == 62
    assert metric(relay, "joins_total", outcome="SERVER_FULL") == 1
    players.play()


def test_a_log_pipe_that_nobody_reads_costs_only_lines(start_relay, tmp_path):
    (tmp_path / "relay").mkdir()
    os.mkfifo(fifo := tmp_path / "relay/relayd.log")
    with open(fifo, "r+b", buffering=0) as pipe:
        fcntl.fcntl(pipe, fcntl.F_SETFL, os.O_NONBLOCK)
        while pipe.write(b"x"):
            pass
        relay = start_relay()
        players = Players(relay.address).play()

        players.end()
        Players(relay.address).play()
        assert relay.stop() == 0

        with fifo.open("wb") as stderr, launched(sys.executable, "-c", LOG_A_LOT, stderr=stderr) as process:
            assert 2000 < int(process.stdout.read()) < 5000


def test_a_peer_cannot_flood_the_log(start_relay):
    relay = start_relay("--log-format", "json")
    for number in range(60):
        assert refusal(relay, room=f"absent{number}", player=number, create=False) == "ROOM_NOT_FOUND"
    assert refusal(relay, room="x", player=1, options={"min_players": 1, "players": [2]}) == "ROOM_FULL"
    dropped = metric(relay, "log_lines_dropped_total", reason="rate")
    assert relay.stop() == 0

    *missing, full = logged(relay, "refused")
    assert len(missing) + dropped == 60 and dropped > 0
    assert sum(line["lines"] for line in logged(relay, "suppressed")) == dropped
    assert (full["code"], full["room"], full["player"]) == ("ROOM_FULL", "x", 1)
