"""`relayd bench`."""

import click

from relayd.bots.bench import run_bench
from relayd.cli.common import echo, echo_json, json_option
from relayd_protocol import limits
from relayd_protocol.errors import RelayError


@click.command("bench")
@click.option("--players", type=click.IntRange(1, 20_000), default=1000, help="Rounded down to whole rooms.")
@click.option("--seconds", type=click.FloatRange(1, 3600), default=10, help="Measured once all are playing.")
@click.option("--room-size", type=click.IntRange(1, limits.PLAYERS), default=10, help="Players in each room.")
@json_option
def command(players: int, seconds: float, room_size: int, as_json: bool) -> None:
    """Measure what a relay costs under load.

    It starts a relay of its own, and loads it at 30 Hz from this process.
    """
    try:
        figures = run_bench(players, seconds, room_size)
    except (RelayError, OSError) as error:
        raise click.ClickException(f"the load failed: {error}") from None
    if as_json:
        echo_json(figures._asdict())
    else:
        for name, value in figures._asdict().items():
            echo(f"{name:28}{value}")
    if not figures.digests_agree:
        raise click.ClickException("the full clients did not all end with the same digest")
