"""Small helpers for JSON values and texts, beside the public `as_*` functions."""

import re
from collections.abc import Iterable
from typing import Any
from urllib.parse import unquote

from agentrewind.plugin import Usage, as_count, as_object, as_objects, as_text, dumps, try_loads

Json = dict[str, Any]

_FILE_URI = re.compile(r"(?:file|vscode-remote)://[^/]*(?:/(?=[A-Za-z](?::|%3[Aa])))?(.*)")
_MEDIA = ("image", "input_image", "imageUrl", "image_url", "audio", "document")


def maybe_text(value: Any) -> str | None:
    """Returns None for anything but a string. An empty file and an unknown one must differ."""
    return value if isinstance(value, str) else None


def count(*values: Any) -> int:
    """Returns the first of the values that is a count above zero, or else 0."""
    return next(filter(None, map(as_count, values)), 0)


def total(*values: Any) -> int | None:
    """Returns the sum of the counts that are present, or None if none is."""
    counts = [count for count in map(as_count, values) if count is not None]
    return sum(counts) if counts else None


def usage_with_cache(uncached: Any, output: Any, cache_read: Any, cache_written: Any) -> Usage:
    """Returns the usage of a source whose input count leaves out the cached tokens."""
    return Usage(
        input_tokens=total(uncached, cache_read, cache_written),
        output_tokens=as_count(output),
        cache_read_tokens=count(cache_read),
        cache_write_tokens=count(cache_written),
    )


def tier_of(*names: Any) -> str:
    """Returns the first of the names that is not a provider's word for its usual service."""
    return next((name for name in map(as_text, names) if name not in ("", "standard", "default", "auto")), "")


def of_type(parts: Any, kind: str) -> list[Json]:
    return [part for part in as_objects(parts) if part.get("type") == kind]


def json_text(value: Any) -> str:
    """Returns a string as it is, and anything else as JSON."""
    return value if isinstance(value, str) else dumps(value).decode()


def without(document: Json, *keys: str) -> Json:
    return {key: value for key, value in document.items() if key not in keys}


def present(**fields: Any) -> Json:
    """Returns the fields that are not empty."""
    return {key: value for key, value in fields.items() if value}


def lines(pieces: Iterable[str]) -> str:
    return "\n".join(filter(None, pieces))


def parsed(value: Any) -> Any:
    """Parses a string that holds a JSON object or array. Any other value stays as it is."""
    return try_loads(value, value) if isinstance(value, str) and value.lstrip()[:1] in ("{", "[") else value


def elapsed(start: float | None, end: float | None) -> float | None:
    return end - start if start is not None and end is not None and end >= start else None


def content_text(content: Any) -> str:
    """Returns the text of a string, a part or a list of parts. An image or the like becomes a short label."""
    if isinstance(content, str):
        return content
    if isinstance(content, list):
        return lines(map(content_text, content))
    part = as_object(content)
    if part.get("type") in _MEDIA or "inlineData" in part:
        media_type = as_object(part, "source").get("media_type") or as_object(part, "inlineData").get("mimeType")
        return f"[{as_text(media_type) or 'image'}]"
    return as_text(part, "text")


def joined(first: str, second: str) -> str:
    return f"{first}\n\n{second}" if first and second else first or second


def tagged(source: str, tag: str) -> str | None:
    """Returns what stands between the first `<tag>` and the last `</tag>`."""
    start, end = source.find(f"<{tag}>"), source.rfind(f"</{tag}>")
    return source[start + len(tag) + 2 : end] if 0 <= start < end else None


def local_path(value: Any) -> str:
    """Returns a path, from a path or a file URI of any system."""
    uri = _FILE_URI.fullmatch(as_text(value))
    return unquote(uri[1]) if uri else as_text(value)
