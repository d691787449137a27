"""From an authenticated client to its answer: which room, which node, and whether it may sit."""
