"""Turns the lines of one Claude Code log into events."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from agentrewind.plugin import Event, Message, ModelCall, Note, Reply, ToolCall, Usage, as_object, as_text, as_time
from agentrewind_plugins.loaders import calls
from agentrewind_plugins.loaders.backlog import Backlog
from agentrewind_plugins.loaders.claude.lines import ApiMessage, Block, LogLine, is_typed, slash_command
from agentrewind_plugins.loaders.claude.results import Backups, settle
from agentrewind_plugins.loaders.records import unknown
from agentrewind_plugins.values import content_text, elapsed, joined, tagged

_UNREAD = frozenset(
    {"summary", "ai-title", "custom-title", "progress", "queue-operation", "last-prompt", "permission-mode", "mode"}
    | {"agent-name", "agent-color", "agent-setting", "worktree-state", "pr-link", "tag"}
    | {"api-request", "api-request-blob", "api-request-route", "api-request-shape", "atis-latch"}
    | {"call-started", "cost-state", "tools-used"}
)
BOOKKEEPING = _UNREAD | {"attachment", "system", "file-history-snapshot", "file-history-delta"}
_SYSTEM_NOTES = {"compact_boundary": calls.COMPACTED, "api_error": "A request failed."}
_LOCAL_MODEL = "<synthetic>"


@dataclass
class SeenRecords:
    """The hashes of the records that were already read. Resuming and forking copy records into other files."""

    output_tokens: dict[int, int] = field(default_factory=dict)
    ids: set[int] = field(default_factory=set)

    def is_new(self, id: str | None) -> bool:
        if (mark := hash(id)) in self.ids:
            return not id
        self.ids.add(mark)
        return True


@dataclass
class _Thread:
    """The main conversation, or a sub-agent that an old version logged in the same file."""

    lane: str = ""
    task: ToolCall | None = None
    reply_id: str = ""
    last_time: float | None = None


class ClaudeReader:
    def __init__(self, skipped: Counter[str], seen: SeenRecords, backups: Backups, project: str) -> None:
        self._skipped = skipped
        self._seen = seen
        self._backups = backups
        self._project = project
        self._backlog = Backlog()
        self._thread = self._main = _Thread()
        self._sidechains: dict[int, _Thread] = {}
        self._has_main_thread = False
        self._prompt_parents: set[int] = set()
        self._user_command: ToolCall | None = None
        self._time: float | None = None

    def events(self, lines: Iterable[tuple[int, LogLine]]) -> Iterator[Event]:
        for size, line in lines:
            if line.type in _UNREAD and not line.is_sidechain:
                continue
            self._time = as_time(line.timestamp) or self._time
            self._thread = self._thread_of(line) if line.is_sidechain and self._has_main_thread else self._main
            if line.type not in ("assistant", "user"):
                self._other(line)
            elif not isinstance(line.message, ApiMessage):
                self._skipped["record without a message"] += 1
            else:
                self._has_main_thread |= not line.is_sidechain
                (self._assistant if line.type == "assistant" else self._user)(line, line.message)
            yield from self._backlog.due(size)
        yield from self._backlog.rest()

    def _add(self, event: Event, key: str = "") -> None:
        event.time = event.time or self._time
        event.lane = self._thread.lane or event.lane
        self._backlog.add(event, key, self._thread.task)

    def _thread_of(self, line: LogLine) -> _Thread:
        thread = self._sidechains.get(hash(line.parent_uuid)) if line.parent_uuid else None
        if thread is None:
            prompt = line.message.text() if isinstance(line.message, ApiMessage) else ""
            held = [call for call in self._backlog.held.values() if isinstance(call, ToolCall)]
            task = next((call for call in reversed(held) if as_object(call.args).get("prompt") == prompt), None)
            thread = _Thread((line.uuid or "sidechain")[:8], task)
        self._sidechains[hash(line.uuid)] = thread
        return thread

    def _assistant(self, line: LogLine, message: ApiMessage) -> None:
        blocks = message.blocks()
        if message.model == _LOCAL_MODEL and not any(block.type == "tool_use" for block in blocks):
            if self._seen.is_new(line.uuid):
                self._local_reply(line, message.text())
            return
        reply = self._reply(line, message)
        for block in blocks:
            if block.type == "tool_use":
                self._tool_use(block, line, reply)
            elif block.text and not reply.text.endswith(block.text):
                reply.text = joined(reply.text, block.text)
            elif block.thinking and not reply.reasoning.endswith(block.thinking):
                reply.reasoning = joined(reply.reasoning, block.thinking)

    def _local_reply(self, line: LogLine, said: str) -> None:
        if line.is_api_error_message:
            self._add(calls.model_call(line.uuid or "", Reply(error=said or "failed")))
        else:
            self._add(Message(role="assistant", text=said))

    def _reply(self, line: LogLine, message: ApiMessage) -> Reply:
        """Returns the reply to which this line adds a block. It gets the largest usage that any of its lines states."""
        id = message.id or line.uuid or f"line-{len(self._seen.output_tokens)}"
        call, counted = self._backlog.held.get(id), self._seen.output_tokens.get(hash(id))
        output = (message.usage.output_tokens or 0) if message.usage else -1
        if counted is None:
            call = self._begin_reply(id, message.model or "")
        if counted is None or output > counted:
            self._seen.output_tokens[hash(id)] = output
        if not isinstance(call, ModelCall) or call.reply is None:
            if counted is not None and output > max(counted, 0):
                rest = Reply(model=message.model or "", usage=Usage(output_tokens=output - max(counted, 0)))
                self._add(calls.model_call(f"{id}+{output}", rest))
            return Reply()
        if message.usage and (counted is None or output >= counted):
            call.reply.usage = message.usage.usage(line.cost_usd)
        call.reply.stop_reason = message.stop_reason or call.reply.stop_reason
        call.duration_ms = elapsed(call.time, self._time)
        return call.reply

    def _begin_reply(self, id: str, model: str) -> ModelCall:
        """A line is written when its block is complete, so the request began with the user record before it."""
        thread = self._thread
        self._backlog.awaited.discard(thread.reply_id)
        call = calls.model_call(id, Reply(model=model), thread.last_time)
        thread.reply_id, thread.last_time = id, None
        self._add(call, id)
        return call

    def _tool_use(self, block: Block, line: LogLine, reply: Reply) -> None:
        if self._seen.is_new(block.id):
            call = calls.tool_call(block.name or "", block.input, block.id or "", cwd=line.cwd or "")
            reply.tool_calls.append(calls.request_of(call))
            self._add(call, call.call_id)

    def _user(self, line: LogLine, message: ApiMessage) -> None:
        self._thread.last_time = self._time
        blocks = message.blocks()
        results = [block for block in blocks if block.type == "tool_result"]
        for block in results:
            self._tool_result(block, line.tool_use_result if len(results) == 1 else None)
        if len(results) < len(blocks) and not line.is_meta and self._seen.is_new(line.uuid):
            self._said(message.text(), line)

    def _tool_result(self, block: Block, details: object) -> None:
        id = block.tool_use_id or ""
        is_first = self._seen.is_new(f"result {id}")
        if isinstance(call := self._backlog.held.get(id), ToolCall):
            if id in self._backlog.awaited:
                self._backlog.awaited.remove(id)
                settle(call, block.content, bool(block.is_error), details, self._time)
                self._backups.attach(call)
        elif is_first:
            self._add(Message(role="tool", text=content_text(block.content), extra={"callId": id}))

    def _said(self, said: str, line: LogLine) -> None:
        if line.is_compact_summary:
            self._add(Message(role="system", text=said))
        elif is_typed(said):
            if line.parent_uuid and hash(line.parent_uuid) in self._prompt_parents:
                self._add(Note(text=calls.REWOUND))
            self._prompt_parents.add(hash(line.parent_uuid))
            self._add(Message(role="user", text=said))
        elif said.startswith("<bash-"):
            self._shell_escape(said, line)
        elif slash_command(said) or said.startswith("["):
            self._add(Note(text=slash_command(said) or said))
        elif said and not said.startswith("<local-command-"):
            self._add(Message(role="system", text=said))

    def _shell_escape(self, said: str, line: LogLine) -> None:
        if said.startswith("<bash-input>"):
            self._user_command = calls.user_command((tagged(said, "bash-input") or "").strip(), cwd=line.cwd or "")
            self._add(self._user_command)
        elif self._user_command:
            output = joined(tagged(said, "bash-stdout") or "", tagged(said, "bash-stderr") or "")
            calls.finish(self._user_command, output, "ok", self._time)
            self._backups.attach(self._user_command)
            self._user_command = None

    def _other(self, line: LogLine) -> None:
        if line.type == "file-history-snapshot":
            self._backups.track(as_object(line.snapshot, "trackedFileBackups"), self._project)
        elif line.type == "file-history-delta":
            self._backups.track({as_text(line.tracking_path): line.backup}, self._project)
        elif line.type == "system":
            note = _SYSTEM_NOTES.get(line.subtype or "") or slash_command(as_text(line.content))
            if note and self._seen.is_new(line.uuid):
                self._add(Note(text=note))
        elif as_object(line.attachment).get("type") == "queued_command":
            if is_typed(said := content_text(line.attachment.get("prompt"))) and self._seen.is_new(line.uuid):
                self._add(Message(role="user", text=said))
        elif line.type not in BOOKKEEPING:
            unknown(self._skipped, line.type)
