"""`relayd serve`."""

import click

from relayd.cli.common import echo_json
from relayd.cli.setting_flags import configured
from relayd.daemon.config.configuration import Configuration


@click.command("serve")
@configured()
def command(configuration: Configuration) -> None:
    """Run the relay.

    Each flag is also a RELAYD_* variable and a key of the --config file, in that order of precedence.
    Once the relay is listening, it prints its addresses as one line of JSON.
    """
    from relayd.daemon.process.service import serve  # so that `relayd --help` does not load a web server

    serve(configuration, on_ready=echo_json)
