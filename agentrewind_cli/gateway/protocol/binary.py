"""Converts binary values between base64, in which they travel, and a stored form in which secrets can be found."""

import base64
from collections.abc import Callable
from typing import Any

from agentrewind_cli.engine.redaction.texts import as_bytes, as_text
from agentrewind_cli.patterns import lazy_pattern

KEY = "$bytes"
MARK = f'"{KEY}"'.encode()
_TEXT_RUN = lazy_pattern(r"([^\x00-\x08\x0b\x0c\x0e-\x1f\udc80-\udcff]{8,})")


def to_stored(value: Any) -> Any:
    """Raises ValueError for what is not base64."""
    return _map_bytes(value, lambda encoded: _parts(base64.b64decode(encoded, validate=True)), _is_encoded)


def to_wire(value: Any) -> Any:
    return _map_bytes(value, lambda parts: base64.b64encode(_joined(parts)).decode(), _is_parts)


def _is_encoded(content: Any) -> bool:
    if _is_parts(content):  # A list here would be read back as bytes.
        raise ValueError(f"{KEY} holds a list, not base64")
    return isinstance(content, str)


def _is_parts(content: Any) -> bool:
    return isinstance(content, list) and all(isinstance(part, str) for part in content)


def _parts(data: bytes) -> list[str]:
    """Splits the bytes into parts that are text and base64 in turn, beginning with text."""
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


def _map_bytes(value: Any, change: Callable[[Any], Any], fits: Callable[[Any], bool]) -> Any:
    if isinstance(value, list):
        return [_map_bytes(item, change, fits) for item in value]
    if not isinstance(value, dict):
        return value
    if len(value) == 1 and fits(value.get(KEY)):
        return {KEY: change(value[KEY])}
    return {key: _map_bytes(item, change, fits) for key, item in value.items()}
