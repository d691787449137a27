"""What the service costs at idle, how ticks fare under a flood of scrapes, and how long a stop takes.

python tools/service_load.py [ARGUMENTS FOR SERVE]
"""

import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path
from tempfile import TemporaryDirectory

from relayd.bots.scrape import Scrape
from relayd.testing import RelayProcess

SECONDS = 10
SCRAPERS = 32
ROOMS = 400
CPU = "relayd_process_cpu_seconds_total"


def idle(relay: RelayProcess) -> None:
    before = Scrape.take(relay.admin)
    time.sleep(3 * SECONDS)
    after = Scrape.take(relay.admin)
    print(f"start-up: {before[CPU]:.2f} s of CPU")
    print(f"idle: {(after - before)[CPU] / (3 * SECONDS):.2%} of a core")
    print(f"idle: {after['relayd_process_resident_memory_bytes'] / 1e6:.0f} MB resident")


def lateness_ms(relay: RelayProcess, scrapers: int) -> tuple[float, int]:
    """The 99th percentile during one match at 120 Hz, and the scrapes that were answered."""
    options = "--ticks", str(120 * SECONDS), "--options", '{"tick_rate": 120}'
    command = sys.executable, "-m", "relayd", "bot", relay.address, *options
    before = Scrape.take(relay.admin)
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as bots, ThreadPoolExecutor(SCRAPERS) as pool:

        def scrape(_: int) -> int:
            answered = 0
            with closing(HTTPConnection(relay.admin)) as connection:
                while bots.poll() is None:
                    connection.request("GET", "/metrics")
                    answered += bool(connection.getresponse().read())
            return answered

        answered = sum(pool.map(scrape, range(scrapers)))
    spent = Scrape.take(relay.admin) - before
    return spent.quantile("relayd_tick_lateness_seconds", 0.99) * 1000, answered


def stop(relay: RelayProcess) -> None:
    with closing(HTTPConnection(relay.admin)) as connection:
        for room in range(ROOMS):
            connection.request(
                "PUT", f"/v1/rooms/{room}", headers={"authorization": f"Bearer {relay.admin_token}"}
            )
            answer = connection.getresponse()
            assert answer.read() and answer.status == 200
    began = time.monotonic()
    assert relay.stop() == 0
    print(f"stop with {ROOMS} rooms: {time.monotonic() - began:.2f} s")


if __name__ == "__main__":
    arguments = ("--max-player-ticks", "1000000", *sys.argv[1:])
    with TemporaryDirectory() as folder, RelayProcess(Path(folder), *arguments) as relay:
        idle(relay)
        (quiet, _), (flooded, answered) = lateness_ms(relay, 0), lateness_ms(relay, SCRAPERS)
        print(f"tick lateness p99: {quiet:.2f} ms")
        print(
            f"tick lateness p99 under {answered} scrapes: {flooded:.2f} ms, {flooded / quiet:.1f} times that"
        )
        stop(relay)
