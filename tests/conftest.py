import signal
from contextlib import ExitStack

import pytest
from hypothesis import settings

from relayd.testing import RelayProcess, Simulator
from tests.support import SECRET

# A suite that runs in the background would pass its deafness to Ctrl-C on to the commands that it tests.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=100)
settings.load_profile("seeded")


@pytest.fixture
def net():
    """A simulated relay in open mode, on good links."""
    return Simulator(seed=1)


@pytest.fixture
def secret_file(tmp_path):
    path = tmp_path / "secret"
    path.write_text(SECRET)
    return path


@pytest.fixture
def start_relay(tmp_path):
    """Starts real relays, and kills whichever are left when the test ends."""
    with ExitStack() as stack:
        yield lambda *arguments, name="relay", **keywords: stack.enter_context(
            RelayProcess(tmp_path / name, *map(str, arguments), **keywords)
        )
