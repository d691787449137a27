"""`relayd demo`."""

from pathlib import Path
from tempfile import TemporaryDirectory

import click

from relayd.cli.bot import QUICK_OFFLINE, play_and_report
from relayd.cli.common import echo, json_option
from relayd.client.client import Client
from relayd.testing import Link, LossyProxy, RelayProcess


@click.command("demo")
@click.option("--players", type=click.IntRange(2, 16), default=4, help="How many bots play.")
@click.option("--ticks", type=click.IntRange(1), default=180, help="The length of the match.")
@click.option("--loss", type=click.FloatRange(0, 0.5), default=0.1, help="Share of datagrams lost each way.")
@click.option("--rtt-ms", type=click.FloatRange(0, 500), default=80, help="The link's round trip.")
@json_option
def command(players: int, ticks: int, loss: float, rtt_ms: float, as_json: bool) -> None:
    """Watch bots play a match over a bad link.

    It starts a relay of its own, and leaves no file behind.
    """
    link = Link(rtt_ms=rtt_ms, jitter_ms=rtt_ms / 8, loss=loss, duplicate=0.01)
    options = {"min_players": players} | QUICK_OFFLINE
    with (
        TemporaryDirectory(prefix="relayd-demo-") as folder,
        RelayProcess(Path(folder)) as relay,
        LossyProxy(relay.address, link) as proxy,
    ):
        if not as_json:
            echo(f"A relay on {relay.address}; {rtt_ms:g} ms round trip, {loss:.0%} loss each way.")
            echo("The leader will drop out and return. Inputs show as player:(move_x,move_y,action).\n")
        clients = {
            player: Client(proxy.address, room="demo", player=player, options=options)
            for player in range(1, players + 1)
        }
        play_and_report(clients, ticks, drop=True, as_json=as_json, show_every=15)
