"""What a long 10-player match costs: a restarted player's time to catch up, and the relay's memory.

Every input changes on every tick, which makes the largest log. Exits 1 if a bound is missed.
"""

import gc
import multiprocessing
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path
from types import FunctionType, ModuleType

import click

from relayd import Client
from relayd.testing import Link, LossyProxy, RelayProcess, SimulatedClient, Simulator
from relayd_protocol.handshake import ResumeToken

PLAYERS = 10
TICK_RATE = 30
LINK = Link(rtt_ms=100, loss=0.05)
CATCH_UP_BOUND_S = 5
LATENCY_BOUND = 1.1
"""The others' median latency during the catch-up, over the lower of those before and after it."""
MEMORY_BOUND = 1.1
SPECTATORS = 256
CROWD_BOUND = 2
SLOW_LINK_BOUND = 1.3


def start_match(net: Simulator) -> list[SimulatedClient]:
    def loop(client: Client) -> None:
        for frame in client.poll():
            client.set_input(move_x=frame.tick % 1000)
            if frame.tick % TICK_RATE == client.player:
                client.send_command(b"build")
            if frame.tick % TICK_RATE == 0:
                client.report_hash(frame.tick, frame.digest)

    options = {"min_players": PLAYERS, "tick_rate": TICK_RATE, "grace_s": 600, "max_spectators": SPECTATORS}
    return [
        net.connect(room="room", player=player, options=options, loop=loop, poll_hz=TICK_RATE)
        for player in range(PLAYERS)
    ]


def play_match(net: Simulator, frames: int) -> list[SimulatedClient]:
    players = start_match(net)
    net.run_until(lambda: players[0].stats().frames >= frames, timeout_s=frames / TICK_RATE + 10, step_s=1)
    return players


def relay_bytes(net: Simulator) -> int:
    """The size of every object that the simulated relay holds, but for its disk and its log lines."""
    relay = net.relay
    seen = set(map(id, (relay, relay.monitor, relay.disk, *relay.disk.files.values())))
    waiting, total = [relay.core], 0
    while waiting:
        held = waiting.pop()
        if id(held) not in seen and not isinstance(held, type | ModuleType | FunctionType):
            seen.add(id(held))
            total += sys.getsizeof(held)
            waiting += gc.get_referents(held)
    return total


def mean_relay_bytes(net: Simulator) -> int:
    """Over 256 ticks, in which the records in memory go through their whole cycle twice."""
    sizes = []
    for _ in range(32):
        net.run(8 / TICK_RATE)
        sizes.append(relay_bytes(net))
    return round(statistics.mean(sizes))


def restart_in_simulator(net: Simulator, token: str, frames: int) -> float:
    began, client = net.now, net.connect(resume=token, link=LINK)
    net.run_until(lambda: len(client.frames) >= frames)
    return net.now - began


def bytes_over_needed(
    net: Simulator, token: str, witness: SimulatedClient, link: Link
) -> tuple[float, float]:
    """Restarts a player, until it is level with the witness. Returns the seconds, and all the bytes that
    it was sent over those of the log's records.
    """
    began, client, sizes = net.now, net.connect(resume=token, link=link), []

    def note(data: bytes, address: tuple[str, int], up: bool) -> None:
        if not up and address == client.endpoint.address:
            sizes.append(len(data))

    net.taps.append(note)
    net.run_until(lambda: len(client.frames) >= witness.stats().frames - TICK_RATE, timeout_s=600)
    net.taps.remove(note)
    client.close()
    assert client.match
    return net.now - began, sum(sizes) / sum(map(len, net.journal(client.match.id).reader.records()))


def alone_and_in_a_crowd(net: Simulator, token: str, frames: int, spectators: int) -> tuple[float, float]:
    """A restarted player's seconds to catch up: alone, and when spectators have just begun to."""
    alone_s = restart_in_simulator(net, token, frames)
    crowd = []
    for _ in range(spectators):
        crowd.append(net.connect(room="room", role="spectator"))
        net.run(0.002)
    net.run_until(lambda: all(spectator.match for spectator in crowd))
    return alone_s, restart_in_simulator(net, token, frames)


def resume(address: str, token: str) -> Client:
    return Client(address, resume=replace(ResumeToken.decode(token), address=address).encode())


def restart(relay: str, token: str, frames: int) -> float:
    """Runs in a process of its own. Returns the seconds until it has polled that many frames."""
    with LossyProxy(relay, LINK) as proxy:
        began, cpu_began = time.monotonic(), time.process_time()
        client = resume(proxy.address, token)
        while frames > 0:
            frames -= len(client.poll())
            if client.error:
                raise client.error
        seconds = time.monotonic() - began
    share = (time.process_time() - cpu_began) / seconds
    print(f"the tight loop had {share:.0%} of a core; much under 100% means a busy machine", flush=True)
    return seconds


def play(clients: list[Client], done: Callable[[], bool]) -> list[float]:
    """The milliseconds from sampling each input to polling its frame, until `done`."""
    sampled_at: dict[tuple[Client, int], float] = {}
    latencies = []
    while not done():
        for client in clients:
            frames, now = client.poll(max_frames=1000), time.monotonic()
            if client.error:
                raise client.error
            client.set_input(move_x=int(now * 1000) % 1000)
            for tick, _ in client.pending_inputs():
                sampled_at.setdefault((client, tick), now)
            polled = ((client, frame.tick) for frame in frames)
            latencies += [1000 * (now - sampled_at.pop(key)) for key in polled if key in sampled_at]
        time.sleep(0.002)
    return latencies


def after(seconds: float) -> Callable[[], bool]:
    end = time.monotonic() + seconds
    return lambda: time.monotonic() >= end


def spin(seconds: float) -> None:
    """Loads the machine as the tight loop does, so that the comparison shows the relay's part alone."""
    done = after(seconds)
    while not done():
        pass


@click.group(help=__doc__)
def main() -> None:
    pass


@main.command()
@click.option("--minutes", default=10.0, show_default=True)
def speed(minutes: float) -> None:
    """Plays the match in the simulator, hands it to a real relay, and restarts one player there."""
    frames, net = round(minutes * 60 * TICK_RATE), Simulator()
    token, *other_tokens = (str(client.resume_token) for client in play_match(net, frames))
    print(f"{frames} frames over {LINK}")
    print(f"in virtual time, where computing is free: {restart_in_simulator(net, token, frames):.2f} s")
    net.relay.stop()
    pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
    with tempfile.TemporaryDirectory() as folder, pool:
        for name in net.relay.disk.files:
            path = Path(folder, "state", name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(net.relay.disk.load(name))
        pool.submit(int).result()
        with RelayProcess(Path(folder)) as relay:
            others = [resume(relay.address, each) for each in other_tokens]
            play(others, lambda: all(client.stats().inputs_sent > 60 for client in others))
            play(others, after(15))  # their own catching up has raised their lead, which falls slowly
            before = play(others, pool.submit(spin, 5).done)
            restarted = pool.submit(restart, relay.address, token, frames)
            during = play(others, restarted.done)
            later = play(others, pool.submit(spin, 5).done)
    print(f"over real sockets: {restarted.result():.2f} s (bound {CATCH_UP_BOUND_S} s)")
    for name, latencies in (("before", before), ("during", during), ("after", later)):
        cuts = statistics.quantiles(latencies, n=100)
        print(f"the others' latency on loopback, {name}: median {cuts[49]:.1f} ms, p99 {cuts[98]:.1f} ms")
    ratio = statistics.median(during) / min(statistics.median(before), statistics.median(later))
    print(f"ratio of the medians: {ratio:.2f} (bound {LATENCY_BOUND})")
    sys.exit(restarted.result() > CATCH_UP_BOUND_S or ratio > LATENCY_BOUND)


@main.command()
@click.option("--minutes", default=5.0, show_default=True)
def crowd(minutes: float) -> None:
    """Compares a player's catch-up alone with one beside spectators who catch up too, in the simulator."""
    frames, net = round(minutes * 60 * TICK_RATE), Simulator()
    token = str(play_match(net, frames)[0].resume_token)
    alone_s, crowded_s = alone_and_in_a_crowd(net, token, frames, SPECTATORS)
    print(f"{frames} frames: {alone_s:.2f} s alone, {crowded_s:.2f} s beside {SPECTATORS} spectators")
    print(f"ratio: {crowded_s / alone_s:.2f} (bound {CROWD_BOUND})")
    sys.exit(crowded_s / alone_s > CROWD_BOUND)


@main.command()
@click.option("--minutes", default=2.0, show_default=True)
@click.option("--queue-ms", "queues_ms", multiple=True, default=(20.0, 50.0, 200.0, 1000.0, 10_000.0))
def slow_link(minutes: float, queues_ms: tuple[float, ...]) -> None:
    """Compares the bytes sent to a player who catches up at 200 kbit/s with the log's, in the simulator."""
    ratios = []
    for loss in (0, 0.05):
        for queue_ms in queues_ms:
            net = Simulator()
            crashed, witness, *_ = play_match(net, round(minutes * 60 * TICK_RATE))
            link = Link(rtt_ms=100, jitter_ms=10, loss=loss, rate_kbps=200, queue_ms=queue_ms)
            seconds, ratio = bytes_over_needed(net, str(crashed.resume_token), witness, link)
            print(f"loss {loss:.0%}, queue {queue_ms:g} ms: {ratio:.2f} times the bytes, {seconds:.1f} s")
            ratios.append(ratio)
    print(f"the most: {max(ratios):.2f} (bound {SLOW_LINK_BOUND})")
    sys.exit(max(ratios) > SLOW_LINK_BOUND)


@main.command()
@click.option("--minutes", default=60.0, show_default=True)
def memory(minutes: float) -> None:
    """Compares what the relay holds at the end of the first minute and of the last, in the simulator."""
    net = Simulator()
    start_match(net)
    began, sizes = net.now, []
    for minute in (1, minutes):
        net.run(began + 60 * minute - net.now)
        sizes.append(mean_relay_bytes(net))
        print(f"minute {minute:g}: {sizes[-1]} bytes", flush=True)
    print(f"ratio: {sizes[1] / sizes[0]:.2f} (bound {MEMORY_BOUND})")
    sys.exit(sizes[1] / sizes[0] > MEMORY_BOUND)


if __name__ == "__main__":
    main()
