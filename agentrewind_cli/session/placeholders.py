"""The text that stands where a secret was. docs/reference/session-format.md lists its forms."""

import re
from collections.abc import Mapping
from typing import Any

from agentrewind_cli.patterns import lazy_pattern
from agentrewind_cli.session import jsonio

OPENING = "[redacted:"
ESCAPED_OPENING = "[redacted:0]"
PLACEHOLDER = lazy_pattern(r"\[redacted:(?P<number>\d{1,9})(?P<spelling>\.\d{1,9})?(?P<continues>\+)?\]")


def placeholder(label: int | str, *, continues: bool = False) -> str:
    return f"{OPENING}{label}{'+' if continues else ''}]"


def numbers_in(text: str) -> set[str]:
    return {found["number"] for found in PLACEHOLDER.finditer(text)} - {"0"}


def restore(text: str, vault: Mapping[str, str]) -> str:
    """Put back what the vault holds. Any other secret shows as one plain placeholder."""

    def original(found: re.Match[str]) -> str:
        if found["number"] == "0":
            return OPENING
        fallback = "" if found["continues"] else placeholder(found["number"])
        return vault.get(found["number"] + (found["spelling"] or ""), fallback)

    return PLACEHOLDER.sub(original, text) if OPENING in text else text


def without_numbers(value: Any) -> Any:
    """The value with every placeholder as `[redacted]`, because two runs number their secrets differently."""
    return jsonio.loads(PLACEHOLDER.sub("[redacted]", restore(jsonio.dumps(value).decode(), {})))


def restore_bytes(data: bytes, vault: Mapping[str, str]) -> bytes:
    if OPENING.encode() not in data:
        return data
    return restore(data.decode("utf-8", "surrogateescape"), vault).encode("utf-8", "surrogateescape")


def restore_value(value: Any, vault: Mapping[str, str]) -> Any:
    """`restore` for any JSON value. The vault holds each secret as it is written in JSON source."""
    return jsonio.loads(restore_bytes(jsonio.dumps(value), vault))
