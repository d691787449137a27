"""The finished matches in the state directory, a page at a time.

The admin API runs this file as a program: on a thread, a pass over a large folder takes the interpreter from
the ticks. It imports only the standard library, so that it starts quickly.
"""

import heapq
import json
import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

MATCH_ID = "[0-9a-f]{32}"
POSITION = re.compile(rf"([0-9]{{1,20}})-({MATCH_ID})")
_RESULT_NAME = re.compile(rf"({MATCH_ID})\.json")
_RESULT_KEYS = ("room", "game", "opened_at_ms", "reason", "aborted", "final_tick")


class _Position(NamedTuple):
    """A match's place in the list. It stays valid while matches are added and pruned."""

    saved_at_ns: int
    match_id: str

    def __str__(self) -> str:
        return f"{self.saved_at_ns}-{self.match_id}"


def _page(state_dir: Path, limit: int, after: _Position | None) -> dict[str, Any]:
    """Newest first. However many matches there are, it holds only a page of them."""
    older = (each for each in _positions(state_dir / "results") if after is None or each < after)
    found = heapq.nlargest(limit + 1, older)
    page = found[:limit]
    return {
        "matches": [summary for each in page if (summary := _summary(state_dir, each))],
        "next": str(page[-1]) if len(found) > limit else None,
    }


def _positions(folder: Path) -> Iterator[_Position]:
    with os.scandir(folder) as entries:
        for entry in entries:
            if (name := _RESULT_NAME.fullmatch(entry.name)) and entry.is_file():
                with suppress(FileNotFoundError):
                    yield _Position(entry.stat().st_mtime_ns, name[1])


def _summary(state_dir: Path, position: _Position) -> dict[str, Any] | None:
    """None if the result has just been pruned, or is damaged."""
    match_id, journal_bytes = position.match_id, None
    with suppress(FileNotFoundError):
        journal_bytes = (state_dir / f"journals/{match_id}.rlog").stat().st_size
    try:
        result = json.loads((state_dir / f"results/{match_id}.json").read_bytes())
        return {
            "match_id": match_id,
            **{key: result[key] for key in _RESULT_KEYS},
            "ended_at_ms": position.saved_at_ns // 1_000_000,
            "players": [seat["player"] for seat in result["seats"]],
            "journal_bytes": journal_bytes,
        }
    except (FileNotFoundError, ValueError, LookupError, TypeError):
        return None


if __name__ == "__main__":
    state_dir, limit, after = sys.argv[1:]
    parts = POSITION.fullmatch(after)
    try:
        print(json.dumps(_page(Path(state_dir), int(limit), parts and _Position(int(parts[1]), parts[2]))))
    except OSError as error:
        sys.exit(str(error))
