"""A short run of each fuzzer, which is all of its seeds and some mutations."""

import os
import re
import subprocess
import sys
from importlib.util import find_spec

import pytest

from tests.support import ROOT
from tools.fuzzing import TARGETS

pytestmark = pytest.mark.skipif(not find_spec("atheris") and not os.environ.get("CI"), reason="needs atheris")


@pytest.mark.slow
@pytest.mark.parametrize("target", TARGETS)
def test_finds_nothing(target, tmp_path):
    command = [sys.executable, "-m", "tools.fuzz", target, "--runs", "300", "--folder", tmp_path]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, errors="replace", timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr[-3000:]
    # libFuzzer sometimes makes a few more runs than it was asked for.
    assert int(re.search(r"Done (\d+) runs", done.stderr)[1]) >= 300
