"""Tells what the user typed from what Codex and its other agents wrote."""

import re

from agentrewind.plugin import Message, as_list, as_object, as_objects, as_text
from agentrewind_plugins.values import Json, content_text, lines

_INJECTED = re.compile(
    r"\s*(?:# AGENTS\.md|<(\w+_\w+|skill|permissions|heartbeat)[ >]|</?image\b"
    r"|Warning: (?:The maximum number of unified exec|apply_patch was requested|Your account was flagged)"
    r"|Another language model started to solve)"
)
_IDE_REQUEST = re.compile(r"^## My request(?: for Codex)?:", re.MULTILINE)
_CIPHER_TEXT = re.compile(r"gAAAAA[\w=-]+")


def typed_text(message: Json) -> str:
    """Returns the part of a user message that the user typed. Codex sends its own context under that role too."""
    content = message.get("content")
    parts = [content_text(part) for part in as_list(content) or [content]]
    kinds = as_list(as_object(message, "internal_chat_message_metadata_passthrough"), "content_item_kinds")
    kinds = kinds if len(kinds) == len(parts) else [""] * len(parts)
    typed = (part for part, kind in zip(parts, kinds, strict=True) if _is_typed(part, as_text(kind)))
    return without_editor_context("\n".join(typed))


def _is_typed(part: str, kind: str) -> bool:
    """Newer versions state where each part comes from. Older ones leave only the text to go by."""
    if kind not in ("", "unknown") and not part.startswith(("<image", "</image")):
        return kind in ("user.text", "user.image", "user.audio")
    found = _INJECTED.match(part)
    return not found or bool(found[1] and not part.rstrip().endswith(">"))


def without_editor_context(said: str) -> str:
    request = _IDE_REQUEST.search(said) if said.lstrip().startswith("# ") else None
    return said[request.end() :].strip() if request else said


def review_command(request: Json) -> str:
    """The log has the prompt that Codex made for the reviewer, and this summary of what the user chose."""
    return f"/review {as_text(request, 'target', 'instructions') or as_text(request, 'user_facing_hint')}".strip()


def from_agent(message: Json) -> Message:
    """Returns what one agent sent to another. A task is the prompt of the sub-agent that gets it."""
    parts = as_objects(message, "content") or [{"text": message.get("content")}, message]
    said = lines((as_text(part, "text") or _sealed(part)).strip() for part in parts)
    header, _, task = said.partition("\nPayload:")
    if header.startswith("Message Type: NEW_TASK") or message.get("trigger_turn") is True:
        return Message(role="user", text=task.strip() or said)
    return Message(role="system", text=said)


def _sealed(part: Json) -> str:
    """OpenAI encrypts what its models send to each other. With other providers, this field is plain text."""
    text = as_text(part, "encrypted_content")
    return "[encrypted]" if _CIPHER_TEXT.fullmatch(text) else text
