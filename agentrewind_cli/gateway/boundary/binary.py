"""Bytes travel as base64, in which no secret would be found. So they are stored with their text as text."""

import base64
import re
from collections.abc import Callable
from typing import Any

from agentrewind_cli.engine.redaction.texts import as_bytes, as_text

KEY = "$bytes"
MARK = f'"{KEY}"'.encode()
_TEXT_RUN = re.compile(r"([^\x00-\x08\x0b\x0c\x0e-\x1f\udc80-\udcff]{8,})")


def to_stored(value: Any) -> Any:
    """Raises ValueError for what is not base64."""
    return _map_bytes(value, lambda encoded: _parts(base64.b64decode(encoded, validate=True)), str)


def to_wire(value: Any) -> Any:
    return _map_bytes(value, lambda parts: base64.b64encode(_joined(parts)).decode(), list)


def _parts(data: bytes) -> list[str]:
    """Text and base64 in turn, beginning with text."""
    try:
        return [data.decode()]
    except UnicodeError:
        runs = _TEXT_RUN.split(as_text(data))
    return ["", *(run if index % 2 else base64.b64encode(as_bytes(run)).decode() for index, run in enumerate(runs))]


def _joined(parts: list[str]) -> bytes:
    return b"".join(_decoded(part) if index % 2 else as_bytes(part) for index, part in enumerate(parts))


def _decoded(part: str) -> bytes:
    try:
        return base64.b64decode(part, validate=True)
    except ValueError:  # Some of it looked like a secret, and the vault is absent.
        return as_bytes(part)


def _map_bytes(value: Any, change: Callable[[Any], Any], form: type) -> Any:
    if isinstance(value, list):
        return [_map_bytes(item, change, form) for item in value]
    if not isinstance(value, dict):
        return value
    if len(value) == 1 and isinstance(value.get(KEY), form):
        return {KEY: change(value[KEY])}
    return {key: _map_bytes(item, change, form) for key, item in value.items()}
