"""Reading JSON that has no schema: a value of the wrong type counts as missing."""

import re
from datetime import UTC, datetime
from typing import Any
from urllib.parse import unquote

from agentrewind.plugin import try_loads

Json = dict[str, Any]

_TITLE_LENGTH = 100
_FILE_URI = re.compile(r"(?:file|vscode-remote)://[^/]*(?:/(?=[A-Za-z](?::|%3[Aa])))?(.*)")
_MEDIA = ("image", "input_image", "imageUrl", "image_url", "audio", "document")


def text(value: Any) -> str:
    return value if isinstance(value, str) else ""


def maybe_text(value: Any) -> str | None:
    """For file contents, where empty and unknown differ."""
    return value if isinstance(value, str) else None


def obj(value: Any, *keys: str) -> Json:
    """The object found by following `keys`."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}


def items(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def objects(value: Any) -> list[Json]:
    return [item for item in items(value) if isinstance(item, dict)]


def number(value: Any) -> float | None:
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    return value if is_number and abs(value) < 1e30 else None


def maybe_count(value: Any) -> int | None:
    if isinstance(value, str):
        return int(value) if value.isdecimal() and len(value) < 30 else None
    return None if number(value) is None else int(value)


def count(value: Any) -> int:
    return maybe_count(value) or 0


def parsed(value: Any) -> Any:
    """What a string of JSON holds. Any other value stays as it is."""
    return try_loads(value, value) if isinstance(value, str) and value.lstrip()[:1] in ("{", "[") else value


def unix_ms(value: Any) -> float | None:
    """From an ISO time (UTC unless it says otherwise) or from milliseconds."""
    if not isinstance(value, str):
        return value if 0 < (number(value) or 0) < 1e14 else None
    try:
        moment = datetime.fromisoformat(value)
    except ValueError:
        return None
    return round((moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp() * 1000)


def elapsed(start: float | None, end: float | None) -> float | None:
    return end - start if start is not None and end is not None and end >= start else None


def content_text(content: Any) -> str:
    """The text of a string, a part or a list of parts. An image or the like becomes a short label."""
    if isinstance(content, str):
        return content
    if isinstance(content, list):
        return "\n".join(filter(None, map(content_text, content)))
    part = obj(content)
    if part.get("type") in _MEDIA or "inlineData" in part:
        media_type = obj(part, "source").get("media_type") or obj(part, "inlineData").get("mimeType")
        return f"[{text(media_type) or 'image'}]"
    return text(part.get("text"))


def joined(first: str, second: str) -> str:
    return f"{first}\n\n{second}" if first and second else first or second


def tagged(source: str, tag: str) -> str | None:
    """What stands between the first `<tag>` and the last `</tag>`."""
    start, end = source.find(f"<{tag}>"), source.rfind(f"</{tag}>")
    return source[start + len(tag) + 2 : end] if 0 <= start < end else None


def local_path(value: Any) -> str:
    """A path, from a path or a file URI of any system."""
    uri = _FILE_URI.fullmatch(text(value))
    return unquote(uri[1]) if uri else text(value)


def headline(prompt: str) -> str:
    line = " ".join(prompt[: 10 * _TITLE_LENGTH].split())
    return line if len(line) <= _TITLE_LENGTH else line[: _TITLE_LENGTH - 1] + "…"
