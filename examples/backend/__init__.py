"""A game backend: mints tickets, and takes each result once."""
