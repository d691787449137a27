"""`relayd check-config`."""

import json

import click

from relayd.cli.common import echo, echo_json, json_option, printable
from relayd.cli.setting_flags import configured
from relayd.daemon.config.configuration import Configuration
from relayd.daemon.config.settings import SETTINGS, shown


@click.command("check-config")
@json_option
@configured()
def command(configuration: Configuration, as_json: bool) -> None:
    """Check the settings, and print those that `serve` would use.

    It reads the secret files, and prints no secret. It opens no port and does not touch the state directory.
    """
    configuration.read_secrets()
    configuration.check_exposure(configuration.settings.listen)
    configuration.advertised(configuration.settings.listen[0])
    values = {key: shown(setting, getattr(configuration.settings, key)) for key, setting in SETTINGS.items()}
    if as_json:
        echo_json(values)
        return
    for key, value in values.items():
        line = f"# {key} is not set" if value is None else f"{key} = {json.dumps(value, ensure_ascii=False)}"
        origin = configuration.origins.get(key)
        echo(printable(f"{line}  # from {origin}" if origin else line))
