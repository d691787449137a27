"""Which node holds which room, which lobbies are open, and which tickets are spent."""
