"""The released relay and Python client, each in a process of its own. tools/install-release gets them."""

import pickle
import re
import subprocess
import sys
from functools import partial
from pathlib import Path
from unittest.mock import patch

from relayd import Client
from relayd.testing import RelayProcess
from tests.support import ROOT

RELEASE = ROOT / ".tools" / "release"
PYTHON = RELEASE / "venv" / "bin" / "python"


def are_released(paths):
    return {Path(path).is_relative_to(RELEASE / "venv") for path in paths} == {True}


class ReleasedRelay(RelayProcess):
    def __init__(self, folder, *arguments):
        # The first keeps the working directory, with today's code, off the path. The second logs each import.
        super().__init__(folder, *map(str, arguments), env={"PYTHONSAFEPATH": "1", "PYTHONVERBOSE": "1"})

    def __enter__(self):
        if not are_released(self._imported()):
            self.kill()
            raise AssertionError(f"the released relay imported {self._imported()}")
        return self

    def start(self):
        with patch.object(sys, "executable", str(PYTHON)):
            super().start()

    def upgrade(self):
        """Starts today's relay in its place, on the same ports and state directory."""
        self.log_file.unlink()
        super().start()
        assert not any(are_released([path]) for path in self._imported())

    def _imported(self):
        pattern = r"code object from '?(.*/relayd(?:_protocol)?/(?:__pycache__/)?__init__)"
        paths = re.findall(pattern, self.log_file.read_text())
        assert len(paths) == 2
        return paths


class ReleasedClient:
    """Has the members of `Client`. Frames and results come with the same attributes, and tuples as lists."""

    def __init__(self, address, **keywords):
        command = (PYTHON, "-I", Path(__file__).with_name("client_process.py"))
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert are_released(pickle.load(self._process.stdout))
        pickle.dump((address, keywords), self._process.stdin)

    def __getattr__(self, name):
        return partial(self._ask, name) if callable(getattr(Client, name)) else self._ask(name)

    def _ask(self, name, *arguments, **keywords):
        pickle.dump((name, arguments, keywords), self._process.stdin)
        self._process.stdin.flush()
        return pickle.load(self._process.stdout)

    def close(self):
        """Ends the process, which says nothing to the relay."""
        if self._process.returncode is None:
            self._process.communicate(timeout=60)
