"""A real relay in a process of its own, on loopback."""

import json
import os
import select
import signal
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Self

_PATIENCE_S = 60


class RelayProcess:
    """Starts on free ports, and keeps them across restarts. Its state and its log are in `folder`."""

    def __init__(
        self, folder: Path, *arguments: str, listen: str = "127.0.0.1:0", env: Mapping[str, str] | None = None
    ) -> None:
        """`arguments` go to `relayd serve`."""
        self.address = listen
        self.admin = "127.0.0.1:0"
        self.state_dir = folder / "state"
        self.log_file = folder / "relayd.log"
        self._arguments = arguments
        self._env = {name: value for name, value in os.environ.items() if not name.startswith("RELAYD_")}
        self._env |= env or {}
        folder.mkdir(parents=True, exist_ok=True)
        self.start()

    def start(self) -> None:
        """Returns once the relay is listening."""
        places = ("--listen", self.address, "--admin", self.admin, "--state-dir", str(self.state_dir))
        command = (sys.executable, "-m", "relayd", "serve", *places, *self._arguments)
        with self.log_file.open("ab") as log:
            self.process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, env=self._env)
        assert self.process.stdout
        with self.process.stdout as stdout:
            line = stdout.readline() if select.select([stdout], [], [], _PATIENCE_S)[0] else b""
        if not line:
            self.kill()
            raise RuntimeError(f"the relay did not start:\n{self.log_file.read_text()[-2000:]}")
        listening = json.loads(line)
        self.address, self.admin = listening["listen"][0], listening["admin"]

    def stop(self) -> int:
        """Sends SIGTERM, and returns the exit status."""
        self.process.send_signal(signal.SIGTERM)
        return self.process.wait(_PATIENCE_S)

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    @property
    def admin_token(self) -> str:
        """The token that the relay made for itself."""
        return (self.state_dir / "admin-token").read_text().strip()

    def journal(self, match_id: str) -> Path:
        return self.state_dir / "journals" / f"{match_id}.rlog"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()
