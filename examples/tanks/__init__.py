"""A tank game for 2 to 4 players. Start reading at world.py and game.py."""
