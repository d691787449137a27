"""Runs a game against the real relay and client over a bad network, in virtual time, from a seed."""

from relayd.testing.link import Link
from relayd.testing.process import RelayProcess
from relayd.testing.proxy import LossyProxy
from relayd.testing.simulator import SimulatedClient, Simulator

__all__ = ["Link", "LossyProxy", "RelayProcess", "SimulatedClient", "Simulator"]
