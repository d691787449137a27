"""Files that the release wrote, which every later version must take. Never write them anew.

state/ was left by SIGTERM, with a finished match whose result the backend had not taken, a match under way
and a lobby. relayd.toml has every setting. expected.json holds what the players saw at the time, and what
`check-config` printed. tests/release/write_files.py made them all. match.rlog, the example of
docs/inspecting.md, is from shortly before the release.
"""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import httpx
import pytest

from relayd import Client, Journal
from relayd.testing import Simulator
from relayd_protocol.handshake import ResumeToken
from tests.files.support import relayd_json
from tests.release.fingerprint import fingerprint
from tests.support import play_until, run_cli

FILES = Path(__file__).parent / "release-1"
EXPECTED = json.loads((FILES / "expected.json").read_text())
FINISHED, LIVE = EXPECTED["finished"], EXPECTED["state"]


@pytest.fixture
def files(tmp_path):
    """A copy, in the folder where `start_relay` looks. It is dated today, so that nothing is pruned."""
    return shutil.copytree(FILES, tmp_path / "relay", copy_function=shutil.copy)


def test_its_journal_opens():
    path = FILES / "state" / "journals" / f"{FINISHED['match_id']}.rlog"
    verified = relayd_json("verify", path)
    assert (verified["complete"], verified["frames"], verified["digest"]) == (
        True,
        FINISHED["frames"],
        FINISHED["digest"],
    )
    with Journal.open(path) as journal:
        frames = list(journal.frames())
        assert fingerprint(frames) == FINISHED["fingerprint"]
        assert list(journal.frames(from_tick=550)) == frames[550:]
        assert (journal.match.id, journal.match.seed) == (FINISHED["match_id"], FINISHED["seed"])
        assert [command.data for command in journal.match.commands] == [b"pick tank"]
        assert journal.result.reports == dict.fromkeys((1, 2, 3), b"1 won")
        assert [(each.tick, each.value) for each in journal.hashes() if each.player == 3] == [(20, 0xBAD)]


def test_its_live_rooms_are_recovered(start_relay, files):
    relay = start_relay("--secret-file", files / "secret")

    def resume(token):
        moved = replace(ResumeToken.decode(token), address=relay.address)
        return Client(relay.address, resume=moved.encode())

    members = {resume(token): [] for token in (*LIVE["players"], LIVE["spectator"])}
    waiting, kicked = resume(LIVE["waiting"]), resume(LIVE["kicked"])
    play_until(
        members | {waiting: [], kicked: []},
        lambda: (
            (waiting.state, kicked.state) == ("lobby", "closed")
            and all(len(frames) > LIVE["frames"] + 5 for frames in members.values())
        ),
    )
    assert kicked.error.code == "KICKED"
    for client, frames in members.items():
        assert fingerprint(frames[: LIVE["frames"]]) == LIVE["fingerprint"]
        assert client.match.id == LIVE["match_id"]
        assert {seat.player: seat.data for seat in client.match.seats} == {1: "red", 2: "blue", 3: "green"}
    for client in (*members, waiting, kicked):
        client.close()


def test_its_result_is_served_under_its_admin_token_and_still_waits_for_the_backend(start_relay, files):
    relay, name = start_relay("--secret-file", files / "secret"), f"{FINISHED['match_id']}.json"
    token = (FILES / "state" / "admin-token").read_text().strip()
    url = f"http://{relay.admin}/v1/matches/{FINISHED['match_id']}/result"
    served = httpx.get(url, headers={"Authorization": f"Bearer {token}"}, timeout=60, trust_env=False)
    stored = json.loads((FILES / "state" / "results" / name).read_text())
    assert served.raise_for_status().json().items() >= stored.items()
    assert (relay.state_dir / "outbox" / name).exists()


def test_its_spent_tickets_stay_spent():
    net = Simulator(1, secret=(FILES / "secret").read_text())
    net.relay.kill()
    net.relay.wall_clock_error_s = LIVE["stopped_at"] - net.relay.wall_clock()
    for path in (FILES / "state").glob("*/*"):
        net.relay.disk.save(f"{path.parent.name}/{path.name}", path.read_bytes())
    net.relay.start()
    client = net.connect(ticket=LIVE["spent_ticket"])
    net.run_until(lambda: client.state != "connecting")
    assert (client.error.code, "used" in client.error.message) == ("AUTH_FAILED", True)


def test_its_configuration_means_the_same():
    done = run_cli("check-config", "--json", "--config", FILES / "relayd.toml")
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout.replace(f"{FILES}/", "")).items() >= EXPECTED["settings"].items()
