"""Input latency and bandwidth of a 10-player room at 30 Hz, in the simulator's virtual time.

Latency runs from the poll that samples an input to the poll that returns its frame.
Exits 1 if a bound is missed.
"""

import statistics
import sys
from collections.abc import Callable
from random import Random
from typing import NamedTuple

import click

from relayd.testing import Link, SimulatedClient, Simulator

PLAYERS = 10
TICK_RATE = 30
WARM_UP_S = 5


class Latency(NamedTuple):
    median_ms: float
    p99_ms: float
    missed: float


LATENCY_BOUNDS = {0.0: Latency(122, 145, 0.001), 0.05: Latency(135, 190, 0.005), 0.2: Latency(160, 300, 0.02)}
"""By loss each way."""
BYTES_BOUNDS = {5: 90, TICK_RATE: 190}
"""By how often each input changes, a second."""


def start_match(
    net: Simulator, loop: Callable[[SimulatedClient], None], poll_hz: float | None = None
) -> list[SimulatedClient]:
    options = {"min_players": PLAYERS, "tick_rate": TICK_RATE}
    clients = [
        net.connect(room="room", player=player, options=options, loop=loop, poll_hz=poll_hz)
        for player in range(1, PLAYERS + 1)
    ]
    net.run_until(lambda: all(client.state == "running" for client in clients))
    net.run(WARM_UP_S)
    return clients


def measure_latency(loss: float, seconds: float, poll_hz: float | None = None, seed: int = 1) -> Latency:
    net = Simulator(seed, Link(rtt_ms=100, jitter_ms=10, loss=loss))
    sampled_at: dict[tuple[int, int], float] = {}
    latencies_ms: list[float | None] = []

    def loop(client: SimulatedClient) -> None:
        frames = client.poll()
        if (player := client.player) is None:
            return
        for frame in frames:
            at = sampled_at.pop((player, frame.tick), 0)
            latencies_ms.append((net.now - at) * 1000 if frame.input(player) else None)
        for tick, _ in client.pending_inputs():
            sampled_at.setdefault((player, tick), net.now)

    start_match(net, loop, poll_hz)
    latencies_ms.clear()
    net.run(seconds)
    made = [each for each in latencies_ms if each is not None]
    percentiles = statistics.quantiles(made, n=100)
    return Latency(percentiles[49], percentiles[98], 1 - len(made) / len(latencies_ms))


def measure_bytes(changes_per_s: float, seconds: float, seed: int = 1) -> float:
    """UDP payload that a player receives for each tick, on a link without loss."""
    net, random = Simulator(seed, Link(rtt_ms=100, jitter_ms=10)), Random(seed)
    sampled: dict[SimulatedClient, int] = {}

    def loop(client: SimulatedClient) -> None:
        client.poll()
        # Each input is set as soon as the one before it has been sampled.
        if sampled.get(client) != (sent := client.stats().inputs_sent):
            sampled[client] = sent
            if random.random() < changes_per_s / TICK_RATE:
                client.set_input(sent % 30_000, random.randrange(-30_000, 30_000), sent % 7)

    clients = start_match(net, loop)
    before = [client.stats() for client in clients]
    net.run(seconds)
    spans = list(zip(before, (client.stats() for client in clients), strict=True))
    received = sum(end.bytes_received - start.bytes_received for start, end in spans)
    return received / sum(end.frames - start.frames for start, end in spans)


@click.command(help=__doc__)
@click.option("--seconds", default=120.0, help="Of virtual time, for each row.")
@click.option("--poll-hz", type=float, help="Poll at this rate, not whenever there is work. No bounds apply.")
@click.option("--seed", default=1)
def main(seconds: float, poll_hz: float | None, seed: int) -> None:
    within = True
    click.echo("loss  median ms (bound)  p99 ms (bound)  missed (bound)")
    for loss, bound in LATENCY_BOUNDS.items():
        got = measure_latency(loss, seconds, poll_hz, seed)
        within &= bool(poll_hz) or all(value <= most for value, most in zip(got, bound, strict=True))
        click.echo(
            f"{loss:4.0%}  {got.median_ms:11.1f} ({bound.median_ms})  {got.p99_ms:8.1f} ({bound.p99_ms})"
            f"  {got.missed:7.2%} ({bound.missed:.1%})"
        )
    click.echo("\nchanges/s  bytes a tick (bound)")
    for changes_per_s, most in BYTES_BOUNDS.items():
        size = measure_bytes(changes_per_s, seconds, seed)
        within &= size <= most
        click.echo(f"{changes_per_s:9}  {size:12.1f} ({most})")
    sys.exit(0 if within else 1)


if __name__ == "__main__":
    main()
