"""Measures journals: size, verifying, seeking, length, recovery and slow syncs. Exits 1 on a miss."""

import argparse
import io
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from random import Random

from relayd import Client, Input, Journal
from relayd.core.hosting.members import Member
from relayd.core.monitor import Monitor
from relayd.core.room.log import RoomLog
from relayd.core.storage.keys import Signed
from relayd.core.storage.store import Store
from relayd.core.storage.writer import CHECKPOINT_EVERY
from relayd.daemon.state.disk import StateDirectory
from relayd.testing import RelayProcess
from relayd_protocol.codes import EventKind, Reason, Role
from relayd_protocol.events import Opened, Running, Started
from relayd_protocol.frames import chain_digest, encode_frame
from relayd_protocol.handshake import ResumeToken
from relayd_protocol.model import Event, Stats
from relayd_protocol.options import settle_options
from relayd_protocol.state import RoomState

PLAYERS = range(1, 11)
TICK_RATE = 30
HOUR_TICKS = 3600 * TICK_RATE
TICKS_PER_CHANGE = TICK_RATE // 5
MISSED = 0.005
ROOMS = 100
# A child's own rusage would start from this process's peak, so it reports the kernel's mark for itself.
VERIFY = """
import atexit, sys
atexit.register(lambda: print(next(line for line in open("/proc/self/status") if "VmHWM" in line)))
from relayd.cli import main
main(["verify", "--json", sys.argv[1]])
"""
SLOW_SYNC_ROOMS = 250
RESUMED_ROOMS = 10
"""With every player in this one process, the time would be that of the clients."""
SYNC_S = 0.02
# The relay imports it as sitecustomize. The lock makes it a disk that gains nothing from syncs that overlap.
SLOW_DISK = """
import os, pathlib, threading, time
delay_s, disk, fsync = float(os.environ["SYNC_S"]), threading.Lock(), os.fsync

def slow_fsync(fd):
    with disk:
        time.sleep(delay_s)
    fsync(fd)
    pathlib.Path(__file__).with_name("slowed").touch()

os.fsync = os.fdatasync = slow_fsync
"""

Figure = tuple[str, float, str, float]
"""Its name, value, unit and upper bound."""


def write_match(store: Store, ticks: int, random: Random) -> str:
    """A live match's journal and keys, through the relay's own log and store. Returns its id."""
    match_id = random.randbytes(16).hex()
    log = RoomLog(state := RoomState(), store.create(match_id, random.randbytes(16)))
    log.emit(Opened(match_id, 0, match_id, settle_options({"min_players": len(PLAYERS)})))
    for player in PLAYERS:
        log.emit(Event(EventKind.JOINED, player, Reason.JOINED))
    for event in (Event(EventKind.LEADER, 1, Reason.JOINED), Started(1), Running()):
        log.emit(event)
    while log.waiting:
        log.append()
    held = {player: Input(player).encode() for player in PLAYERS}
    for tick in range(ticks):
        for player in PLAYERS[tick % TICKS_PER_CHANGE :: TICKS_PER_CHANGE]:
            held[player] = held[player][:4] + random.randbytes(6)
        inputs = [each for each in held.values() if random.random() > MISSED]
        digest = chain_digest(state.digest, tick, inputs)
        frame = encode_frame(state.inputs, inputs, digest)
        state.take_frame(inputs, digest)
        log.append(frame)
        if state.records % CHECKPOINT_EVERY == 0:
            log.journal.checkpoint(state, Stats())
    secrets = {player: (random.randbytes(16), random.randbytes(32)) for player in PLAYERS}
    members = [
        Member(member, key, member, match_id, Role.PLAYER, player, state.seats[player].number)
        for player, (member, key) in secrets.items()
    ]
    store.save_members(match_id, [member.to_json() for member in members], Signed.BOTH)
    return match_id


def write_matches(root: Path, count: int, ticks: int) -> list[Path]:
    disk, random = StateDirectory(root), Random(1)
    store = Store(disk, Monitor())
    paths = [root / "journals" / f"{write_match(store, ticks, random)}.rlog" for _ in range(count)]
    store.close()
    disk.close()
    return paths


def verify(path: Path, ticks: int) -> tuple[float, float]:
    """The CPU seconds of the whole command, and its peak memory in MB."""
    before = os.times()
    done = subprocess.run([sys.executable, "-c", VERIFY, path], capture_output=True, text=True, check=True)
    after = os.times()
    verdict, peak = done.stdout.splitlines()[:2]
    assert json.loads(verdict)["frames"] == ticks
    return sum(after[2:4]) - sum(before[2:4]), int(peak.split()[1]) / 1000


def slowest_seek_ms(path: Path, ticks: int) -> float:
    times = []
    for tick in (0, ticks - 1, *Random(2).sample(range(ticks), 200)):
        began = time.process_time()
        with Journal.open(path) as journal:
            assert next(journal.frames(from_tick=tick)).tick == tick
        times.append(time.process_time() - began)
    return max(times) * 1000


def reading(folder: Path) -> Iterator[Figure]:
    (hour,) = write_matches(folder / "hour", 1, HOUR_TICKS)
    seconds, memory = verify(hour, HOUR_TICKS)
    yield "one hour: size", hour.stat().st_size / 1e6, "MB", 6
    yield "one hour: relayd verify, CPU", seconds, "s", 3
    yield "one hour: slowest open at a tick, CPU", slowest_seek_ms(hour, HOUR_TICKS), "ms", 50
    (long,) = write_matches(folder / "ten", 1, 10 * HOUR_TICKS)
    long_seconds, long_memory = verify(long, 10 * HOUR_TICKS)
    yield "ten hours: verify's CPU against one hour's", long_seconds / seconds, "x", 11
    yield f"ten hours: verify's memory against {memory:.0f} MB", long_memory / memory, "x", 1.05
    yield "ten hours: slowest open at a tick, CPU", slowest_seek_ms(long, 10 * HOUR_TICKS), "ms", 50


def recovery(folder: Path) -> Iterator[Figure]:
    # Each journal ends just short of a checkpoint, which is the most that recovery ever reads.
    journals = write_matches(folder / "state", ROOMS, 8 * CHECKPOINT_EVERY - 4)
    for death in ("SIGKILL", "SIGTERM"):
        began = time.monotonic()
        with RelayProcess(folder) as relay:
            yield f"{ROOMS} rooms after {death}: launch to listening", time.monotonic() - began, "s", 2
            on_cpu_ns = Path(f"/proc/{relay.process.pid}/schedstat").read_text().split()[0]
            yield "  of which CPU", int(on_cpu_ns) / 1e9, "s", 2
            relay.stop()
        assert all(Journal(io.BytesIO(path.read_bytes())).reader.tail().shut_down for path in journals)


def poll_until_all_get_a_frame(clients: list[Client]) -> None:
    waiting, give_up_at = set(clients), time.monotonic() + 30
    while waiting:
        assert time.monotonic() < give_up_at, {str(client.error) for client in waiting}
        waiting -= {client for client in waiting if client.poll(max_frames=1000)}
        time.sleep(0.003)


def resuming(folder: Path) -> Iterator[Figure]:
    with RelayProcess(folder) as relay:
        options = {"min_players": len(PLAYERS)}
        clients = [Client(relay.address, room="room", player=player, options=options) for player in PLAYERS]
        poll_until_all_get_a_frame(clients)
        times = []
        for _ in range(5):
            relay.kill()
            for client in clients:
                client.poll(max_frames=1000)
            relay.start()
            began = time.monotonic()
            # Twice, since the first may be a frame that the dead relay journaled and did not send.
            poll_until_all_get_a_frame(clients)
            poll_until_all_get_a_frame(clients)
            times.append(time.monotonic() - began)
    yield f"listening to play, worst of 5 (median {statistics.median(times):.2f})", max(times), "s", 2


def leave_sealed_rooms(folder: Path, rooms: int) -> dict[str, int]:
    """Running matches, left by SIGTERM. Returns some of their tokens, each with its match's next tick."""
    options = {"min_players": 1, "offline_after_s": 1, "grace_s": 600, "empty_timeout_s": 600}
    tokens = {}
    with RelayProcess(folder) as relay:
        for first in range(0, rooms, RESUMED_ROOMS):
            batch = range(first, min(first + RESUMED_ROOMS, rooms))
            clients = [Client(relay.address, room=str(room), player=1, options=options) for room in batch]
            poll_until_all_get_a_frame(clients)
            for client in clients:
                assert client.match and client.resume_token
                tokens[client.match.id] = client.resume_token
                client.close()
        relay.stop()
    assert len(os.listdir(relay.state_dir / "live")) == rooms
    next_ticks = {}
    # Spread over the order of recovery, and with its last room.
    for match_id in sorted(tokens, reverse=True)[:: max(rooms // RESUMED_ROOMS, 1)]:
        with Journal.open(relay.journal(match_id)) as journal:
            next_ticks[tokens[match_id]] = journal.reader.tail().state.tick
    return next_ticks


def launch_to_play_s(folder: Path, next_ticks: dict[str, int], sync_s: float) -> float:
    """On a copy of the state directory, until each token's player has a frame of the new process."""
    with tempfile.TemporaryDirectory() as name:
        shutil.copytree(folder / "state", (copy := Path(name)) / "state")
        (copy / "sitecustomize.py").write_text(SLOW_DISK)
        began = time.monotonic()
        with RelayProcess(copy, env={"PYTHONPATH": name, "SYNC_S": str(sync_s)}) as relay:
            clients = []
            for token, tick in next_ticks.items():
                moved = replace(ResumeToken.decode(token), address=relay.address)
                clients.append(Client(relay.address, resume=moved.encode(), from_tick=tick))
            poll_until_all_get_a_frame(clients)
            taken_s = time.monotonic() - began
        for client in clients:
            client.close()
        assert (copy / "slowed").exists(), "the relay synced nothing through the slow disk"
    return taken_s


def slow_syncs(folder: Path, rooms: int = SLOW_SYNC_ROOMS, rounds: int = 5) -> Iterator[Figure]:
    next_ticks = leave_sealed_rooms(folder, rooms)
    times = [[launch_to_play_s(folder, next_ticks, sync_s) for sync_s in (0, SYNC_S)] for _ in range(rounds)]
    fast_s, slow_s = map(statistics.median, zip(*times, strict=True))
    yield f"{rooms} rooms to play: {slow_s:.2f} s, less {fast_s:.2f} s undelayed", slow_s - fast_s, "s", 1


def main() -> int:
    parts = {part.__name__: part for part in (reading, recovery, resuming, slow_syncs)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts)
    only, missed = parser.parse_args().only, False
    for part in [parts[only]] if only else parts.values():
        with tempfile.TemporaryDirectory() as folder:
            for name, value, unit, bound in part(Path(folder)):
                missed |= value > bound
                verdict = "MISSED" if value > bound else "ok"
                print(f"{name:50}{value:8.2f} {unit:3} at most {bound:<5g}{verdict}", flush=True)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
