"""Continue sessions, from the IDE extensions and the command-line client."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path

from agentrewind.plugin import (
    Event,
    LoadedSession,
    Loader,
    LogEntry,
    Message,
    Note,
    Outcome,
    Reply,
    ToolCall,
    Usage,
    as_count,
    as_number,
    as_object,
    as_objects,
    as_text,
    as_time,
)
from agentrewind_plugins.loaders.calls import (
    COMPACTED,
    finish,
    hunks,
    is_refusal,
    model_call,
    request_of,
    tool_call,
    whole_read,
)
from agentrewind_plugins.loaders.records import opening, read_document, side_file, unknown
from agentrewind_plugins.loaders.sessions import Synopsis, entries, first_prompt, log_files, stem
from agentrewind_plugins.values import Json, content_text, count, joined, local_path, maybe_text, parsed

_INDEX = "sessions"
_UNTITLED = ("", "Untitled Session", "New Session")
_OUTCOMES: dict[str, Outcome] = {"done": "ok", "errored": "error", "canceled": "refused"}
_READERS = ("List", "Search", "Diff", "read_currently_open_file", "view_diff")


class ContinueLoader(Loader):
    name = "continue"

    def recognises(self, path: Path, head: bytes) -> bool:
        return any(map(_is_session, opening(head)[:1]))

    def load(self, path: Path, *, subagents: bool = True) -> Iterable[LoadedSession]:
        synopsis = _describe(path)
        index = as_objects(side_file(path.with_name(f"{_INDEX}.json")))
        created = next((row.get("dateCreated") for row in index if row.get("sessionId") == synopsis.id), None)
        synopsis.started = as_time(as_count(created) or created)
        return [synopsis.session(self.name, partial(_read, path))]

    def discover(self, home: Path, environ: Mapping[str, str], platform: str) -> Iterable[LogEntry]:
        folder = Path(environ.get("CONTINUE_GLOBAL_DIR") or home / ".continue") / "sessions"
        paths = [path for path in log_files(folder, "*.json") if stem(path) != _INDEX]
        return entries(paths, _describe)


def _is_session(document: Json) -> bool:
    history = document.get("history")
    has_context = any("contextItems" in item for item in as_objects(history))
    return isinstance(history, list) and ("sessionId" in document or has_context)


def _describe(path: Path) -> Synopsis:
    session = as_object(read_document(path, Counter()))
    title = as_text(session, "title")
    return Synopsis(
        as_text(session, "sessionId") or stem(path),
        path,
        title=first_prompt(_events(session, Counter())) if title in _UNTITLED else title,
        project=local_path(session.get("workspaceDirectory")),
        is_empty=not session.get("history"),
    )


def _read(path: Path, skipped: Counter[str]) -> Iterator[Event]:
    return _events(as_object(read_document(path, skipped)), skipped)


def _events(session: Json, skipped: Counter[str]) -> Iterator[Event]:
    history = as_objects(session, "history")
    messages = [as_object(item, "message") for item in history]
    answers = {as_text(message, "toolCallId"): message for message in messages if message.get("role") == "tool"}
    usages = _usages(history, as_object(session, "usage"))
    project = local_path(session.get("workspaceDirectory"))
    thinking = ""
    seen = set[str]()
    for position, (item, message) in enumerate(zip(history, messages, strict=True)):
        role, said = message.get("role"), content_text(message.get("content"))
        if role in ("user", "system"):
            yield Message(role=role, text=said)
        elif role == "thinking":
            thinking = joined(thinking, said)
        elif role == "assistant":
            calls = [_call(state, answers, project) for id, state in _states(item).items() if id not in seen]
            seen.update(call.call_id for call in calls)
            reply = Reply(
                text=said,
                reasoning=joined(thinking, as_text(item, "reasoning", "text")),
                tool_calls=list(map(request_of, calls)),
                usage=usages.get(position),
                model=as_text(as_object(message, "usage").get("model") or session.get("chatModelTitle")),
            )
            thinking = ""
            yield model_call(f"{session.get('sessionId')}:{position}", reply)
            yield from calls
        elif role != "tool":
            unknown(skipped, role, "message")
        if item.get("conversationSummary"):
            yield Note(text=COMPACTED)


def _usages(history: list[Json], total: Json) -> dict[int, Usage]:
    """Returns each reply's usage by its position. What only the session's totals state is added to the last reply.

    That is the case for a compaction, and for the replies that it removed.
    """
    messages = [as_object(item, "message") for item in history]
    replies = [position for position, message in enumerate(messages) if message.get("role") == "assistant"]
    usages = {position: _usage(stated) for position in replies if (stated := as_object(messages[position], "usage"))}
    if replies and total.get("completionTokens"):
        last = usages.setdefault(replies[-1], Usage())
        for field in ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens"):
            rest = (getattr(_usage(total), field) or 0) - sum(getattr(usage, field) or 0 for usage in usages.values())
            if rest > 0:
                setattr(last, field, (getattr(last, field) or 0) + rest)
    elif usages and any(item.get("conversationSummary") for item in history):
        usages[max(usages)].is_partial = True
    weights = [(usage.input_tokens or 0) + (usage.output_tokens or 0) for usage in usages.values()]
    if (cost := as_number(total, "totalCost")) and sum(weights):
        for usage, weight in zip(usages.values(), weights, strict=True):
            usage.cost_usd = cost * weight / sum(weights)
    return usages


def _usage(stated: Json) -> Usage:
    details = as_object(stated, "promptTokensDetails") or as_object(stated, "prompt_tokens_details")
    return Usage(
        input_tokens=as_count(stated.get("promptTokens", stated.get("prompt_tokens"))),
        output_tokens=as_count(stated.get("completionTokens", stated.get("completion_tokens"))),
        cache_read_tokens=count(
            details.get("cachedTokens") or details.get("cached_tokens") or details.get("cache_read_tokens")
        ),
        cache_write_tokens=count(details.get("cacheWriteTokens") or details.get("cache_write_tokens")),
    )


def _states(item: Json) -> dict[str, Json]:
    """Returns the calls of a history item by id. Each is in its message, in its tool states, or in both."""
    states = {as_text(call, "id"): {"toolCall": call} for call in as_objects(item, "message", "toolCalls")}
    for state in as_objects(item.get("toolCallStates") or [item.get("toolCallState")]):
        id = as_text(state.get("toolCallId") or as_object(state, "toolCall").get("id"))
        states[id] = states.get(id, {}) | state
    return states


def _call(state: Json, answers: dict[str, Json], project: str) -> ToolCall:
    function = as_object(state, "toolCall", "function")
    id = as_text(state.get("toolCallId") or as_object(state, "toolCall").get("id"))
    name = as_text(function, "name")
    args = state.get("parsedArgs") or parsed(function.get("arguments"))
    call = tool_call(name.removeprefix("builtin_"), args, id, cwd=project)
    call.category = "read" if call.name in _READERS else call.category
    outputs = [as_text(output, "content") for output in as_objects(state, "output")]
    result = "\n".join(outputs) if outputs else content_text(as_object(answers, id).get("content"))
    outcome = _OUTCOMES.get(as_text(state, "status"), "ok" if id in answers else "unknown")
    outcome = "refused" if outcome == "error" and is_refusal(result) else outcome
    finish(call, result if result or outcome != "unknown" else None, outcome)
    if outcome == "ok":
        _complete(call, result, as_object(state, "processedArgs"))
    return call


def _complete(call: ToolCall, result: str, processed: Json) -> None:
    heading, _, rest = result.partition("\n")
    path = as_text(call.args, "filepath")
    if call.name == "Read" and heading.startswith("Content of ") and "truncated" not in heading:
        call.changes = whole_read(path, rest)
    elif call.name == "read_file":
        call.changes = whole_read(path, result)
    elif call.changes:
        change = call.changes[0]
        change.path = local_path(processed.get("fileUri")) or change.path
        change.before = maybe_text(processed.get("editingFileContents"))
        change.after = maybe_text(processed.get("newFileContents", change.after))
        change.diff = hunks(rest) if rest.startswith("Diff:") else None
        if heading.startswith("Successfully created file") or call.name == "create_new_file":
            change.action = "create"
