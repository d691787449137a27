"""How a line on stderr tells journald its priority."""

import os

PRIORITIES = {"error": 3, "warning": 4, "info": 6}
"""syslog's number for each log level."""


def priority_prefix(level: str) -> str:
    """What a line of this level starts with. It is empty unless stderr leads to journald."""
    stderr = os.fstat(2)
    is_journald = os.environ.get("JOURNAL_STREAM") == f"{stderr.st_dev}:{stderr.st_ino}"
    return f"<{PRIORITIES[level]}>" if is_journald else ""
