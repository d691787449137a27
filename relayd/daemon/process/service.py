"""The life of the process: start, run every task beside the tick loop, handle signals, and stop."""

import gc
import signal
import socket
import sys
from collections.abc import AsyncIterator, Callable
from importlib.metadata import version
from subprocess import CalledProcessError

import trio

from relayd.daemon.admin.routes import admin_app
from relayd.daemon.admin.server import AdminServer
from relayd.daemon.config.configuration import ConfigError, Configuration, configure
from relayd.daemon.config.settings import FILE, SETTINGS
from relayd.daemon.monitoring.logger import Logger
from relayd.daemon.node import Node
from relayd.daemon.process.startup import NodeTask, open_node, outbox_task
from relayd.daemon.process.systemd import Notifier
from relayd.daemon.state import pruning
from relayd.secret_file import SecretFileError
from relayd.system import system
from relayd_protocol.address import join_address
from relayd_protocol.errors import UsageError

_CHECK_EVERY_S = 0.5
_DRAINED_S = 1.5
"""A drained node stays this long, for the last result to reach the outbox and be counted."""
_STOP_S = 15
"""How long systemd is asked to allow, after a drain, for saving the rooms."""
_PRUNE_EVERY_S = 60


def serve(configuration: Configuration, on_ready: Callable[[dict[str, object]], None]) -> None:
    """Returns once the relay has stopped cleanly. Raises ConfigError if it cannot start."""
    # Signals wait until the service handles them, and are ignored once it is saving the rooms.
    system.hold_signals()
    system.sharpen_timers()
    logger, notifier = Logger(configuration.settings.log_format, configuration.settings.log_level), Notifier()
    try:
        empty_outbox = outbox_task(configuration)
        node, listener = open_node(configuration, logger, notifier)
        failure = trio.run(_Service(configuration, node, listener, notifier).run, empty_outbox, on_ready)
        node.relay.shut_down()
        node.transport.send(node.relay.outgoing)
        if node.websockets:
            node.websockets.close()
        node.disk.close()
        if failure:
            raise failure
        logger.note("info", "stopped")
    finally:
        logger.close()


class _Service:
    def __init__(
        self, configuration: Configuration, node: Node, listener: socket.socket, notifier: Notifier
    ) -> None:
        self._configuration = configuration
        self._node = node
        self._logger = node.logger
        self._notifier = notifier
        self._terminating = False
        """Whether SIGTERM has asked for a drain."""
        self._admin = join_address(*listener.getsockname()[:2])
        server = AdminServer(admin_app(node), listener, node.logger)
        self._tasks = (node.loop.run, server.run, self._check_health, self._end_drain, self._prune)

    async def run(
        self, empty_outbox: NodeTask | None, on_ready: Callable[[dict[str, object]], None]
    ) -> ConfigError | None:
        """Returns when it is time to save the rooms; with the reason, if the start has failed."""
        node, supervised = self._node, self._notifier.supervised
        with trio.open_signal_receiver(*system.SIGNALS) as signals:
            system.release_signals()
            async with trio.open_nursery() as nursery:
                self._running = nursery.cancel_scope
                nursery.start_soon(self._handle_signals, signals)
                for task in self._tasks:
                    nursery.start_soon(task)
                if empty_outbox:
                    nursery.start_soon(empty_outbox, node)
                try:
                    await nursery.start(node.directory.run, node.relay, node.loop.wake, supervised)
                except UsageError as error:
                    self._stop()
                    return self._configuration.error("directory", error.message)
                # Objects made during start-up are never freed, so the collector can skip them.
                gc.freeze()
                self._announce(on_ready)
        return None

    def _stop(self) -> None:
        self._notifier.send("STOPPING=1", "STATUS=saving the rooms")
        rooms = self._node.relay.statistics().live_rooms
        self._logger.note("info", "stopping", rooms=rooms, undelivered=self._node.result_backlog)
        self._running.cancel()

    def _announce(self, on_ready: Callable[[dict[str, object]], None]) -> None:
        node = self._node
        places: dict[str, object] = {"listen": node.sockets.addresses, "admin": self._admin}
        if node.websockets:
            places |= {"listen_ws": node.websockets.addresses, "tls": bool(node.settings.tls_cert)}
        self._logger.note(
            "info",
            "started",
            version=version("relayd"),
            **places,
            mode="tickets" if node.policy.secrets else "open",
            data_path=node.policy.data_path,
            state_dir=str(node.disk.root),
            max_rooms=node.policy.max_rooms,
        )
        self._notifier.send("READY=1", self._status(node.problems()))
        on_ready(places)

    async def _handle_signals(self, signals: AsyncIterator[int]) -> None:
        node = self._node
        async for number in signals:
            if number == system.RELOAD_SIGNAL:
                await self._reload()
            elif number == signal.SIGTERM and node.settings.drain_on_sigterm and not self._terminating:
                self._terminating = True
                # This drain is part of a stop: systemd cannot take it back, and the next start takes rooms.
                node.drain.cancellable = not self._notifier.supervised
                node.drain.begin(move=node.settings.drain_moves, save=False)
                self._notifier.send("STOPPING=1")
            else:
                self._stop()

    async def _reload(self) -> None:
        """Takes all of the new secrets and the certificate, or none."""
        node, old = self._node, self._configuration
        try:
            new = await trio.to_thread.run_sync(configure, old.flags, old.file, abandon_on_cancel=True)
            secrets = await trio.to_thread.run_sync(new.read_secrets, abandon_on_cancel=True)
            if node.policy.secrets and not secrets.tickets:
                raise new.error("secret_file", "no secret is left, and a reload never turns tickets off")
            if bool(secrets.certificate) != bool(node.settings.tls_cert):
                raise new.error("tls_cert", "a reload never turns TLS on or off")
            node.use_secrets(secrets)
        except (ConfigError, SecretFileError, OSError) as error:
            self._logger.count("reloads", "failed")
            self._logger.note("error", "reload_failed", cause=str(error))
            return
        self._logger.count("reloads", "ok")
        self._logger.note("info", "reloaded", secrets=len(secrets.tickets))
        changed = [key for key in SETTINGS if getattr(new.settings, key) != getattr(old.settings, key)]
        if waiting := [key for key in changed if SETTINGS[key].kind is not FILE]:
            self._logger.note("warning", "restart_needed", settings=waiting)

    async def _check_health(self) -> None:
        """Reports each change to the log and to systemd."""
        node, known, said = self._node, dict[str, str](), ""
        while True:
            await trio.sleep(_CHECK_EVERY_S)
            self._logger.run_timers()
            problems = node.problems()
            for name in problems.keys() - known.keys():
                self._logger.note("warning", "problem", problem=name, cause=problems[name])
            for name in known.keys() - problems.keys():
                self._logger.note("info", "problem_over", problem=name)
            known = problems
            if (status := self._status(problems)) != said:
                self._notifier.send(said := status)

    async def _end_drain(self) -> None:
        """Stops the relay when a drain has nothing left to wait for, or has reached its deadline."""
        node, busy_at = self._node, trio.current_time()
        while True:
            await trio.sleep(_CHECK_EVERY_S)
            now, left_s = node.relay.statistics(), node.drain.left_s()
            if self._terminating and left_s is not None:
                self._notifier.send(f"EXTEND_TIMEOUT_USEC={int((left_s + _STOP_S) * 1e6)}")
            owes_disk = now.unsaved_files or now.unwritten_journals
            owes_results = now.unfinished_matches or node.result_backlog
            if not now.draining or now.live_rooms or now.connections or owes_disk or owes_results:
                busy_at = trio.current_time()
            if left_s == 0 or trio.current_time() - busy_at > _DRAINED_S:
                node.drain.end()
                self._notifier.report_drained()
                self._stop()

    async def _prune(self) -> None:
        settings = self._node.settings
        max_age_s, max_bytes = settings.journal_max_age_days * 86400, int(settings.journal_max_total_mb * 1e6)
        keeping = ("live", "outbox") if settings.journals_url else ("live",)
        arguments = str(settings.state_dir), str(max_age_s), str(max_bytes), *keeping
        command = sys.executable, "-I", pruning.__file__, *arguments
        while True:
            try:
                done = await trio.run_process(command, capture_stdout=True, capture_stderr=True)
                files, size_bytes = map(int, done.stdout.split())
            except (OSError, CalledProcessError, ValueError) as error:
                self._logger.note("warning", "prune_failed", cause=str(error))
            else:
                if files:
                    self._logger.count("pruned_files", amount=files)
                    self._logger.note("info", "pruned", files=files, size_bytes=size_bytes)
            await trio.sleep(_PRUNE_EVERY_S)

    def _status(self, problems: dict[str, str]) -> str:
        statistics = self._node.relay.statistics()
        load = f"STATUS=rooms: {statistics.live_rooms}, connections: {statistics.connections}"
        return "; ".join([load, *problems.values()])
