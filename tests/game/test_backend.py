"""The example backend, as a process of its own, with a real relay."""

import base64
import hmac
import json
import re
import sqlite3
import subprocess
import sys
import time
from contextlib import closing

import httpx
import pytest

from relayd import Client
from tests.support import ROOT, SECRET, play_until


class Backend:
    def __init__(self, process, database):
        self.process, self.database = process, database
        self.url = next(found[0] for line in process.stderr if (found := re.search(r"http://[\d.:]+", line)))

    def post(self, path, **keywords):
        return httpx.post(self.url + path, timeout=60, trust_env=False, **keywords)

    def deliver(self, body, secret=SECRET, age_s=0):
        sent_at = str(int(time.time()) - age_s)
        digest = hmac.digest(secret.encode(), f"m.{sent_at}.{body}".encode(), "sha256")
        signatures = f"v1,AAAA v1,{base64.b64encode(digest).decode()}"
        headers = {"webhook-id": "m", "webhook-timestamp": sent_at, "webhook-signature": signatures}
        return self.post("/results", content=body, headers=headers).status_code

    def results(self):
        with closing(sqlite3.connect(self.database)) as database:
            return [json.loads(result) for (result,) in database.execute("SELECT result FROM results")]


@pytest.fixture
def backend(secret_file, tmp_path):
    database = tmp_path / "backend.sqlite"
    arguments = "--secret-file", secret_file, "--port", "0", "--database", database
    command = sys.executable, "-m", "examples.backend", *arguments
    with subprocess.Popen(
        command, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            yield Backend(process, database)
        finally:
            process.kill()


def test_its_tickets_open_a_match_whose_result_comes_back(backend, start_relay, secret_file):
    relay = start_relay("--secret-file", secret_file, "--results-url", backend.url + "/results")
    tickets = [
        backend.post("/tickets", params={"room": "duel", "name": name}).text for name in ("Ada", "Zoë")
    ]
    with (
        Client(relay.address, ticket=tickets[0]) as first,
        Client(relay.address, ticket=tickets[1]) as second,
    ):
        clients = {first: [], second: []}
        play_until(clients, lambda: all(clients.values()))
        for client in clients:
            client.report_result(b"a draw")
        play_until(clients, lambda: first.result and second.result and backend.results())

    (result,) = backend.results()
    assert (result["match_id"], result["room"], result["agreed"]) == (first.match.id, "duel", True)
    assert {seat["player"]: seat["data"] for seat in result["seats"]} == {1: "Ada", 2: "Zoë"}


def test_it_takes_a_result_once_and_only_with_a_fresh_signature(backend):
    assert backend.post("/tickets").status_code == 400
    assert backend.post("/results", content="{}").status_code == 401
    assert backend.deliver('{"try": 1}', secret="another secret") == 401
    assert backend.deliver('{"try": 2}', age_s=400) == 401
    assert [backend.deliver('{"try": 3}'), backend.deliver('{"try": 4}')] == [204, 204]
    assert backend.results() == [{"try": 3}]
    backend.process.kill()
    assert backend.process.stdout.read() == '{"try": 3}\n'
