"""`relayd serve`."""

from typing import Any

import click

from relayd.cli.common import echo_json
from relayd.cli.setting_flags import configured, setting_options


@click.command("serve")
@setting_options()
def command(**options: Any) -> None:
    """Run the relay.

    Each flag is also a RELAYD_* variable and a key of the --config file, in that order of precedence.
    Once the relay is listening, it prints its addresses as one line of JSON.
    """
    from relayd.daemon.process.service import serve  # so that `relayd --help` does not load a web server

    with configured(options) as configuration:
        serve(configuration, on_ready=echo_json)
