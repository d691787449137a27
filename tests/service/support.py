"""An operator's view of a real relay, and real players to keep it busy."""

import json
import os
import secrets
import ssl
import subprocess
import sys
import time
from contextlib import contextmanager

import httpx
from click.testing import CliRunner
from prometheus_client.parser import text_string_to_metric_families

from relayd import Client
from relayd.cli import main
from relayd_protocol.tickets import mint_ticket
from tests.support import play_until

PATIENT = {"offline_after_s": 60}
"""So that a loaded machine marks nobody offline."""
_NO_TLS = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # spares each request the loading of every root certificate


def request(relay, method, path, token=None, **keywords):
    headers = {"authorization": f"Bearer {token or relay.admin_token}"} if token != "" else {}
    url = f"http://{relay.admin}{path}"
    return httpx.request(
        method, url, headers=headers, timeout=60, trust_env=False, verify=_NO_TLS, **keywords
    )


def metric(relay, name, **labels):
    families = text_string_to_metric_families(request(relay, "GET", "/metrics", token="").text)
    samples = (sample for family in families for sample in family.samples)
    return sum(each.value for each in samples if each.name == f"relayd_{name}" and each.labels == labels)


def problems(relay):
    response = request(relay, "GET", "/health/ready", token="")
    assert response.status_code == (503 if response.json()["problems"] else 200)
    return set(response.json()["problems"])


def logged(relay, event):
    """The lines of one event, from a relay started with --log-format json."""
    lines = map(json.loads, relay.log_file.read_text().split("\n")[:-1])
    return [line for line in lines if line["event"] == event]


def wait_for(condition, players=None):
    """Returns the condition's first true value. It is asked only a few times a second."""
    give_up_at = time.monotonic() + 60
    while not (value := condition()):
        assert time.monotonic() < give_up_at
        again_at = time.monotonic() + 0.1
        play_until(players.frames if players else {}, lambda at=again_at: time.monotonic() > at)
    return value


def ticket(secret, player, room, **options):
    return mint_ticket(secret, player, jti=secrets.token_hex(8), now=time.time(), room=room, options=options)


def refusal(relay, **keywords):
    """The code that a new client is closed with."""
    client = Client(relay.address, **keywords)
    play_until({client: []}, lambda: client.state != "connecting")
    client.close()
    return client.error and client.error.code


def cli(*arguments, env=None):
    return CliRunner().invoke(main, list(map(str, arguments)), env=env, catch_exceptions=False)


@contextmanager
def launched(*command, env=None, stdout=subprocess.PIPE, **keywords):
    """A process that RelayProcess cannot start, killed at the end."""
    env = {name: value for name, value in os.environ.items() if not name.startswith("RELAYD_")} | (env or {})
    with subprocess.Popen(list(map(str, command)), env=env, stdout=stdout, **keywords) as process:
        try:
            yield process
        finally:
            process.kill()


def serve_command(folder, *python_arguments):
    start = python_arguments or ("-m", "relayd")
    return sys.executable, *start, "serve", "--admin", "127.0.0.1:0", "--state-dir", folder / "state"


class Players:
    """Clients in one room, numbered from 1 in join order. Player 1 leads."""

    def __init__(self, address, count=2, room="duel", secret=None, **options):
        options = {"min_players": count} | PATIENT | options
        self.frames = {}
        for player in range(1, count + 1):
            if secret:
                client = Client(address, ticket=ticket(secret, player, room, **options))
            else:
                client = Client(address, room=room, player=player, options=options)
            client.set_input(move_x=player)
            self.frames[client] = []
            if player == 1:
                self.until(lambda first=client: first.state != "connecting")
        self.clients = list(self.frames)
        self.leader = self.clients[0]

    def until(self, condition):
        play_until(self.frames, condition)

    def play(self, ticks=5):
        """Until all have that many frames more than the furthest has now. All must hold the same ones."""
        goal = max(map(len, self.frames.values())) + ticks
        self.until(lambda: min(map(len, self.frames.values())) >= goal)
        first, *others = (frames[:goal] for frames in self.frames.values())
        assert [frame.tick for frame in first] == list(range(goal))
        assert all(frames == first for frames in others)
        return self

    def end(self):
        self.leader.end()
        self.until(lambda: all(client.result for client in self.clients))
        self.close()
        return self.leader.result

    def close(self):
        for client in self.clients:
            client.close()
        self.frames = {}
