"""Finds the message in an error body. Hosts of one format differ as much as the formats do."""

from typing import Any

from agentrewind_plugins.codecs.values import Json, as_object, as_objects, as_text, json_text

_LONGEST_EXCERPT = 500


def stated_error(document: Json) -> str:
    """The error that a document reports, whatever the status was. Empty if it reports none."""
    for holder in (document, as_object(document.get("response")), *as_objects(document.get("choices"))[:1]):
        if holder.get("error"):
            return _message(holder["error"])
    return _message(document) if "error" in (document.get("type"), document.get("object")) else ""


def status_error(status: int, documents: list[Json], body: str) -> str:
    """The message of a response whose status is a failure."""
    if documents:
        return stated_error(documents[0]) or _message(documents[0])
    return excerpt(body) or f"HTTP {status}"


def excerpt(text: str) -> str:
    text = text.strip()
    return text if len(text) <= _LONGEST_EXCERPT else text[:_LONGEST_EXCERPT] + "…"


def _message(error: Any) -> str:
    fields = as_object(error)
    message = fields.get("message") or fields.get("detail") or error
    if not isinstance(message, str):
        return excerpt(json_text(message))
    # OpenRouter's own message only says that the provider behind it failed.
    cause = as_text(as_object(fields.get("metadata")).get("raw"))
    return f"{message}: {excerpt(cause)}" if cause else message or "error"
