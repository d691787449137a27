"""A real redis-server, and real relays that share it, on loopback."""

import itertools
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from urllib.parse import quote

import httpx
import pytest

from relayd.testing import RelayProcess
from tests.support import need

TOKEN = "the admin token that the nodes of a test fleet share"


def wait_for(condition, timeout_s=60):
    give_up_at = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < give_up_at, "the condition never held"
        time.sleep(0.05)
    return value


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class RedisServer:
    """Saves nothing, so it restarts empty, on the same port."""

    def __init__(self, folder, *arguments, tls=False):
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}"
        ports = ("--port", 0, "--tls-port", self.port) if tls else ("--port", self.port)
        self._log = folder / f"redis-{self.port}.log"
        self._command = [need("redis-server"), "--bind", "127.0.0.1", *ports, "--save", "", "--dir", folder]
        self._command += arguments
        self.start()

    def start(self):
        with self._log.open("wb") as log:
            self.process = subprocess.Popen([*map(str, self._command)], stdout=log)
        wait_for(lambda: "Ready to accept" in self._log.read_text() or self.process.poll() is not None)
        assert self.process.poll() is None, self._log.read_text()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def cli(self, *words):
        command = [need("redis-cli"), "-p", str(self.port), *words]
        return subprocess.run(command, capture_output=True, text=True, timeout=60, check=True).stdout

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()


class RealFleet:
    def __init__(self, folder, stack, size, arguments):
        self.redis = stack.enter_context(RedisServer(folder))
        self.token_file = folder / "admin-token"
        self.token_file.write_text(TOKEN)
        self._shared = ("--directory", self.redis.url, "--admin-token-file", self.token_file, *arguments)
        self._folder, self._stack = folder, stack
        self._http = stack.enter_context(
            httpx.Client(headers={"Authorization": f"Bearer {TOKEN}"}, timeout=60, trust_env=False)
        )
        self._numbers = itertools.count()
        self.nodes = []
        with ThreadPoolExecutor() as pool:
            list(pool.map(lambda _: self.add_node(), range(size)))

    def add_node(self, *arguments, **keywords):
        folder = self._folder / f"node-{next(self._numbers)}"
        node = RelayProcess(folder, *map(str, self._shared + arguments), **keywords)
        self.nodes.append(self._stack.enter_context(node))
        return node

    def at(self, address):
        return next(node for node in self.nodes if node.address == address)

    def other_than(self, address):
        return next(node for node in self.nodes if node.address != address)

    def admin(self, node, method, path, **keywords):
        return self._http.request(method, f"http://{node.admin}{path}", **keywords)

    def create_room(self, room, **options):
        """Returns the address of the node where it opened."""
        response = self.admin(self.nodes[0], "PUT", f"/v1/rooms/{quote(room, safe='')}", json=options)
        return response.raise_for_status().json()["address"]


@pytest.fixture
def start_fleet(tmp_path):
    """`start_fleet(size, *arguments)`; the arguments go to every `relayd serve`."""
    with ExitStack() as stack:
        yield lambda size, *arguments: RealFleet(tmp_path, stack, size, arguments)
