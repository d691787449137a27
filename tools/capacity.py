"""Runs `relayd bench` at rising loads, finds the most players that stay on time, and plots it."""

import statistics
from pathlib import Path
from typing import Any

import click

from tools.compare import CPU, bench

LATENESS = "tick_lateness_p99_ms"
ON_TIME_MS = 3


def medians(players: int, seconds: int, room_size: int, rounds: int) -> dict[str, Any]:
    runs = [bench(players, seconds, room_size) for _ in range(rounds)]
    row = {name: statistics.median_low(run[name] for run in runs) for name in runs[0]}
    click.echo(
        f"{room_size:4}  {row['players']:7}  {row[CPU]:6.1f}  {row[LATENESS]:15.2f}"
        f"  {row['delivered']:9.2%}  {row['down_bytes_per_player_tick']:5.0f}  {row['rss_mb']:4.0f}"
    )
    return row


def plot(rows: list[dict[str, Any]], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 3.2), layout="constrained")
    cost, lateness = figure.subplots(1, 2)
    for axes, name, title in (
        (cost, CPU, "CPU per player per tick (µs)"),
        (lateness, LATENESS, "Tick lateness, p99 (ms)"),
    ):
        axes.plot([row["players"] for row in rows], [row[name] for row in rows], marker="o")
        axes.set(title=title, xlabel="players, in rooms of 10 at 30 Hz", xlim=(0, None), ylim=(0, None))
        axes.grid(alpha=0.3)
    lateness.axhline(ON_TIME_MS, color="firebrick", linestyle="--")
    lateness.set_ylim(0, 3 * ON_TIME_MS)
    figure.savefig(path, dpi=100)


@click.command(help=__doc__)
@click.option("--seconds", default=8)
@click.option("--rounds", default=3, help="Each figure is the median of this many.")
@click.option("--plot", "picture", type=Path, help="A PNG file to write.")
def main(seconds: int, rounds: int, picture: Path | None) -> None:
    click.echo("room  players  CPU µs  lateness p99 ms  delivered  bytes    MB")
    rows, most = [], 0
    for players in (100, 250, *range(500, 20_000, 250)):
        rows.append(row := medians(players, seconds, 10, rounds))
        if row[LATENESS] <= ON_TIME_MS and row["delivered"] >= 0.999:
            most = players
        elif players >= most + 500:
            break
    click.echo(f"\nOne core holds {most} players on time: {most * 30} player-ticks a second.")
    if picture:
        plot(rows, picture)


if __name__ == "__main__":
    main()
