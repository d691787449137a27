"""The relay with no I/O. A shell drives it through `relay.Relay` alone."""
