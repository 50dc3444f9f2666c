"""Reads and writes the rows of a log that is being cut."""

import json
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from agentrewind.plugin import LogCut, RewindError, read_json_lines
from agentrewind_plugins.values import Json


def rows_of(path: Path) -> list[Json]:
    return list(read_json_lines(path, Counter()))


def as_lines(rows: Iterable[Json]) -> bytes:
    """Half of a surrogate pair, which a JavaScript string may hold, becomes a JSON escape again."""
    text = "".join(json.dumps(row, ensure_ascii=False, separators=(",", ":")) + "\n" for row in rows)
    return text.encode(errors="backslashreplace")


def not_found(cut: LogCut) -> RewindError:
    return RewindError(f"Step {cut.before.step} has no row of its own in {cut.log}.", "Choose another step.")
