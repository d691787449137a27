"""`relayd ctl`."""

import time
from contextlib import suppress
from io import StringIO
from typing import Any
from urllib.parse import quote

import click
import httpx
from rich.console import Console, RenderableType
from rich.live import Live

from relayd.cli import ctl_views
from relayd.cli.common import BadInput, echo, echo_json, json_option, printable
from relayd.cli.setting_flags import configured
from relayd.daemon.config.configuration import Configuration
from relayd.secret_file import SecretFileError, read_secret
from relayd_protocol.limits import U32


class Admin:
    """A relay's admin API. What was not given is taken from the relay's state directory."""

    def __init__(self, configuration: Configuration) -> None:
        self._settings = settings = configuration.settings
        self.address = settings.admin
        if "admin" not in configuration.origins:
            with suppress(OSError):
                self.address = (settings.state_dir / "admin-address").read_text().strip()
        self._client = httpx.Client(timeout=10, trust_env=False)

    def call(self, method: str, path: str, body: object = None) -> Any:
        headers = {b"authorization": f"Bearer {self._token()}".encode()}
        try:
            response = self._client.request(
                method, f"http://{self.address}{path}", json=body, headers=headers
            )
            answer = response.json()
            if response.is_success:
                return answer
            refusal = printable(f"{answer['code']}: {answer['message']}")
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise BadInput(f"cannot reach a relay's admin API at {self.address}: {error}") from None
        except (ValueError, LookupError, TypeError):
            raise BadInput(f"what answers at {self.address} is not a relay's admin API") from None
        if response.status_code == httpx.codes.UNAUTHORIZED:
            raise BadInput(f"AUTH_FAILED: the relay at {self.address} has another admin token")
        raise click.ClickException(refusal)

    def _token(self) -> str:
        try:
            return read_secret(self._settings.admin_token_file or self._settings.state_dir / "admin-token")
        except SecretFileError as error:
            raise BadInput(f"{error}; give the relay's --state-dir or its --admin-token-file") from None


@click.group("ctl")
@json_option
@configured("admin", "state_dir", "admin_token_file")
def command(configuration: Configuration, as_json: bool) -> None:
    """Operate a running relay.

    The relay's state directory holds its admin address and token, so --state-dir is usually enough.
    """
    context = click.get_current_context()
    context.obj = Admin(configuration)
    context.default_map = {name: {"as_json": as_json} for name in command.commands}


@command.command()
@json_option
@click.pass_obj
def rooms(admin: Admin, as_json: bool) -> None:
    """List the live rooms."""
    answer = admin.call("GET", "/v1/rooms")
    _report(as_json, answer, ctl_views.rooms(answer["rooms"]))


@command.command()
@click.argument("room")
@json_option
@click.pass_obj
def room(admin: Admin, room: str, as_json: bool) -> None:
    """Show a room's players and options."""
    answer = admin.call("GET", _room_path(room))
    _report(as_json, answer, ctl_views.room(answer))


@command.command()
@click.option("--once", is_flag=True, help="Print one view, as when the output is not a terminal.")
@json_option
@click.pass_obj
def top(admin: Admin, once: bool, as_json: bool) -> None:
    """Watch the rooms and players, worst links first. Ctrl-C ends it."""
    answer, console = admin.call("GET", "/v1/rooms"), Console()
    if once or as_json or not console.is_terminal:
        _report(as_json, answer, ctl_views.top(admin.address, answer["rooms"]))
        return
    with suppress(KeyboardInterrupt), Live(console=console, screen=True, auto_refresh=False) as live:
        while True:
            try:
                view = ctl_views.top(admin.address, admin.call("GET", "/v1/rooms")["rooms"], console.height)
            except BadInput as error:
                view = ctl_views.text(error.message)  # it may only be restarting
            live.update(view, refresh=True)
            time.sleep(1)


@command.command()
@click.argument("room")
@click.argument("player", type=click.IntRange(0, U32))
@json_option
@click.pass_obj
def kick(admin: Admin, room: str, player: int, as_json: bool) -> None:
    """Remove a player from a room, for good."""
    answer = admin.call("POST", f"{_room_path(room)}/kick", {"player": player})
    _report(as_json, answer, ctl_views.text(f"Kicked player {player} from {room}."))


@command.command()
@click.argument("room")
@json_option
@click.pass_obj
def close(admin: Admin, room: str, as_json: bool) -> None:
    """End a room now, with an aborted result."""
    answer = admin.call("DELETE", _room_path(room))
    _report(as_json, answer, ctl_views.text(f"Closed {room}, match {answer['match_id']}."))


@command.command()
@click.option("--cancel", is_flag=True, help="Take new rooms again.")
@json_option
@click.pass_obj
def drain(admin: Admin, cancel: bool, as_json: bool) -> None:
    """Refuse new rooms, and exit when the last one ends."""
    answer = admin.call("DELETE" if cancel else "POST", "/v1/drain")
    _report(as_json, answer, ctl_views.drain(answer))


@command.command()
@json_option
@click.pass_obj
def nodes(admin: Admin, as_json: bool) -> None:
    """List the nodes that share the relay's directory, and their load."""
    answer = admin.call("GET", "/v1/nodes")
    _report(as_json, answer, ctl_views.nodes(answer["nodes"]))


def _room_path(room: str) -> str:
    # Left bare, an id of dots would be folded away as a step in the path.
    return "/v1/rooms/" + quote(room, safe="", errors="surrogateescape").replace(".", "%2E")


def _report(as_json: bool, answer: object, view: RenderableType) -> None:
    if as_json:
        echo_json(answer)
    else:
        stdout, text = Console(), StringIO()
        # A pipe has no width, and a script that reads it needs every id whole.
        width = stdout.width if stdout.is_terminal else 1000
        Console(file=text, force_terminal=stdout.is_terminal, width=width).print(view)
        echo(text.getvalue().removesuffix("\n"))
