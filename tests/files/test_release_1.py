"""Files that release 1 wrote, which every later release must take. Never write them anew.

match.rlog is a finished match. state/ was left by SIGTERM, with a match under way, a lobby, and a result
that the backend had not taken. expected.json holds what the players saw at the time.
"""

import hashlib
import json
import shutil
from dataclasses import replace
from pathlib import Path

from relayd import Client, Journal
from relayd.testing import Simulator
from relayd_protocol.handshake import ResumeToken
from tests.files.support import relayd_json
from tests.support import play_until

FILES = Path(__file__).parent / "release-1"
EXPECTED = json.loads((FILES / "expected.json").read_text())


def fingerprint(frames):
    """Names its fields one by one, so that it stays the same when a frame gains another."""
    seen = [
        [
            frame.tick,
            frame.digest,
            [[each.player, each.move_x, each.move_y, each.action, each.extra.hex()] for each in frame.inputs],
            [[each.kind, each.player, each.reason] for each in frame.events],
            [[each.player, each.data.hex()] for each in frame.commands],
        ]
        for frame in frames
    ]
    return hashlib.sha256(json.dumps(seen).encode()).hexdigest()


def test_its_journal_opens():
    expected = EXPECTED["journal"]
    verified = relayd_json("verify", FILES / "match.rlog")
    assert (verified["complete"], verified["frames"], verified["digest"]) == (
        True,
        expected["frames"],
        expected["digest"],
    )
    with Journal.open(FILES / "match.rlog") as journal:
        frames = list(journal.frames())
        assert fingerprint(frames) == expected["fingerprint"]
        assert list(journal.frames(from_tick=550)) == frames[550:]
        assert (journal.match.id, journal.match.seed) == (expected["match_id"], expected["seed"])
        assert [command.data for command in journal.match.commands] == [b"pick tank"]
        assert journal.result.reports == dict.fromkeys((1, 2, 3), b"1 won")
        assert [(each.tick, each.value) for each in journal.hashes() if each.player == 3] == [(20, 0xBAD)]


def test_its_live_rooms_are_recovered(start_relay, tmp_path):
    expected = EXPECTED["state"]
    shutil.copytree(FILES / "state", tmp_path / "relay" / "state")
    (tmp_path / "secret").write_text(expected["secret"])
    relay = start_relay("--secret-file", tmp_path / "secret")

    def resume(token):
        return Client(
            relay.address, resume=replace(ResumeToken.decode(token), address=relay.address).encode()
        )

    players, waiting = {resume(token): [] for token in expected["players"]}, resume(expected["waiting"])
    play_until(
        players | {waiting: []},
        lambda: (
            waiting.state == "lobby" and all(len(each) > expected["frames"] + 5 for each in players.values())
        ),
    )
    for client, frames in players.items():
        assert fingerprint(frames[: expected["frames"]]) == expected["fingerprint"]
        assert (client.match.id, client.match.seats[1].data) == (expected["match_id"], "blue")
        client.close()
    waiting.close()
    assert (relay.state_dir / "outbox" / f"{expected['finished']}.json").exists()


def test_its_spent_tickets_stay_spent():
    expected = EXPECTED["state"]
    net = Simulator(1, secret=expected["secret"])
    net.relay.kill()
    net.relay.wall_clock_error_s = expected["stopped_at"] - net.relay.wall_clock()
    for path in (FILES / "state").glob("*/*"):
        net.relay.disk.save(f"{path.parent.name}/{path.name}", path.read_bytes())
    net.relay.start()
    client = net.connect(ticket=expected["spent_ticket"])
    net.run_until(lambda: client.state != "connecting")
    assert (client.error.code, "used" in client.error.message) == ("AUTH_FAILED", True)
