"""The `relayd` command. Each subcommand is the `command` of its own module, imported only when it is used."""

from importlib import import_module

import click

_COMMANDS = (
    "serve",
    "check-config",
    "ctl",
    "ticket",
    "demo",
    "bot",
    "bench",
    "inspect",
    "replay",
    "verify",
    "diff",
)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        if name not in _COMMANDS:
            return None
        command: click.Command = import_module(f"relayd.cli.{name.replace('-', '_')}").command
        return command


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(package_name="relayd")
def main() -> None:
    """A UDP frame-sync relay for lockstep games.

    Exit status: 0, fine; 1, the thing checked is wrong; 2, bad usage, configuration or file.
    """
