"""aimock's fixtures: for each model call, a rule that accepts its request, and its answer."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from agentrewind_cli.analysis.entries import as_text
from agentrewind_cli.analysis.timeline import Row
from agentrewind_cli.errors import RewindError
from agentrewind_cli.session import jsonio
from agentrewind_cli.session.events import HttpCall, Message, ModelCall, Reply, ToolCall
from agentrewind_cli.views.export import Export
from agentrewind_cli.views.export.aimock_match import Seen, needle, seen_in
from agentrewind_cli.views.export.values import Json, present

_OUT_OF_TOKENS = ("length", "max_tokens", "max_output_tokens")


@dataclass(eq=False)
class _Fixture:
    seen: Seen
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
    lanes: dict[str, Seen] = {}
    for row in export.rows():
        event = row.event
        seen = lanes.get(event.lane, Seen())
        if isinstance(event, ModelCall):
            if response := _response(row):
                seen = seen_in(row) or seen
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


def _match(seen: Seen, row: Row) -> Json:
    """The rule for a call. A call that was loaded from an aimock file keeps the rule that it had there."""
    if isinstance(own := row.event.extra.get("match"), dict):
        return dict(own)
    # A log names the model that answered, which need not be the name that was asked for.
    model = row.prompt.model if row.prompt else ""
    position = {"turnIndex": seen.answers, "hasToolResult": seen.has_tool_result}
    return present(userMessage=needle(seen.user), model=model) | position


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
                fixture.match |= present(systemMessage=needle(fixture.seen.system))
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
