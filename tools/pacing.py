"""How evenly `poll(paced=True)` hands out frames, and what delay it adds. Runs in the simulator.

    python tools/pacing.py [--seeds N] [--seconds S]

Each seed is played twice, paced and not. Pacing changes nothing on the wire, so a frame's added delay is
the difference between its two times. Exits 1 if a case misses its bound.
"""

import argparse
import sys
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean, quantiles

from relayd.testing import Link, SimulatedClient, Simulator

BAD_LINK = Link(rtt_ms=100, jitter_ms=20, loss=0.05)
CLEAN_LINK = Link(rtt_ms=100)
EVEN_TICKS = 1.5


@dataclass(frozen=True)
class Case:
    name: str
    link: Link
    tick_rate: int = 30
    poll_hz: float = 60
    drift: float = 0
    most_added_ticks: float | None = None
    """With it, the case is bound to this mean delay and to 99% of even frames."""


@dataclass(frozen=True)
class Figures:
    even: float
    """The share of frames that came within one and a half tick periods of the one before."""
    even_unpaced: float
    added_ticks: float
    added_ticks_p99: float


CASES = (
    Case("clean", CLEAN_LINK, most_added_ticks=1),
    Case("jitter and loss", BAD_LINK, most_added_ticks=2),
    Case("  59.94 polls a second", BAD_LINK, poll_hz=59.94, most_added_ticks=2),
    Case("  clock 1% fast", BAD_LINK, drift=0.01, most_added_ticks=2),
    Case("  clock 1% slow", BAD_LINK, drift=-0.01, most_added_ticks=2),
    Case("  144 polls a second", BAD_LINK, poll_hz=144, most_added_ticks=2),
    Case("  10 ticks a second", BAD_LINK, tick_rate=10, most_added_ticks=2),
    Case("  60 ticks, 144 polls", BAD_LINK, tick_rate=60, poll_hz=144),
    Case("200 ± 50 ms, 20% loss", Link(rtt_ms=200, jitter_ms=50, loss=0.2)),
)


def frame_times(case: Case, seed: int, seconds: float, paced: bool) -> list[float]:
    """When `poll` returned each frame, in tick periods of the game's own clock."""
    net, times = Simulator(seed, case.link), list[float]()

    def loop(client: SimulatedClient) -> None:
        times.extend(net.now * (1 + case.drift) * case.tick_rate for _ in client.poll(paced=paced))

    options = {"min_players": 1, "tick_rate": case.tick_rate}
    net.connect(room="pacing", player=1, options=options, poll_hz=case.poll_hz, drift=case.drift, loop=loop)
    net.run(seconds)
    return times


def measure(case: Case, seeds: int, seconds: float) -> Figures:
    paced = [frame_times(case, seed, seconds, True) for seed in range(seeds)]
    unpaced = [frame_times(case, seed, seconds, False) for seed in range(seeds)]
    runs = zip(paced, unpaced, strict=True)
    added = [late - soon for run in runs for late, soon in zip(*run, strict=False)]
    return Figures(_even(paced), _even(unpaced), fmean(added), quantiles(added, n=100)[-1])


def _even(runs: list[list[float]]) -> float:
    # Three polls at 60 Hz are exactly the bound at 30 ticks a second, so rounding must not decide.
    return fmean(round(after - before, 4) <= EVEN_TICKS for run in runs for before, after in pairwise(run))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--seconds", type=float, default=60)
    arguments = parser.parse_args()
    print(f"{'':24}{'even, unpaced':>14}{'even, paced':>13}{'added ticks':>13}{'p99':>6}  bound")
    missed = False
    for case in CASES:
        figures, verdict = measure(case, arguments.seeds, arguments.seconds), ""
        if case.most_added_ticks:
            holds = figures.even >= 0.99 and figures.added_ticks <= case.most_added_ticks
            verdict = f"99%, {case.most_added_ticks}: {'holds' if holds else 'MISSED'}"
            missed |= not holds
        print(
            f"{case.name:24}{figures.even_unpaced:14.2%}{figures.even:13.2%}"
            f"{figures.added_ticks:13.2f}{figures.added_ticks_p99:6.2f}  {verdict}"
        )
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
