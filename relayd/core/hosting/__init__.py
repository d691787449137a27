"""Rooms on the network: their members and connections, what is sent to them, and their timers."""
