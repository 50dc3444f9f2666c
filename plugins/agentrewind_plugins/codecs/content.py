"""Message content: a string, or a list of typed parts. OpenAI's and Anthropic's formats share this shape."""

from typing import Any

from agentrewind.plugin import as_object, as_objects, as_text
from agentrewind_plugins.values import Json, json_text, lines

TEXT_PARTS = ("text", "input_text", "output_text")
_SHOWN_AS_OTHER_FIELDS = ("thinking", "redacted_thinking", "tool_use", "tool_result")
_LONGEST_NAME = 120


def label(kind: str, *, name: str = "", data: str = "") -> str:
    """Returns a label for an image or a file, such as `[image/png, 12 kB]`. `data` is base64 or a data URL."""
    if name.startswith("data:"):
        name, data = "", name
    if data.startswith("data:"):
        head, _, data = data.partition(",")
        kind = head.removeprefix("data:").partition(";")[0] or kind
    if len(name) > _LONGEST_NAME:
        name = name[:_LONGEST_NAME] + "…"
    size = _size(len(data.rstrip("=")) * 3 // 4) if data else ""
    return f"[{', '.join(filter(None, (kind[:_LONGEST_NAME], name, size)))}]"


def content_text(content: Any) -> str:
    """Returns the text of a message, with a label for each part that is not text."""
    if content is None or isinstance(content, str):
        return content or ""
    if not isinstance(content, list):
        return json_text(content)
    pieces: list[str] = []
    was_cited = False
    for part in content:
        is_cited = bool(as_object(part).get("citations"))
        # Citations cut one sentence into many parts.
        if pieces and (is_cited or was_cited):
            pieces[-1] += _part_text(part)
        else:
            pieces.append(_part_text(part))
        was_cited = is_cited
    return lines(pieces)


def with_text(content: Any, text: str, part_type: str = "text") -> Any:
    """Returns content with only `text`, in the form that the program used: a string, or a part with its cache mark."""
    # Anthropic refuses an empty part, but takes an empty string.
    if not isinstance(content, list) or not text:
        return text
    parts = [part for part in as_objects(content) if part.get("type") in TEXT_PARTS]
    return [{**(parts[-1] if parts else {"type": part_type}), "text": text}]


def with_more_text(content: Any, text: str, part_type: str = "text") -> Any:
    """Returns content that ends with `text`. A list gets a new part, so that a cache of the old ones still holds."""
    if isinstance(content, list):
        return [*content, {"type": part_type, "text": text}]
    return f"{content_text(content)}\n\n{text}" if content else text


def _part_text(part: Any) -> str:
    if not isinstance(part, dict):
        return as_text(part)
    kind = as_text(part, "type") or "text"
    if kind in _SHOWN_AS_OTHER_FIELDS:
        return ""
    if kind in TEXT_PARTS:
        return as_text(part, "text")
    if kind == "refusal":
        return as_text(part, "refusal")
    return _attachment_label(kind, part)


def _attachment_label(kind: str, part: Json) -> str:
    fields = {**part, **as_object(part, kind), **as_object(part, "source")}

    def first(*keys: str) -> str:
        return next(filter(None, (as_text(fields, key) for key in keys)), "")

    media = first("media_type") or kind.removeprefix("input_").removesuffix("_url")
    name = first("filename", "title", "name", "url", "image_url", "file_url", "document_url", "file_id")
    if fields.get("type") == "text":
        return lines((label(media, name=name), first("data")))
    return label(media, name=name, data=first("data", "file_data"))


def _size(size: int) -> str:
    if size < 1000:
        return f"{size} B"
    return f"{size / 1000:.0f} kB" if size < 999_500 else f"{size / 1e6:.1f} MB"
