"""Turns the records of one Codex rollout into events.

Most things are logged twice. The response items give the events, and the `event_msg` records only add to them.
"""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from agentrewind.plugin import Event, Message, ModelCall, Note, Reply, ToolCall, Usage, as_object, as_text, dumps
from agentrewind_plugins.codecs.responses_reply import is_billed_search
from agentrewind_plugins.loaders.backlog import Backlog
from agentrewind_plugins.loaders.calls import COMPACTED, REWOUND, exited, finish, model_call, request_of, user_command
from agentrewind_plugins.loaders.codex import tools
from agentrewind_plugins.loaders.codex.billing import Meter
from agentrewind_plugins.loaders.codex.messages import from_agent, review_command, typed_text, without_editor_context
from agentrewind_plugins.loaders.codex.rollout import Record, first_context, is_started_by_codex, own_records
from agentrewind_plugins.loaders.codex.threads import ids_of
from agentrewind_plugins.loaders.records import unknown
from agentrewind_plugins.loaders.sessions import Synopsis
from agentrewind_plugins.values import Json, content_text, elapsed, joined, lines, parsed, tagged

_BOOKKEEPING = frozenset(
    {"world_state", "ghost_snapshot", "compaction", "compaction_summary", "context_compaction", "compaction_trigger"}
    | {"additional_tools", "dynamic_tools_updated", "inter_agent_communication_metadata", "security_risk_score"}
    | {"configuration_update", "retained_context"}
)
_NOTES = {"turn_aborted": "The turn was interrupted.", "thread_rolled_back": REWOUND}


class CodexReader:
    def __init__(self, session: Synopsis, path: Path, skipped: Counter[str]) -> None:
        self._skipped = skipped
        self._path = path
        self._id = ids_of(path)[1] or session.id
        self._header: Json | None = None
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
        self._meter = Meter()
        self._usage: Usage | None = None
        """That of the latest reply that was counted."""
        self._searches = 0
        self._made_an_image = False
        self._review = ""
        """`running`, `finished` and then `shown` in the turn of a review. The reviewer has its own rollout."""
        self._goal = ""
        self._call_ids: set[int] = set()
        self._script: ToolCall | None = None
        """The latest code-mode call, which owns the commands and patches that have no call of their own."""
        self._processes: dict[str, ToolCall] = {}
        self._cells: dict[str, ToolCall] = {}
        """The scripts that went on after their first output, by the id with which the model waits for them."""
        self._echoes: dict[bool, str] = {}

    def events(self) -> Iterator[Event]:
        for record, is_own in own_records(self._path, self._skipped):
            self._time = record.time
            if self._header is None:
                self._header = record.payload if record.type == "session_meta" else {}
                self._apply({} if self._header else first_context(self._path))
            if record.type == "turn_context":
                self._apply(record.payload)
            elif settings := record.payload.get("thread_settings"):
                self._apply({"service_tier": None} | as_object(settings))
            elif is_own:
                self._take(record)
            else:
                self._meter.inherit(as_object(record.payload, "info"))
            yield from self._backlog.due(len(dumps(record.payload)))
        yield from self._backlog.rest()

    def _apply(self, settings: Json) -> None:
        self._model = as_text(settings, "model") or self._model
        self._cwd = as_text(settings, "cwd") or self._cwd
        if "service_tier" in settings:
            self._meter.apply(settings)

    def _take(self, record: Record) -> None:
        payload = record.payload
        if record.type == "response_item":
            self._item(as_text(payload, "type"), payload)
        elif record.type == "event_msg":
            self._event(as_text(payload, "type"), payload)
        elif record.type == "token_usage_record":
            self._usage_record(payload)
        elif record.type == "compacted":
            self._compacted(payload)
        elif record.type == "inter_agent_communication":
            self._from_agent(payload)
        elif record.type == "realtime_item":
            if said := as_text(payload, "text"):
                self._add(Message(role="user" if payload.get("role") == "user" else "assistant", text=said))
        elif record.type not in _BOOKKEEPING and record.type != "session_meta":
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
        elif kind == "agent_message":
            self._from_agent(item)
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
            said = as_text(item, "message") or content_text(item.get("content"))
            self._prompt(without_editor_context(said), is_event=True)
        elif kind in ("agent_message", "AgentMessage"):
            self._answer(as_text(item, "message") or content_text(item.get("content")))
        elif kind in ("exec_command_end", "CommandExecution"):
            self._command_end(item)
        elif kind in ("patch_apply_end", "FileChange"):
            self._patch_end(item)
        elif kind in ("mcp_tool_call_end", "McpToolCall") and (call := self._called(item)):
            call.category = "mcp"
            if tools.mcp_failed(item):
                finish(call, call.result, "error", self._time)
        elif kind in ("sub_agent_activity", "SubAgentActivity"):
            if item.get("kind") == "started" and (call := self._called(item)):
                call.extra["agentId"] = as_text(item, "agent_thread_id")
        else:
            self._turn_event(kind, item)

    def _turn_event(self, kind: str, event: Json) -> None:
        if kind in ("entered_review_mode", "EnteredReviewMode") and self._review != "running":
            self._begin_turn(Message(role="user", text=review_command(event)))
            self._review = "running"
        elif kind in ("exited_review_mode", "ExitedReviewMode"):
            self._review = "finished"
        elif kind in ("task_complete", "turn_complete", "turn_aborted"):
            self._review = ""
        elif kind == "thread_goal_updated" and (goal := as_text(event, "goal", "objective")) not in ("", self._goal):
            self._goal = goal
            self._add(Note(text=f"Goal: {goal}"))
        if kind in _NOTES or kind == "error":
            self._add(Note(text=_NOTES.get(kind) or as_text(event, "message")))

    def _compacted(self, record: Json) -> None:
        """A summary that the server made has no text. Before there were usage records, its tokens were not logged."""
        if self._usage and not record.get("message") and not self._meter.has_records:
            self._usage.is_partial = True
        self._add(Note(text=COMPACTED))

    def _from_agent(self, item: Json) -> None:
        if (message := from_agent(item)).role == "user":
            self._begin_turn(message)
        else:
            self._add(message)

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
        if self._review != "running" and self._echoes.pop(not is_event, None) is None and said:
            self._echoes[is_event] = said
            self._begin_turn(Message(role="system" if is_started_by_codex(self._header or {}) else "user", text=said))

    def _begin_turn(self, prompt: Message) -> None:
        self._add(prompt)
        self._call, self._asked_at, self._review = None, self._time, ""

    def _answer(self, said: str) -> None:
        if self._review == "finished":  # Codex repeats the reviewer's findings. No model of this thread wrote them.
            self._add(Message(role="assistant", text=said))
            self._review = "shown"
        if self._review:
            return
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
            self._call = model_call(f"{self._id}:{self._replies}", reply, self._asked_at)
            self._is_answered = False
            self._is_counted = False
            self._searches, self._made_an_image = 0, False
            if not begin:
                self._meter.begin_reply()
            self._asked_at = None
            self._add(self._call, f"reply {self._replies}")
            self._call.duration_ms = elapsed(self._call.time, self._time)
            return reply
        self._call.duration_ms = elapsed(self._call.time, self._time)
        return self._call.reply

    def _token_count(self, info: Json) -> None:
        if not self._replies and self._header and self._header.get("history_base"):
            self._meter.inherit(info)  # Until a model answers, this repeats the last count of the earlier rollout.
        elif usage := self._meter.token_count(info):
            self._count(usage)

    def _usage_record(self, record: Json) -> None:
        if usage := self._meter.usage_record(record):
            reply = self._count(usage)
            reply.model = as_text(record, "model") or reply.model
            self._is_answered = True

    def _count(self, usage: Usage) -> Reply:
        if self._call and self._call.reply and not self._is_counted:
            reply = self._call.reply
            self._is_answered = True
        else:  # A compaction has no items, and some versions count a reply before they log its items.
            reply = self._reply(begin=True)
        usage.web_searches, usage.has_other_charges = self._searches, self._made_an_image
        reply.usage = self._usage = usage
        self._is_counted = True
        return reply

    def _tool_call(self, item: Json) -> None:
        call = tools.call_of(item, self._time, self._cwd)
        if call.call_id and hash(call.call_id) in self._call_ids:
            return
        self._call_ids.add(hash(call.call_id))
        self._reply().tool_calls.append(request_of(call))
        self._searches += is_billed_search(item)
        self._made_an_image |= call.name in tools.IMAGE_TOOLS
        self._script = call if call.name == tools.CODE_MODE else self._script
        self._add(call, call.call_id if call.outcome == "unknown" else "")

    def _called(self, item: Json) -> ToolCall | None:
        call = self._backlog.held.get(as_text(item.get("call_id") or item.get("event_id") or item.get("id")))
        return call if isinstance(call, ToolCall) else None

    def _tool_output(self, item: Json) -> None:
        self._is_answered = True
        self._asked_at = self._time
        if (call := self._called(item)) is None:
            self._add(Message(role="tool", text=content_text(item.get("output"))))
            return
        output = item.get("output", item.get("tools"))
        self._settle(call, output)
        polled = str(as_object(call.args).get("session_id"))
        if call.name == "spawn_agent" and (agent := as_text(parsed(call.result), "agent_id")):
            call.extra["agentId"] = agent
        elif call.name == "wait" and (script := self._cells.pop(as_text(call.args, "cell_id"), None)):
            earlier = as_text(script.result)
            self._settle(script, output)
            script.result = lines([earlier, as_text(script.result)])
        elif "exitCode" in call.extra and (started := self._processes.pop(polled, None)):
            exited(started, started.result, call.extra["exitCode"], self._time)
            self._note_end(started)

    def _settle(self, call: ToolCall, output: object) -> None:
        shown = tools.read_output(call, output, self._time)
        if shown.cell and call.name == tools.CODE_MODE:
            self._cells[shown.cell] = call
        else:
            self._backlog.awaited.discard(call.call_id)
        for process in shown.processes if call.name not in ("write_stdin", "wait") else ():
            self._processes.setdefault(process, call)
            call.extra.setdefault("backgroundAt", self._time)

    def _note_end(self, call: ToolCall) -> None:
        """A script may have left several commands running."""
        if "backgroundAt" in call.extra and not any(each is call for each in self._processes.values()):
            call.extra.setdefault("backgroundEndedAt", self._time)

    def _command_end(self, item: Json) -> None:
        if item.get("source") == "user_shell":  # A user message follows, which has the command as it was typed.
            return
        if (call := self._called(item)) is None:
            self._nested_command(item)
        elif item.get("status") == "declined":
            finish(call, call.result, "refused", self._time)
        elif isinstance(item.get("exit_code"), int):
            # A call that was aborted at the question for permission has the same output, but no exit status.
            if call.result == tools.ABORTED and call.time and call.duration_ms is not None:
                call.extra["interruptedAt"] = call.time + call.duration_ms
            exited(call, as_text(item, "aggregated_output") or call.result, item["exit_code"], self._time)
            if "backgroundAt" in call.extra:
                call.extra.setdefault("backgroundEndedAt", self._time)
        elif item.get("status") == "failed":
            finish(call, call.result, "error", self._time)

    def _nested_command(self, item: Json) -> None:
        """Adds a command that a script really ran. These replace the commands that were read from its source."""
        script, status = self._script, item.get("exit_code")
        if starter := self._processes.pop(as_text(item, "process_id"), None):
            if starter.extra.get("commands") and starter.name == tools.CODE_MODE:
                tools.add_command(starter, *tools.command_of(item))
            if isinstance(status, int) and not starter.extra.get("exitCode"):
                changes = starter.changes
                exited(starter, starter.result, status, self._time)
                starter.changes = changes
            self._note_end(starter)
        elif script and script.call_id in self._backlog.awaited:
            if item.get("status") == "declined":
                script.outcome = "refused"
                return
            if not script.extra.get("commands"):
                script.category, script.command = "bash", None
            script.extra["commands"] = script.extra.get("commands", 0) + 1
            tools.add_command(script, *tools.command_of(item))
            if isinstance(status, int):
                script.extra["exitCode"] = script.extra.get("exitCode") or status
            elif item.get("status") == "failed":
                script.outcome = "error"

    def _patch_end(self, item: Json) -> None:
        call, status = self._called(item), item.get("status")
        if status in ("failed", "declined") or item.get("success") is False:
            if call:
                finish(call, as_text(item, "stderr"), "refused" if status == "declined" else "error", self._time)
            elif self._script and self._script.call_id in self._backlog.awaited:
                self._script.outcome = "refused" if status == "declined" else "error"
        elif call:
            call.outcome = "ok"
            call.changes = tools.changes_of(as_object(item, "changes")) or call.changes
        elif self._script and self._script.call_id in self._backlog.held:
            self._script.changes += tools.changes_of(as_object(item, "changes"))
        else:
            self._skipped["patch that belongs to no call"] += 1
