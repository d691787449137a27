"""The parts of tools/seeds.py: a game that remembers, random moves, and what must hold after them."""
