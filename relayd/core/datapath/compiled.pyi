from collections.abc import Callable

from relayd.core.datapath import interface
from relayd.core.monitor import Monitor
from relayd.core.path import Datagram
from relayd.core.policy import Policy

def DataPath(
    policy: Policy, monitor: Monitor, random_bytes: Callable[[int], bytes], outgoing: list[Datagram], /
) -> interface.DataPath: ...
