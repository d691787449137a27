"""Wrote tests/files/release-1, all but match.rlog. It drives a real relay of the interpreter's version:

.tools/release/venv/bin/python -I tests/release/write_files.py NEW_FOLDER
"""

import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from relayd import Client
from relayd.testing import RelayProcess
from relayd_protocol.tickets import mint_ticket

# Last, so that `relayd` stays the interpreter's own.
sys.path.append(str(Path(__file__).parents[2]))
from tests.release.fingerprint import fingerprint

SECRET = "a secret for these test files and for nothing else"
SETTINGS = """\
listen = ["127.0.0.1:7001", "[::1]:7001"]
admin = "127.0.0.1:7002"
state_dir = "state"
secret_file = ["secret"]
open = false
admin_token_file = "state/admin-token"
audience = "my-game"
region = "eu"
results_url = "https://backend.example.com/results"
results_secret_file = "secret"
directory = "redis://directory.example.com:6379/2"
advertise = "relay.example.com:0"
max_player_ticks = 9000
max_rooms = 50
option_ceiling = { tick_rate = 60, grace_s = 90.5 }
handshakes_per_s = 20
handshake_burst = 100
datagrams_per_s = 500
drain_deadline_s = 600
drain_on_sigterm = true
journal_max_age_days = 30
journal_max_total_mb = 2000
log_format = "json"
log_level = "warning"
"""


class Scene:
    def __init__(self, relay):
        self.relay, self.frames = relay, {}

    def until(self, condition):
        give_up_at = time.monotonic() + 120
        while not condition():
            assert time.monotonic() < give_up_at
            for client, frames in self.frames.items():
                frames += client.poll(max_frames=1000)
                client.set_input(len(frames) // 20 % 3 - 1, client.player or 0, extra=b"\7")
            time.sleep(0.01)

    def join(self, player, room, options=None, **claims):
        options = {"tick_rate": 60, "extra_bytes": 2, "offline_after_s": 30} | (options or {})
        jti = os.urandom(8).hex()
        self.ticket = mint_ticket(
            SECRET, player, jti=jti, now=time.time(), room=room, options=options, **claims
        )
        client = Client(self.relay.address, ticket=self.ticket)
        self.frames[client] = []
        self.until(lambda: client.options)
        return client

    def play(self, client, ticks):
        goal = len(self.frames[client]) + ticks
        self.until(lambda: len(self.frames[client]) >= goal)


def finished_match(scene):
    """Has a lobby, long commands, a pause, a desync, checkpoints and a result."""
    options = {"min_players": 3, "start": "leader"}
    first, second, third = players = [scene.join(player, "finished", options) for player in (1, 2, 3)]
    first.send_command(b"pick tank")
    first.start()
    scene.play(first, 60)
    for tick in (10, 20):
        for client in players:
            client.report_hash(tick, 0xBAD if (client, tick) == (third, 20) else tick)
    second.send_command(bytes(range(256)) * 4)
    first.pause()
    scene.until(lambda: first.state == "paused")
    first.unpause()
    scene.play(first, 520)
    for client in players:
        client.report_result(b"1 won")
    scene.until(lambda: all(client.result for client in players))
    frames = scene.frames[first]
    return {
        "match_id": first.match.id,
        "seed": first.match.seed,
        "frames": len(frames),
        "digest": f"{first.result.digest:08x}",
        "fingerprint": fingerprint(frames),
    }


def live_rooms(scene):
    """A match with a spectator and a kicked player, and a lobby. Stops the relay."""
    seats = enumerate(("red", "blue", "green"), 1)
    first, second, kicked = (
        scene.join(player, "live", {"min_players": 3}, data=data) for player, data in seats
    )
    spectator = scene.join(9, "live", role="spectator")
    scene.play(first, 30)
    first.kick(3)
    second.send_command(b"build")
    scene.play(first, 290)
    waiting = scene.join(5, "lobby")
    assert scene.relay.stop() == 0
    scene.until(lambda: first.state == "resuming")  # by then it has the last frames
    return {
        "stopped_at": int(time.time()),
        "match_id": first.match.id,
        "frames": len(scene.frames[first]),
        "fingerprint": fingerprint(scene.frames[first]),
        "players": [first.resume_token, second.resume_token],
        "spectator": spectator.resume_token,
        "kicked": kicked.resume_token,
        "waiting": waiting.resume_token,
        "spent_ticket": scene.ticket,
    }


def main(folder):
    folder.mkdir()
    (folder / "secret").write_text(SECRET)
    # Bound and not listening, the port refuses the result, which therefore stays in the outbox.
    with tempfile.TemporaryDirectory() as scratch, socket.socket() as backend:
        backend.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{backend.getsockname()[1]}/"
        os.chdir(scratch)
        with RelayProcess(
            Path(scratch), "--secret-file", str(folder / "secret"), "--results-url", url
        ) as relay:
            scene = Scene(relay)
            expected = {"finished": finished_match(scene), "state": live_rooms(scene)}
        shutil.copytree(relay.state_dir, folder / "state")
        (folder / "relayd.toml").write_text(SETTINGS)
        check = (sys.executable, "-m", "relayd", "check-config", "--json", "--config", folder / "relayd.toml")
        expected["settings"] = json.loads(subprocess.check_output(check, text=True).replace(f"{folder}/", ""))
    (folder / "expected.json").write_text(json.dumps(expected, indent=2) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
