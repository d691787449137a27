import pytest

from relayd.testing import Simulator
from tests.support import SECRET


@pytest.fixture
def secured():
    """A simulated relay that needs tickets."""
    return Simulator(seed=1, secret=SECRET)
