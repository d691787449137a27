"""Generates what protocol/ publishes from the construct layouts: the spec's tables, dissector and vectors."""

from pathlib import Path

PROTOCOL = Path(__file__).parents[2] / "protocol"
