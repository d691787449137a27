"""The settings as click options, for the commands that take them."""

from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

import click

from relayd.cli.common import BadInput
from relayd.daemon.config.configuration import CONFIG_VARIABLE, ConfigError, configure
from relayd.daemon.config.settings import SETTINGS, SWITCH, Setting, shown

_Command = Callable[..., None]


def configured(*keys: str) -> Callable[[_Command], _Command]:
    """Adds --config and the flags of these settings, or of all. The command gets a `configuration`."""
    keys = keys or tuple(SETTINGS)

    def decorate(command: _Command) -> _Command:
        @wraps(command)
        def run(*arguments: Any, config: Path | None, **options: Any) -> None:
            flags = {key: _texts(options.pop(key)) for key in keys}
            try:
                command(*arguments, configuration=configure(flags, config), **options)
            except ConfigError as error:
                raise BadInput(str(error)) from None

        decorated: _Command = run
        for key in reversed(keys):
            decorated = _option(SETTINGS[key])(decorated)
        return click.option(
            "--config", type=Path, metavar="FILE", envvar=CONFIG_VARIABLE, help="A TOML file of settings."
        )(decorated)

    return decorate


def _option(setting: Setting) -> Callable[[_Command], _Command]:
    if setting.kind is SWITCH:
        return click.option(f"{setting.flag}/--no-{setting.flag[2:]}", default=None, help=setting.help)
    default = shown(setting, setting.default)
    notes = [f"default: {default[0] if setting.repeats else default}"] if default else []
    notes += ["repeatable"] if setting.repeats else []
    help = f"{setting.help}  [{'; '.join(notes)}]" if notes else setting.help
    return click.option(setting.flag, metavar=setting.kind.metavar, multiple=True, help=help)


def _texts(typed: tuple[str, ...] | bool | None) -> tuple[str, ...]:
    return (str(typed),) if isinstance(typed, bool) else typed or ()
