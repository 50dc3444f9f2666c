"""JSON through msgspec, with the standard library for what it refuses (lone surrogates, NaN)."""

import json
from typing import Any

import msgspec

from agentrewind_cli.session.limits import MAX_DEPTH

_FLOAT_DIGITS = 17


def _float_or_text(number: str) -> float | str:
    digits = number.lower().partition("e")[0].replace(".", "").strip("-0") if len(number) > _FLOAT_DIGITS else ""
    return number if len(digits) > _FLOAT_DIGITS else float(number)


_decode = msgspec.json.Decoder().decode
_decode_exactly = msgspec.json.Decoder(float_hook=_float_or_text).decode
_encode = msgspec.json.Encoder().encode
_encode_sorted = msgspec.json.Encoder(order="sorted").encode


class TooDeep(ValueError):
    def __init__(self) -> None:
        super().__init__(f"JSON is nested more than {MAX_DEPTH} levels deep")


def fault(error: ValueError) -> str:
    """Why `loads` failed, without quoting the text."""
    if isinstance(error, UnicodeError):
        return "not UTF-8"
    return str(error) if isinstance(error, TooDeep) else "not valid JSON"


def is_too_deep(value: Any, allowed: int = MAX_DEPTH) -> bool:
    level = [value]
    for _ in range(allowed + 1):
        if not (nested := [each for each in level if isinstance(each, (list, dict))]):
            return False
        level = [item for each in nested for item in (each.values() if isinstance(each, dict) else each)]
    return True


def loads(text: bytes | str) -> Any:
    """Parse JSON, or raise ValueError."""
    try:
        return _decode(text)
    except (msgspec.DecodeError, UnicodeError):
        pass
    except RecursionError:
        raise TooDeep from None
    try:
        return json.loads(text if isinstance(text, str) else text.decode("utf-8-sig"))
    except RecursionError:
        raise TooDeep from None


def try_loads(text: bytes | str, default: Any = None) -> Any:
    """Parse JSON, or give `default`."""
    try:
        return loads(text)
    except ValueError:
        return default


def loads_exactly(text: bytes, default: Any = None) -> Any:
    """Like `try_loads`, but a number with more digits than a float holds stays text, so it compares exactly."""
    try:
        return _decode_exactly(text)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return try_loads(text, default)


def dumps(value: Any, *, sort_keys: bool = False) -> bytes:
    """Compact UTF-8 JSON."""
    try:
        return _encode_sorted(value) if sort_keys else _encode(value)
    except UnicodeError:
        text = json.dumps(
            value, separators=(",", ":"), sort_keys=sort_keys, ensure_ascii=False, default=msgspec.to_builtins
        )
        return text.encode("utf-8", "backslashreplace")


def pretty(value: Any) -> bytes:
    """Indented UTF-8 JSON with a final newline."""
    try:
        return msgspec.json.format(_encode(value), indent=2) + b"\n"
    except UnicodeError:
        return json.dumps(value, indent=2, ensure_ascii=False).encode("utf-8", "backslashreplace") + b"\n"
