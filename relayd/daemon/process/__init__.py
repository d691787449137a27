"""The life of the process: starting, signals, systemd and stopping."""
