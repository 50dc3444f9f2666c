"""Turns Gemini CLI's messages into events."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator

from agentrewind.plugin import (
    Event,
    FileChange,
    Message,
    Note,
    Outcome,
    Reply,
    ToolCall,
    Usage,
    as_list,
    as_object,
    as_objects,
    as_text,
    as_time,
)
from agentrewind_plugins.loaders import calls
from agentrewind_plugins.loaders.gemini.messages import USER_COMMAND, output_tokens, said_by
from agentrewind_plugins.loaders.records import unknown
from agentrewind_plugins.values import Json, content_text, count, elapsed, maybe_text, tagged

_INJECTED = ("<session_context>", "This is the Gemini CLI. We are setting up", "System: Please continue")
_SHELL_ESCAPE = re.compile(r"```sh\n(.*?)\n```\n+This produced the following result:\n```\n(.*)\n```", re.DOTALL)
_EXIT_CODE = re.compile(r"^Exit Code: (-?\d{1,10})$", re.MULTILINE)
_REFUSAL = re.compile(r"User denied|User did not allow|(?:denied|blocked) by (?:policy|hook)|Tool execution blocked")
_PARTIAL_READ = re.compile(
    r"\A\s*(?:IMPORTANT: The file content has been truncated|\[File content|Cannot display content|Binary content"
    r"|Output too large|<tool_output_masked>)|\.\.\. \[truncated\]|--- Newly Discovered Project Context"
)
_OUTCOMES: dict[str, Outcome] = {"success": "ok", "error": "error"}
_RANGE = ("offset", "limit", "start_line", "end_line")


def is_typed(said: str) -> bool:
    return bool(said) and not said.lstrip().startswith((*_INJECTED, USER_COMMAND))


class GeminiReader:
    def __init__(self, project: str, skipped: Counter[str]) -> None:
        self._project, self._skipped = project, skipped
        self._call_ids: set[int] = set()
        self._asked_at: float | None = None

    def events(self, messages: Iterable[Json]) -> Iterator[Event]:
        for message in messages:
            kind = message.get("type")
            said = said_by(message)
            time = as_time(message, "timestamp")
            if kind == "gemini":
                yield from self._reply(message, said, time)
            elif kind == "user":
                self._asked_at = time
                yield from self._user(said, time)
            elif kind not in ("info", "warning", "error"):
                unknown(self._skipped, kind, "message")
            elif said:
                yield Note(text=said, time=time)

    def _user(self, said: str, time: float | None) -> Iterator[Event]:
        if is_typed(said):
            yield Message(role="user", text=said, time=time)
        elif said.startswith(USER_COMMAND) and (escape := _SHELL_ESCAPE.search(said)):
            call = calls.user_command(escape[1], time=time, cwd=self._project)
            calls.finish(call, escape[2], "ok")
            yield call

    def _reply(self, message: Json, said: str, time: float | None) -> Iterator[Event]:
        """A message's time is when its reply was complete, and a tool call's time is when it finished."""
        made = [
            _tool_call(call, time, self._project) for call in as_objects(message, "toolCalls") if self._is_new(call)
        ]
        if message.get("tokens") or not message.get("isLate"):
            thoughts = (
                f"{as_text(x.get('subject'))}: {as_text(x.get('description'))}" for x in as_objects(message, "thoughts")
            )
            reply = Reply(
                text=said,
                reasoning="\n\n".join(thought.removeprefix(": ") for thought in thoughts),
                tool_calls=list(map(calls.request_of, made)),
                usage=_usage(message),
                model=as_text(message, "model"),
            )
            call = calls.model_call(as_text(message, "id"), reply, self._asked_at or time)
            call.duration_ms = elapsed(self._asked_at, time)
            yield call
        self._asked_at = max((x.time + x.duration_ms for x in made if x.time and x.duration_ms), default=None)
        yield from made

    def _is_new(self, call: Json) -> bool:
        id, size = as_text(call, "id"), len(self._call_ids)
        self._call_ids.add(hash(id))
        return not id or len(self._call_ids) > size


def _usage(message: Json) -> Usage | None:
    if not (tokens := as_object(message, "tokens")):
        return None
    sent = count(tokens.get("input")) + count(tokens.get("tool"))
    return Usage(input_tokens=sent, output_tokens=output_tokens(message), cache_read_tokens=count(tokens.get("cached")))


def _tool_call(record: Json, time: float | None, project: str) -> ToolCall:
    call = calls.tool_call(as_text(record, "name"), record.get("args"), as_text(record, "id"), time=time, cwd=project)
    if as_text(record, "displayName").endswith(" MCP Server)"):  # Older builds give these tools no prefix.
        call.category = "mcp"
        call.command = None
        call.changes = []
    if agent := as_text(record, "agentId"):
        call.extra["agentId"] = agent
    status = record.get("status")
    output = _output(record)
    end = as_time(record, "timestamp")
    never_started = status == "cancelled" and not output and not record.get("resultDisplay")
    if never_started or (status in ("error", "cancelled") and _REFUSAL.search(output[:300])):
        calls.finish(call, output, "refused", end)
    elif status == "success" and call.category == "bash" and (codes := _EXIT_CODE.findall(output[-500:])):
        calls.exited(call, output, int(codes[-1]), end)
    else:
        calls.finish(call, output or None, _OUTCOMES.get(as_text(status), "unknown"), end)
    if call.outcome == "ok" and call.name == "read_file":
        call.changes = _read(as_object(call.args), output)
    elif call.outcome == "ok" and call.changes:
        _complete(call.changes[0], as_object(record, "resultDisplay"), output)
    return call


def _output(record: Json) -> str:
    """Returns the call's output. Its record may also hold the results of calls that ran at the same time."""
    result = record.get("result")
    answers = [as_object(part, "functionResponse") for part in as_list(result) or [result]]
    responses = [as_object(x, "response") for x in [x for x in answers if x.get("id") == record.get("id")] or answers]
    said = "\n".join(filter(None, (as_text(response.get("output") or response.get("error")) for response in responses)))
    if said.startswith("<untrusted_context>\n"):
        return (tagged(said, "untrusted_context") or said).strip("\n")
    return said or content_text(result) or as_text(record, "resultDisplay")


def _read(args: Json, output: str) -> list[FileChange]:
    if not output or any(args.get(key) for key in _RANGE) or _PARTIAL_READ.search(output):
        return []
    return calls.whole_read(as_text(args.get("file_path") or args.get("absolute_path")), output)


def _complete(change: FileChange, shown: Json, output: str) -> None:
    change.path = as_text(shown, "filePath") or change.path
    change.after = maybe_text(shown.get("newContent", change.after))
    if shown.get("isNewFile", output.startswith(("Successfully created", "Created new file"))):
        change.action = "create"
    else:
        change.before = maybe_text(shown.get("originalContent"))
        change.diff = calls.hunks(as_text(shown, "fileDiff")) if change.before is None else None
