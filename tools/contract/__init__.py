"""Generates what protocol/ publishes from the construct layouts: the spec's tables, dissector and vectors."""

import json
from pathlib import Path
from typing import Any

PROTOCOL = Path(__file__).parents[2] / "protocol"


def cases(name: str) -> list[dict[str, Any]]:
    """The cases in one file of protocol/vectors/."""
    return list(json.loads((PROTOCOL / "vectors" / f"{name}.json").read_bytes())["cases"])
