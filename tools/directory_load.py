"""Measures what a join costs a fleet's directory: calls, bytes sent, and the server's CPU time.

Starts redis-server and three relays on loopback, and sends ticketed quick joins through random nodes.
"""

import argparse
import json
import random
import subprocess
import time
from collections.abc import Callable

from relayd import Client
from relayd.testing import RelayProcess
from relayd_protocol.tickets import mint_ticket
from tools.crowd import SECRET, nodes, redis_server

NODES = 3
ROOM_SIZE = 10


def read_server(port: int) -> dict[str, float]:
    text = subprocess.check_output(["redis-cli", "-p", str(port), "info", "everything"], text=True)
    info = dict(line.split(":", 1) for line in text.splitlines() if ":" in line)
    return {
        "calls": float(info["cmdstat_evalsha"].split(",")[0].removeprefix("calls=")),
        "request_bytes": float(info["total_net_input_bytes"]),
        "server_cpu_ms": 1000 * (float(info["used_cpu_sys"]) + float(info["used_cpu_user"])),
    }


def join_all(relays: list[RelayProcess], players: int) -> None:
    options = {"min_players": ROOM_SIZE, "tick_rate": 1, "offline_after_s": 600}
    for player in range(players):
        ticket = mint_ticket(SECRET, player, jti=str(player), now=time.time())
        client = Client(random.choice(relays).address, ticket=ticket, options=options)
        while client.state == "connecting":
            time.sleep(0.002)
            client.pump()
        if client.error:
            raise client.error
        client.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--players", type=int, default=600)
    players = parser.parse_args().players
    with redis_server() as port, nodes(NODES, port) as relays:

        def measure(work: Callable[[], None]) -> tuple[dict[str, float], float]:
            before, began = read_server(port), time.monotonic()
            work()
            after = read_server(port)
            return {name: after[name] - before[name] for name in after}, time.monotonic() - began

        idle, idle_s = measure(lambda: time.sleep(5))
        busy, busy_s = measure(lambda: join_all(relays, players))
    per_join = {name: round((busy[name] - idle[name] * busy_s / idle_s) / players, 2) for name in busy}
    print(
        json.dumps({"calls_per_idle_node_s": round(idle["calls"] / idle_s / NODES, 2), "per_join": per_join})
    )


if __name__ == "__main__":
    main()
