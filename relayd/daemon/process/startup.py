"""Takes hold of the ports and the state directory, and says which setting is at fault when it cannot."""

import os
import socket
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress

from relayd.daemon.admin.server import listen
from relayd.daemon.config.configuration import Configuration
from relayd.daemon.monitoring.logger import Logger
from relayd.daemon.node import Node
from relayd.daemon.process.systemd import passed_sockets
from relayd.daemon.state.disk import StateDirectory, StateDirectoryBusy
from relayd.daemon.udp.sockets import Sockets, bind
from relayd.secret_file import SecretFileError
from relayd_protocol.address import join_address

NodeTask = Callable[[Node], Awaitable[None]]


def results_task(configuration: Configuration) -> NodeTask | None:
    if not (url := configuration.settings.results_url):
        return None
    from relayd.daemon.backend.results import Courier  # httpx is worth its memory only here

    try:
        return Courier(url).run
    except Exception as error:
        # The error's own words may quote a proxy's password.
        cause = f"SSL_CERT_FILE or a proxy variable cannot be used ({type(error).__name__})"
        raise configuration.error("results_url", cause) from None


def open_node(
    configuration: Configuration, logger: Logger, on_turn: Callable[[float], None]
) -> tuple[Node, socket.socket]:
    """Returns the node and the admin listener. No journal is touched until all else has succeeded."""
    settings, secrets = configuration.settings, configuration.read_secrets()
    if not (udp := passed_sockets()):
        configuration.check_exposure(settings.listen)
        with _blame(configuration, "listen", "cannot listen on UDP"):
            udp = bind(settings.listen)
    sockets = Sockets(udp)
    configuration.check_exposure(sockets.addresses)
    with _blame(configuration, "state_dir", "cannot use", str(settings.state_dir)):
        disk = StateDirectory(settings.state_dir)
    with _blame(configuration, "admin", "cannot listen on TCP", settings.admin):
        listener = listen(settings.admin)
    with _blame(configuration, "state_dir", "cannot use", str(settings.state_dir)):
        node = Node(configuration, secrets, disk, sockets, logger, on_turn)
    # Only `relayd ctl` reads it, and a full disk must not keep the matches from going on.
    with suppress(OSError):
        disk.save("admin-address", f"{join_address(*listener.getsockname()[:2])}\n".encode())
    return node, listener


@contextmanager
def _blame(configuration: Configuration, key: str, failure: str, subject: str = "") -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise configuration.error(key, f"{failure} {error.filename or subject}: {cause}") from None
    except (StateDirectoryBusy, SecretFileError, UnicodeError) as error:
        raise configuration.error(key, error) from None
