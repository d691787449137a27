"""The Python client: `core` is its state machine, and the rest puts that on sockets."""
