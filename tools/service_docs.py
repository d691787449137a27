"""Rewrites the tables of docs/settings.md and docs/metrics.md from their definitions."""

import re
from collections.abc import Iterator
from pathlib import Path

from relayd.daemon.admin.metrics import COUNTERS, GAUGES, HISTOGRAMS
from relayd.daemon.config.settings import SETTINGS, SWITCH, shown

DOCS = Path(__file__).parent.parent / "docs"
_GENERATED = re.compile(r"(?<=<!-- tools/service_docs.py writes this table -->\n)(\|.*\n)*")


def settings_table() -> Iterator[str]:
    yield "| Key | Value | Default | Meaning |\n|---|---|---|---|\n"
    for key, setting in SETTINGS.items():
        value = "true or false" if setting.kind is SWITCH else setting.kind.metavar.replace("|", " or ")
        default = shown(setting, setting.default)
        default = ", ".join(default) if setting.repeats else default
        default = "" if default in (None, "") else f"`{str(default).lower()}`"
        yield f"| `{key}` | {value}{', ...' * setting.repeats} | {default} | {setting.help} |\n"


def metrics_table() -> Iterator[str]:
    yield "| Metric | Type | Label | Meaning |\n|---|---|---|---|\n"
    for kind, table in (("histogram", HISTOGRAMS), ("gauge", GAUGES), ("counter", COUNTERS)):
        for name, series in table.items():
            suffix, label = "_total" * (kind == "counter"), series.label and f"`{series.label}`"
            yield f"| `relayd_{name}{suffix}` | {kind} | {label} | {series.help} |\n"


def pages() -> dict[Path, str]:
    """Each page as it should be."""
    tables = {DOCS / "settings.md": settings_table(), DOCS / "metrics.md": metrics_table()}
    return {page: _GENERATED.sub("".join(rows), page.read_text()) for page, rows in tables.items()}


if __name__ == "__main__":
    for page, text in pages().items():
        page.write_text(text)
