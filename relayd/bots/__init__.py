"""Scripted players, for `relayd bot`, `demo` and `bench`."""
