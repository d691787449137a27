"""How the core tells the outside what happens."""

from collections import Counter
from typing import Literal

Level = Literal["info", "warning", "error"]


class Monitor:
    """Counts. A shell subclasses it to log as well."""

    def __init__(self) -> None:
        self.counts: Counter[tuple[str, str]] = Counter()
        """By name and label. Labels come from the code, never from a peer."""

    def count(self, name: str, label: str = "", amount: int = 1) -> None:
        self.counts[name, label] += amount

    def drop(self, reason: str) -> None:
        self.counts["drops", reason] += 1

    def note(self, level: Level, event: str, **fields: object) -> None:
        """Writes a log line, without blocking. A peer can cause most, so a shell limits their rate."""

    def fault(self, error: Exception, **fields: object) -> None:
        """A bug was contained."""
        self.count("faults")
        self.note("error", "fault", exc_info=error, **fields)
