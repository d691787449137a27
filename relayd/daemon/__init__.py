"""The process around the core: sockets, disk, clock, and what an operator sees."""
