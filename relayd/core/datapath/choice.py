"""Which of the twins runs."""

from collections.abc import Callable

from relayd.core.datapath import python
from relayd.core.datapath.interface import DataPath
from relayd.core.monitor import Monitor
from relayd.core.path import Datagram
from relayd.core.policy import Policy

DATA_PATHS: dict[str, Callable[[Policy, Monitor, Callable[[int], bytes], list[Datagram]], DataPath]] = {}
"""Those that this installation has, the faster first."""

try:
    from relayd.core.datapath import compiled
except ImportError:
    pass
else:
    DATA_PATHS["compiled"] = compiled.DataPath
DATA_PATHS["python"] = python.DataPath
