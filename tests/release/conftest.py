from contextlib import ExitStack, closing

import pytest

from relayd import Client
from tests.fleet.fixtures import start_fleet  # noqa: F401
from tests.release.released import RELEASE, ReleasedClient, ReleasedRelay
from tests.support import cannot_run


@pytest.fixture(autouse=True)
def installed():
    if not (RELEASE / "installed").exists():
        cannot_run("the released version is not installed: run tools/install-release")


@pytest.fixture
def start_released_relay(tmp_path):
    with ExitStack() as stack:
        yield lambda *arguments: stack.enter_context(ReleasedRelay(tmp_path / "released", *arguments))


@pytest.fixture
def connect():
    """`connect(version, address, **arguments)` starts a client, "released" or "today"."""
    kinds = {"released": ReleasedClient, "today": Client}
    with ExitStack() as stack:
        yield lambda version, address, **arguments: stack.enter_context(
            closing(kinds[version](address, **arguments))
        )
