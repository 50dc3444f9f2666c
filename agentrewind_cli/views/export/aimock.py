"""aimock's fixtures: for each model call, a rule that accepts its request, and its answer.

aimock converts each format to Chat Completions in its own way before it matches, so a codec's reading would not do.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from agentrewind_cli.analysis.entries import as_text
from agentrewind_cli.analysis.timeline import Row
from agentrewind_cli.engine.reading import sent_request
from agentrewind_cli.errors import RewindError
from agentrewind_cli.session import jsonio
from agentrewind_cli.session.events import HttpCall, Message, ModelCall, Reply, ToolCall
from agentrewind_cli.session.placeholders import PLACEHOLDER
from agentrewind_cli.views.export import Export
from agentrewind_cli.views.export.values import Json, body_of, by_endpoint, present

_Turn = tuple[str, str | None]
"""A role, and the text if there is any."""


class _Seen(NamedTuple):
    """The state of a conversation, as far as a rule can test it."""

    user: str = ""
    system: str = ""
    answers: int = 0
    has_tool_result: bool = False

    def after(self, role: str, text: str | None = None) -> "_Seen":
        if role == "user":
            return self._replace(user=self.user if text is None else text, has_tool_result=False)
        if role == "system":
            return self._replace(system=self.system or text or "")
        if role == "assistant":
            return self._replace(answers=self.answers + 1)
        return self._replace(has_tool_result=True) if role == "tool" else self


def _seen_in(row: Row) -> _Seen | None:
    """The state that a model call's request shows. None if the source kept no request."""
    call = row.event
    assert isinstance(call, ModelCall)
    request = sent_request(call)
    turns: Iterator[_Turn]
    if request and (reader := by_endpoint(request, _READERS)):
        turns = reader(body_of(request))
    elif row.prompt and row.prompt.messages:
        turns = ((message.role, message.content) for message in row.prompt.messages)
    else:
        return None
    seen = _Seen()
    for turn in turns:
        seen = seen.after(*turn)
    return seen


def _needle(text: str) -> str:
    """The longest part of the text with no placeholder. A rule matches a substring, and a live request has secrets."""
    return max(PLACEHOLDER.split(text)[:: PLACEHOLDER.groups + 1], key=len)


def _objects(value: Any) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def _text(content: Any) -> str | None:
    if isinstance(content, str):
        return content
    parts = [part for part in _objects(content) if isinstance(part.get("text"), str) and not part.get("thought")]
    return "".join(part["text"] for part in parts) if parts else None


def _chat(body: Json) -> Iterator[_Turn]:
    return ((str(message.get("role")), _text(message.get("content"))) for message in _objects(body.get("messages")))


def _anthropic(body: Json) -> Iterator[_Turn]:
    yield "system", _text(body.get("system"))
    for message in _objects(body.get("messages")):
        text = _text(message.get("content"))
        has_results = any(block.get("type") == "tool_result" for block in _objects(message.get("content")))
        if text is not None or not has_results:
            yield str(message.get("role")), text or ""
        if has_results:
            yield "tool", None


def _responses(body: Json) -> Iterator[_Turn]:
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


def _gemini(body: Json) -> Iterator[_Turn]:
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


_READERS: dict[str, Callable[[Json], Iterator[_Turn]]] = {
    "/chat/completions": _chat,
    "/messages": _anthropic,
    ":rawPredict": _anthropic,
    ":streamRawPredict": _anthropic,
    "/responses": _responses,
    ":generateContent": _gemini,
    ":streamGenerateContent": _gemini,
}


_OUT_OF_TOKENS = ("length", "max_tokens", "max_output_tokens")


@dataclass(eq=False)
class _Fixture:
    seen: _Seen
    match: Json
    response: Json


def render(export: Export) -> Iterator[bytes]:
    fixtures = list(_fixtures(export))
    if not fixtures:
        raise RewindError(f"{export.session.id} has no model's answer for aimock to serve.", "Choose another --format.")
    _tell_apart(fixtures)
    entries = [{"match": each.match, "response": each.response} for each in _narrowest_first(fixtures)]
    yield jsonio.pretty({"fixtures": entries})


def _fixtures(export: Export) -> Iterator[_Fixture]:
    """A log has no requests, so each lane's conversation is followed to work out what they held."""
    lanes: dict[str, _Seen] = {}
    for row in export.rows():
        event = row.event
        seen = lanes.get(event.lane, _Seen())
        if isinstance(event, ModelCall):
            if response := _response(row):
                seen = _seen_in(row) or seen
                yield _Fixture(seen, _match(seen, row), response)
            else:
                export.left_out["model call without an answer"] += 1
            lanes[event.lane] = seen if row.error else seen.after("assistant")
        elif isinstance(event, ToolCall) and not event.by_user:
            lanes[event.lane] = seen.after("tool")
        elif isinstance(event, Message) and event.role in ("user", "tool"):
            lanes[event.lane] = seen.after(event.role, event.text)
        elif isinstance(event, HttpCall):
            export.left_out["request that is not a model call"] += 1


def _match(seen: _Seen, row: Row) -> Json:
    """The rule for a call. A call that was loaded from an aimock file keeps the rule that it had there."""
    if isinstance(own := row.event.extra.get("match"), dict):
        return dict(own)
    # A log names the model that answered, which need not be the name that was asked for.
    model = row.prompt.model if row.prompt else ""
    position = {"turnIndex": seen.answers, "hasToolResult": seen.has_tool_result}
    return present(userMessage=_needle(seen.user), model=model) | position


def _response(row: Row) -> Json | None:
    call, reply = row.event, row.reply or Reply()
    assert isinstance(call, ModelCall)
    status = call.response.status if call.response else call.extra.get("status")
    if row.error and not (reply.text or reply.tool_calls):
        is_stated = isinstance(status, int) and status >= 400
        return {"error": {"message": row.error}, "status": status if is_stated else 500}
    if row.reply is None:
        return None
    calls = [
        {"name": each.name, "arguments": as_text(each.args) or "{}"} | present(id=each.id) for each in reply.tool_calls
    ]
    said = {"content": reply.text} if reply.text or not calls else {}
    finish = "length" if reply.stop_reason.lower() in _OUT_OF_TOKENS else ""
    return said | present(toolCalls=calls, reasoning=reply.reasoning, finishReason=finish, usage=_usage(reply))


def _usage(reply: Reply) -> Json:
    """The counts under every provider's names. aimock returns only the names of the API that is called."""
    sent, received = (reply.usage.input_tokens, reply.usage.output_tokens) if reply.usage else (None, None)
    total = None if sent is None or received is None else sent + received
    return present(
        prompt_tokens=sent,
        completion_tokens=received,
        total_tokens=total,
        input_tokens=sent,
        output_tokens=received,
        promptTokenCount=sent,
        candidatesTokenCount=received,
        totalTokenCount=total,
    )


def _groups_with_same_rule(fixtures: list[_Fixture]) -> list[list[_Fixture]]:
    groups: dict[bytes, list[_Fixture]] = {}
    for fixture in fixtures:
        groups.setdefault(jsonio.dumps(fixture.match, sort_keys=True), []).append(fixture)
    return [group for group in groups.values() if len(group) > 1]


def _tell_apart(fixtures: list[_Fixture]) -> None:
    """Make equal rules differ, by system prompt or else by position. The last has no position, so it stays valid."""
    for group in _groups_with_same_rule(fixtures):
        if len({fixture.seen.system for fixture in group}) > 1:
            for fixture in group:
                fixture.match |= present(systemMessage=_needle(fixture.seen.system))
    for group in _groups_with_same_rule(fixtures):
        for position, fixture in enumerate(group[:-1]):
            fixture.match["sequenceIndex"] = position


def _narrowest_first(fixtures: list[_Fixture]) -> list[_Fixture]:
    """Keep the run's order, but put a fixture before any fixture whose wider rule would also accept its request."""
    ordered: list[_Fixture] = []
    rivals: dict[str, list[tuple[str, _Fixture]]] = {}
    for fixture in fixtures:
        same_turn = rivals.setdefault(repr(fixture.match.get("turnIndex")), [])
        user = as_text(fixture.match.get("userMessage"))
        near = [rival for text, rival in same_turn if text in user and rival.match != fixture.match]
        wider = [ordered.index(rival) for rival in near if _is_wider(rival.match, fixture.match)]
        ordered.insert(min(wider, default=len(ordered)), fixture)
        if "turnIndex" in fixture.match:
            same_turn.append((user, fixture))
    return ordered


def _is_wider(rule: Json, other: Json) -> bool:
    ours, theirs = ([as_text(x.get(key)) for key in ("userMessage", "systemMessage", "model")] for x in (rule, other))
    takes_model = not ours[2] or re.fullmatch(re.escape(ours[2]) + r"(-\d.*)?", theirs[2])
    takes_texts = ours[0] in theirs[0] and ours[1] in theirs[1]
    same_state = rule.get("hasToolResult") == other.get("hasToolResult")
    return ours != theirs and takes_texts and bool(takes_model) and same_state
