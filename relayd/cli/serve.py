"""`relayd serve`."""

import os
import signal
import time
from pathlib import Path

import click
import trio

from relayd.cli.common import echo_json, secret
from relayd.core.context import Context
from relayd.core.monitor import Monitor
from relayd.core.policy import Policy
from relayd.core.relay import Relay
from relayd.core.storage.store import Store
from relayd.daemon.disk import StateDirectory
from relayd.daemon.loop import TickLoop
from relayd.daemon.sockets import Sockets, bind


@click.command("serve")
@click.option("--listen", multiple=True, default=["127.0.0.1:7777"])
@click.option("--admin")
@click.option("--state-dir", type=Path, required=True)
@click.option("--secret-file", "secrets", type=secret, multiple=True)
def command(listen: tuple[str, ...], admin: str, state_dir: Path, secrets: tuple[str, ...]) -> None:
    """Run the relay."""
    disk, monitor = StateDirectory(state_dir), Monitor()
    sockets = Sockets(bind(listen))
    context = Context(Policy(secrets), Store(disk, monitor), monitor, os.urandom, time.time)
    relay = Relay(context, time.monotonic())

    async def serve() -> None:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(TickLoop(relay, sockets).run)
            with trio.open_signal_receiver(signal.SIGTERM, signal.SIGINT) as signals:
                echo_json({"listen": sockets.addresses, "admin": admin})
                await anext(signals)
            nursery.cancel_scope.cancel()

    trio.run(serve)
    relay.rooms.shut_down()
    sockets.send(relay.outbox)
    disk.close()
