"""Turns the lines of one Claude Code log into events."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from agentrewind.plugin import Event, Message, ModelCall, Note, Reply, ToolCall, Usage, as_object, as_text, as_time
from agentrewind_plugins.loaders import calls
from agentrewind_plugins.loaders.backlog import Backlog
from agentrewind_plugins.loaders.claude.background import BackgroundCommands
from agentrewind_plugins.loaders.claude.lines import (
    ApiMessage,
    Block,
    LogLine,
    TokenCounts,
    is_from_a_person,
    is_typed,
    slash_command,
    text_of,
)
from agentrewind_plugins.loaders.claude.queue import PromptQueue
from agentrewind_plugins.loaders.claude.results import Backups, feedback_in, settle
from agentrewind_plugins.loaders.claude.side_calls import LANE, RunningTotals
from agentrewind_plugins.loaders.records import unknown
from agentrewind_plugins.values import Json, content_text, count, elapsed, joined, tagged

_UNREAD = frozenset(
    {"summary", "ai-title", "custom-title", "progress", "last-prompt", "permission-mode", "mode"}
    | {"agent-name", "agent-color", "agent-setting", "worktree-state", "pr-link", "tag"}
    | {"api-request", "api-request-blob", "api-request-route", "api-request-shape", "atis-latch"}
    | {"call-started", "tools-used", "attribution-snapshot", "content-replacement", "bridge-session", "relocated"}
    | {"frame-link", "fork-context-ref", "isolation-latch", "ended-by-model", "observer-ref", "history-suppression"}
    | {"continued-in", "artifact-comment-monitor", "artifact-autoreact-ledger"}
)
BOOKKEEPING = _UNREAD | {"attachment", "system", "file-history-snapshot", "file-history-delta"}
BOOKKEEPING |= {"queue-operation", "cost-state"}
_SYSTEM_NOTES = {"compact_boundary": calls.COMPACTED, "api_error": "A request failed."}
_QUEUEING_MS = 100
_LOCAL_MODEL = "<synthetic>"
_ASK_A_MODEL = ("WebSearch", "WebFetch")
_LARGEST_FIRST_COUNT = 64
"""A stream opens with a count of its first few tokens, and states the real one with the stop reason."""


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
class Family:
    """What the readers of a session and of its sub-agents share."""

    backups: Backups
    project: str
    agents: set[str] | None
    """The sub-agents whose logs were found, or None if the session's file is read alone."""
    totals: RunningTotals
    seen: SeenRecords = field(default_factory=SeenRecords)


@dataclass
class _Thread:
    """The main conversation, or a sub-agent that an old version logged in the same file."""

    lane: str = ""
    task: ToolCall | None = None
    reply_id: str = ""
    last_time: float | None = None
    usage: Usage | None = None
    """That of the latest reply."""
    searches: int = 0
    has_unlogged_call: bool = False
    """These two are what the latest reply's tools spent. Its later lines replace its usage, and must keep them."""

    def charge(self, searches: int = 0, is_unlogged: bool = False) -> None:
        self.searches += searches
        self.has_unlogged_call |= is_unlogged
        if self.usage:
            self.usage.web_searches += searches
            self.usage.is_partial |= is_unlogged


class ClaudeReader:
    def __init__(self, skipped: Counter[str], family: Family) -> None:
        self._skipped = skipped
        self._family = family
        self._seen = family.seen
        self._backups = family.backups
        self._project = family.project
        self._queue = PromptQueue()
        self._backlog = Backlog()
        self._background = BackgroundCommands(self._backlog)
        self._thread = self._main = _Thread()
        self._sidechains: dict[int, _Thread] = {}
        self._has_begun = False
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
            if not self._has_begun and line.uuid:
                self._check_start(line)
            if line.type not in ("assistant", "user"):
                self._other(line)
            elif not isinstance(line.message, ApiMessage):
                self._skipped["record without a message"] += 1
            else:
                self._has_main_thread |= not line.is_sidechain
                (self._assistant if line.type == "assistant" else self._user)(line, line.message)
            yield from self._backlog.due(size)
        self._thread = self._main
        self._show_absorbed()
        for queued in self._queue.unsent():
            if is_typed(queued.text):
                self._add(Note(text=f"Queued, and not sent: {queued.text}", time=queued.time))
        yield from self._backlog.rest()

    def _check_start(self, line: LogLine) -> None:
        """The running totals cover more than this file if it begins with a copy, or if its start was cut off."""
        self._has_begun = True
        is_copy = line.forked_from or (self._queue.first_time or 0) > (self._time or math.inf) + _QUEUEING_MS
        if not line.is_sidechain and (is_copy or line.parent_uuid or line.subtype == "compact_boundary"):
            self._family.totals.are_comparable = False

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
        if reply.usage and message.stop_reason is None and not reply.stop_reason:
            reply.usage.is_partial |= (reply.usage.output_tokens or 0) <= _LARGEST_FIRST_COUNT
        if message.usage and message.usage.iterations:
            self._iterations(message, message.usage)

    def _iterations(self, message: ApiMessage, counts: TokenCounts) -> None:
        for position, step in enumerate(counts.billed_apart()):
            if self._seen.is_new(id := f"{message.id} iteration {position}"):
                model = as_text(step.model) or message.model or ""
                self._add(calls.model_call(id, Reply(text=f"({step.type})", model=model, usage=step.usage(None))))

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
                rest = Reply(
                    model=message.model or "", usage=Usage(input_tokens=0, output_tokens=output - max(counted, 0))
                )
                self._add(calls.model_call(f"{id}+{output}", rest))
            return Reply()
        if message.usage and (counted is None or output >= counted):
            call.reply.usage = usage = message.usage.usage(line.cost_usd)
            if id == (thread := self._thread).reply_id:
                thread.usage, usage.is_partial = usage, thread.has_unlogged_call
                usage.web_searches += thread.searches
        call.reply.stop_reason = message.stop_reason or call.reply.stop_reason
        call.duration_ms = elapsed(call.time, self._time)
        return call.reply

    def _begin_reply(self, id: str, model: str) -> ModelCall:
        """A line is written when its block is complete, so the request began with the user record before it."""
        thread = self._thread
        if thread is self._main:
            self._show_absorbed()
        self._backlog.awaited.discard(thread.reply_id)
        call = calls.model_call(id, Reply(model=model), thread.last_time)
        thread.reply_id, thread.last_time = id, None
        thread.usage, thread.searches, thread.has_unlogged_call = None, 0, False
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
            self._tool_result(block, line if len(results) == 1 else LogLine())
        if len(results) < len(blocks):
            said = message.text()
            self._background.note_text(said, self._time)
            self._queue.arrived(slash_command(said) or said, is_attachment=False)
            if (not line.is_meta or as_text(line.origin, "kind") in ("channel", "peer")) and self._seen.is_new(
                line.uuid
            ):
                self._said(said, line)

    def _tool_result(self, block: Block, line: LogLine) -> None:
        id = block.tool_use_id or ""
        is_first = self._seen.is_new(f"result {id}")
        if isinstance(call := self._backlog.held.get(id), ToolCall):
            if id in self._backlog.awaited and "backgroundAt" not in call.extra:
                self._backlog.awaited.remove(id)
                settle(call, block.content, bool(block.is_error), line, self._time)
                self._background.note_result(call, line.tool_use_result, self._time)
                self._backups.attach(call)
                self._charge(call, line.tool_use_result)
        elif is_first:
            self._add(Message(role="tool", text=content_text(block.content), extra={"callId": id}))
        if is_first and block.is_error:
            self._feedback(
                as_text(line.user_feedback) or feedback_in(content_text(block.content), line.holds_persons_words)
            )

    def _feedback(self, said: str) -> None:
        """One answer can decline several calls of a reply."""
        if said and self._seen.is_new(f"feedback {self._thread.reply_id} {said}"):
            self._add(Message(role="user", text=said))

    def _charge(self, call: ToolCall, details: object) -> None:
        """Notes what a tool spent on a model of its own."""
        agents = self._family.agents
        if call.name in _ASK_A_MODEL and call.outcome == "ok":
            stated = as_object(details).get("searchCount", 1)
            self._thread.charge(
                count(stated) if call.name == "WebSearch" else 0, not self._family.totals.will_cover_call()
            )
        elif "agentId" in call.extra and agents is not None and call.extra["agentId"] not in agents:
            self._family.totals.are_comparable = False
            self._thread.charge(is_unlogged=True)

    def _show_absorbed(self) -> None:
        for queued in self._queue.absorbed():
            if is_typed(queued.text):
                self._add(Message(role="user", text=queued.text, time=queued.time))

    def _said(self, said: str, line: LogLine) -> None:
        # A command that goes to the model, such as a skill, opens with its message. Others only act on the program.
        command = slash_command(said) if said.startswith("<command-message>") else ""
        is_own = line.prompt_source == "system" or not (line.is_sidechain or is_from_a_person(line.origin))
        if line.is_compact_summary or (said and is_own and as_text(line.origin, "kind") != "channel"):
            self._add(Message(role="system", text=said))
        elif command or is_typed(said):
            if line.parent_uuid and hash(line.parent_uuid) in self._prompt_parents:
                self._add(Note(text=calls.REWOUND))
            self._prompt_parents.add(hash(line.parent_uuid))
            self._add(Message(role="user", text=command or tagged(said, "user-memory-input") or said))
        elif said.startswith("<bash-"):
            self._shell_escape(said, line)
        elif slash_command(said) or said.startswith("["):
            self._add(Note(text=slash_command(said) or said))
            if slash_command(said).startswith("/clear"):  # The totals may go on from the session before.
                self._family.totals.are_comparable = False
        elif said and not said.startswith("<local-command-"):
            self._add(Message(role="system", text=said))

    def _shell_escape(self, said: str, line: LogLine) -> None:
        if said.startswith("<bash-input>"):
            self._user_command = calls.user_command((tagged(said, "bash-input") or "").strip(), cwd=line.cwd or "")
            self._add(self._user_command)
        elif self._user_command:
            output = joined(tagged(said, "bash-stdout") or "", tagged(said, "bash-stderr") or "")
            if (status := tagged(said, "bash-exit-code") or "").isdecimal() and len(status) < 10:
                calls.exited(self._user_command, output, int(status), self._time)
            else:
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
                self._queue.arrived(note, is_attachment=False)
                if note == calls.COMPACTED:
                    is_logged = LANE in (self._family.agents or ()) or self._family.totals.will_cover_call()
                    self._thread.charge(is_unlogged=not is_logged)
        elif line.type == "queue-operation":
            self._background.note_text(text_of(line.content), self._time)
            self._queue.apply(as_text(line.operation), text_of(line.content), as_text(line.reason), self._time)
        elif line.type == "cost-state":
            self._family.totals.note(line, self._time)
        elif as_object(line.attachment).get("type") == "queued_command":
            self._queued_command(line.attachment, line.uuid)
        elif line.type not in BOOKKEEPING:
            unknown(self._skipped, line.type)

    def _queued_command(self, attachment: Json, id: str | None) -> None:
        said = text_of(attachment.get("prompt"))
        self._background.note_text(said, self._time)
        if self._queue.arrived(said, is_attachment=True) and is_typed(said) and self._seen.is_new(id):
            origin = attachment.get("origin")
            is_users = is_from_a_person(origin) and bool(origin or not attachment.get("isMeta"))
            is_users &= attachment.get("commandMode") != "task-notification"
            self._add(Message(role="user" if is_users else "system", text=said))
