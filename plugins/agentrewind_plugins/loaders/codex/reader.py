"""Turns the records of one Codex rollout into events.

Most things are logged twice. The response items give the events, and the `event_msg` records only add to them.
"""

from collections import Counter
from collections.abc import Iterator

from agentrewind.plugin import Event, Message, ModelCall, Note, Reply, ToolCall, Usage, as_object, as_text, dumps
from agentrewind_plugins.loaders.backlog import Backlog
from agentrewind_plugins.loaders.calls import COMPACTED, REWOUND, exited, finish, model_call, request_of, user_command
from agentrewind_plugins.loaders.codex import tools
from agentrewind_plugins.loaders.codex.rollout import Record, own_records, typed_text
from agentrewind_plugins.loaders.records import unknown
from agentrewind_plugins.loaders.sessions import Synopsis
from agentrewind_plugins.values import Json, content_text, count, elapsed, joined, parsed, tagged

_BOOKKEEPING = ("session_meta", "world_state", "ghost_snapshot", "compaction", "compaction_summary")
_NOTES = {"compacted": COMPACTED, "turn_aborted": "The turn was interrupted.", "thread_rolled_back": REWOUND}


class CodexReader:
    def __init__(self, session: Synopsis, skipped: Counter[str]) -> None:
        self._skipped = skipped
        self._session = session
        self._cwd = session.project
        self._backlog = Backlog()
        self._model = ""
        self._time: float | None = None
        self._asked_at: float | None = None
        self._replies = 0
        self._call: ModelCall | None = None
        self._is_answered = False
        """Whether the next model item belongs to a new reply."""
        self._is_counted = False
        self._total: Json | None = None
        self._call_ids: set[int] = set()
        self._script: ToolCall | None = None
        """The latest code-mode call, which owns the commands and patches that have no call of their own."""
        self._processes: dict[str, ToolCall] = {}
        self._echoes: dict[bool, str] = {}

    def events(self) -> Iterator[Event]:
        for record, is_own in own_records(self._session.path, self._skipped):
            self._time = record.time
            if record.type == "turn_context":
                self._model = as_text(record.payload, "model") or self._model
                self._cwd = as_text(record.payload, "cwd") or self._cwd
            elif is_own:
                self._take(record)
            else:
                self._total = as_object(record.payload, "info", "total_token_usage") or self._total
            yield from self._backlog.due(len(dumps(record.payload)))
        yield from self._backlog.rest()

    def _take(self, record: Record) -> None:
        if record.type == "response_item":
            self._item(as_text(record.payload, "type"), record.payload)
        elif record.type == "event_msg":
            self._event(as_text(record.payload, "type"), record.payload)
        elif record.type == "token_usage_record":
            self._usage_record(record.payload)
        elif record.type in _NOTES:
            self._add(Note(text=_NOTES[record.type]))
        elif record.type not in _BOOKKEEPING:
            unknown(self._skipped, record.type)

    def _add(self, event: Event, key: str = "") -> None:
        event.time = event.time or self._time
        self._backlog.add(event, key)

    def _item(self, kind: str, item: Json) -> None:
        if kind == "message" and item.get("role") == "assistant":
            self._answer(content_text(item.get("content")))
        elif kind == "message":
            if item.get("role") == "user":
                self._user(item)
        elif kind == "reasoning":
            reply = self._reply()
            reply.reasoning = joined(reply.reasoning, content_text(item.get("content") or item.get("summary")))
        elif kind in tools.CALL_TYPES:
            self._tool_call(item)
        elif kind.endswith("_output"):
            self._tool_output(item)
        elif kind not in _BOOKKEEPING:
            unknown(self._skipped, kind, "item")

    def _event(self, kind: str, event: Json) -> None:
        item = as_object(event, "item") if kind == "item_completed" else event
        kind = as_text(item, "type")
        if kind == "token_count":
            self._token_count(as_object(item, "info"))
        elif kind in ("user_message", "UserMessage"):
            self._prompt(as_text(item, "message") or content_text(item.get("content")), is_event=True)
        elif kind in ("agent_message", "AgentMessage"):
            self._answer(as_text(item, "message") or content_text(item.get("content")))
        elif kind in ("exec_command_end", "CommandExecution"):
            self._command_end(item)
        elif kind in ("patch_apply_end", "FileChange"):
            self._patch_end(item)
        elif kind in ("mcp_tool_call_end", "McpToolCall") and (call := self._called(item)):
            call.category = "mcp"
        elif kind in _NOTES or kind == "error":
            self._add(Note(text=_NOTES.get(kind) or as_text(item, "message")))

    def _user(self, item: Json) -> None:
        whole = content_text(item.get("content"))
        if whole.startswith("<user_shell_command>"):
            command, _, result = whole.partition("</command>")
            call = user_command(command.partition("<command>")[2].strip(), cwd=self._cwd)
            tools.read_output(call, (tagged(result, "result") or "").lstrip(), None)
            self._add(call)
        elif said := typed_text(item):
            self._prompt(said, is_event=False)
        elif "<environment_context>" in whole:
            self._cwd = whole.partition("<cwd>")[2].partition("</cwd>")[0] or self._cwd

    def _prompt(self, said: str, is_event: bool) -> None:
        """A prompt comes as an item, as an event or as both, in either order and not always in the same words."""
        if self._echoes.pop(not is_event, None) is None and said:
            self._echoes[is_event] = said
            self._add(Message(role="user", text=said))
            self._call, self._asked_at = None, self._time

    def _answer(self, said: str) -> None:
        last = self._call.reply if self._call else None
        if not (last and last.text.endswith(said)):
            reply = self._reply()
            reply.text = joined(reply.text, said)

    def _reply(self, begin: bool = False) -> Reply:
        """Returns the current reply. The log does not mark where one starts: it follows a prompt or a tool's output."""
        self._echoes.clear()
        if begin or self._is_answered or self._call is None or self._call.reply is None:
            self._backlog.awaited.discard(f"reply {self._replies}")
            self._replies += 1
            reply = Reply(model=self._model)
            self._call = model_call(f"{self._session.id}:{self._replies}", reply, self._asked_at)
            self._is_answered = False
            self._is_counted = False
            self._asked_at = None
            self._add(self._call, f"reply {self._replies}")
            self._call.duration_ms = elapsed(self._call.time, self._time)
            return reply
        self._call.duration_ms = elapsed(self._call.time, self._time)
        return self._call.reply

    def _token_count(self, info: Json) -> None:
        total = as_object(info, "total_token_usage")
        last = as_object(info, "last_token_usage")
        if not last or (total and total == self._total):
            return
        self._total = total
        if self._call and self._call.reply and not self._is_counted:
            reply = self._call.reply
            self._is_answered = True
        else:  # Some versions count a reply before they log its items.
            reply = self._reply(begin=True)
        reply.usage = _usage(last)
        self._is_counted = True

    def _usage_record(self, record: Json) -> None:
        """This record repeats a `token_count`, so it is used only in a log that has had none."""
        if self._total is None and self._call and self._call.reply:
            self._call.reply.usage = _usage(as_object(record, "usage"))

    def _tool_call(self, item: Json) -> None:
        call = tools.call_of(item, self._time, self._cwd)
        if call.call_id and hash(call.call_id) in self._call_ids:
            return
        self._call_ids.add(hash(call.call_id))
        self._reply().tool_calls.append(request_of(call))
        self._script = call if call.name == tools.CODE_MODE else self._script
        self._add(call, call.call_id if call.outcome == "unknown" else "")

    def _called(self, item: Json) -> ToolCall | None:
        call = self._backlog.held.get(as_text(item.get("call_id") or item.get("id")))
        return call if isinstance(call, ToolCall) else None

    def _tool_output(self, item: Json) -> None:
        self._is_answered = True
        self._asked_at = self._time
        if (call := self._called(item)) is None:
            self._add(Message(role="tool", text=content_text(item.get("output"))))
            return
        self._backlog.awaited.discard(call.call_id)
        process = tools.read_output(call, item.get("output", item.get("tools")), self._time)
        polled = str(as_object(call.args).get("session_id"))
        if call.name == "spawn_agent" and (agent := as_text(parsed(call.result), "agent_id")):
            call.extra["agentId"] = agent
        elif call.name != "write_stdin" and process:
            self._processes[process] = call
        elif "exitCode" in call.extra and (started := self._processes.pop(polled, None)):
            exited(started, started.result, call.extra["exitCode"], self._time)

    def _command_end(self, item: Json) -> None:
        if (call := self._called(item)) is None:
            self._nested_command(item)
        elif item.get("status") == "declined":
            finish(call, call.result, "refused", self._time)
        elif isinstance(item.get("exit_code"), int):
            exited(call, as_text(item, "aggregated_output") or call.result, item["exit_code"], self._time)

    def _nested_command(self, item: Json) -> None:
        """Adds a command that a script really ran. These replace the commands that were read from its source."""
        script = self._script
        if not script or script.call_id not in self._backlog.awaited or item.get("status") == "declined":
            return
        if script.outcome == "unknown":
            script.outcome, script.command = "ok", None
        tools.add_command(script, *tools.command_of(item))

    def _patch_end(self, item: Json) -> None:
        call, status = self._called(item), item.get("status")
        if status in ("failed", "declined") or item.get("success") is False:
            if call:
                finish(call, as_text(item, "stderr"), "refused" if status == "declined" else "error", self._time)
        elif call:
            call.outcome = "ok"
            call.changes = tools.changes_of(as_object(item, "changes")) or call.changes
        elif self._script and self._script.call_id in self._backlog.held:
            self._script.changes += tools.changes_of(as_object(item, "changes"))
        else:
            self._skipped["patch that belongs to no call"] += 1


def _usage(tokens: Json) -> Usage:
    return Usage(
        input_tokens=count(tokens.get("input_tokens")),
        output_tokens=count(tokens.get("output_tokens")),
        cache_read_tokens=count(tokens.get("cached_input_tokens")),
        cache_write_tokens=count(tokens.get("cache_write_input_tokens")),
    )
