"""What aimock sees in a request. It converts each format in its own way, so a codec's reading would not match."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from agentrewind_cli.analysis.timeline import Row
from agentrewind_cli.engine.reading import sent_request
from agentrewind_cli.session.events import ModelCall
from agentrewind_cli.session.placeholders import PLACEHOLDER
from agentrewind_cli.views.export.values import Json, body_of, by_endpoint

Turn = tuple[str, str | None]
"""A role, and the text if there is any."""


class Seen(NamedTuple):
    """The state of a conversation, as far as a rule can test it."""

    user: str = ""
    system: str = ""
    answers: int = 0
    has_tool_result: bool = False

    def after(self, role: str, text: str | None = None) -> "Seen":
        if role == "user":
            return self._replace(user=self.user if text is None else text, has_tool_result=False)
        if role == "system":
            return self._replace(system=self.system or text or "")
        if role == "assistant":
            return self._replace(answers=self.answers + 1)
        return self._replace(has_tool_result=True) if role == "tool" else self


def seen_in(row: Row) -> Seen | None:
    """The state that a model call's request shows. None if the source kept no request."""
    call = row.event
    assert isinstance(call, ModelCall)
    request = sent_request(call)
    turns: Iterator[Turn]
    if request and (reader := by_endpoint(request, _READERS)):
        turns = reader(body_of(request))
    elif row.prompt and row.prompt.messages:
        turns = ((message.role, message.content) for message in row.prompt.messages)
    else:
        return None
    seen = Seen()
    for turn in turns:
        seen = seen.after(*turn)
    return seen


def needle(text: str) -> str:
    """The longest part of the text with no placeholder. A rule matches a substring, and a live request has secrets."""
    return max(PLACEHOLDER.split(text)[:: PLACEHOLDER.groups + 1], key=len)


def _objects(value: Any) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def _text(content: Any) -> str | None:
    if isinstance(content, str):
        return content
    parts = [part for part in _objects(content) if isinstance(part.get("text"), str) and not part.get("thought")]
    return "".join(part["text"] for part in parts) if parts else None


def _chat(body: Json) -> Iterator[Turn]:
    return ((str(message.get("role")), _text(message.get("content"))) for message in _objects(body.get("messages")))


def _anthropic(body: Json) -> Iterator[Turn]:
    yield "system", _text(body.get("system"))
    for message in _objects(body.get("messages")):
        text = _text(message.get("content"))
        has_results = any(block.get("type") == "tool_result" for block in _objects(message.get("content")))
        if text is not None or not has_results:
            yield str(message.get("role")), text or ""
        if has_results:
            yield "tool", None


def _responses(body: Json) -> Iterator[Turn]:
    """aimock counts each tool call as an answer. If a result comes without its call, aimock invents that call."""
    yield "system", _text(body.get("instructions"))
    if isinstance(body.get("input"), str):
        yield "user", body["input"]
    has_asked = False
    for item in _objects(body.get("input")):
        kind, role = item.get("type"), item.get("role")
        if role:
            yield "system" if role == "developer" else str(role), _text(item.get("content")) or ""
            has_asked = has_asked and role != "user"
        elif kind in ("function_call", "item_reference") or (kind == "function_call_output" and not has_asked):
            yield "assistant", None
            has_asked = True
        if kind == "function_call_output":
            yield "tool", None


def _gemini(body: Json) -> Iterator[Turn]:
    instruction = body.get("systemInstruction")
    yield "system", _text(instruction.get("parts")) if isinstance(instruction, dict) else None
    for content in _objects(body.get("contents")):
        role, text = content.get("role", "user"), _text(content.get("parts"))
        has_results = any("functionResponse" in part for part in _objects(content.get("parts")))
        if role == "model":
            yield "assistant", None
        elif role == "user":
            if has_results:
                yield "tool", None
            if text is not None or not has_results:
                yield "user", text or ""


_READERS: dict[str, Callable[[Json], Iterator[Turn]]] = {
    "/chat/completions": _chat,
    "/messages": _anthropic,
    ":rawPredict": _anthropic,
    ":streamRawPredict": _anthropic,
    "/responses": _responses,
    ":generateContent": _gemini,
    ":streamGenerateContent": _gemini,
}
