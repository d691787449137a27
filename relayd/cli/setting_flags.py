"""The settings as click options, for the commands that take them."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from relayd.cli.common import BadInput
from relayd.daemon.config.configuration import ConfigError, Configuration, TemporaryError, configure
from relayd.daemon.config.environment import Environment
from relayd.daemon.config.settings import SETTINGS, SWITCH, Setting, shown

_Command = Callable[..., None]


class _TryAgain(click.ClickException):
    exit_code = 75  # EX_TEMPFAIL


def setting_options(*keys: str) -> Callable[[_Command], _Command]:
    """Adds --config and the flags of these settings, or of all."""

    def decorate(command: _Command) -> _Command:
        for key in reversed(keys or tuple(SETTINGS)):
            command = _option(SETTINGS[key])(command)
        return click.option("--config", type=Path, metavar="FILE", help="A TOML file of settings.")(command)

    return decorate


@contextmanager
def configured(options: Mapping[str, Any], environment: Environment | None = None) -> Iterator[Configuration]:
    """The configuration that the values of `setting_options` give. A ConfigError inside ends the command."""
    flags = {key: _texts(typed) for key, typed in options.items() if key in SETTINGS}
    try:
        yield configure(flags, options["config"], environment)
    except TemporaryError as error:
        raise _TryAgain(str(error)) from None
    except ConfigError as error:
        raise BadInput(str(error)) from None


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
