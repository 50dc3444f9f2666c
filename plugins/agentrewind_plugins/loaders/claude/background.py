"""The commands that Claude Code left running in the background, and when each one ended."""

import re

from agentrewind.plugin import ToolCall, as_text
from agentrewind_plugins.loaders.backlog import Backlog

_STARTED = re.compile(r"Command (?:running in|did not complete|was manually).{0,80}?background.{0,20}?ID: (\w+)")
_ENDED = re.compile(
    r"<(?:task[-_]id|shell-id)>(\w+)<(?:(?!<task[-_]id>).){0,2000}?<status>(?:completed|failed|killed|stopped)<",
    re.DOTALL,
)
_STOPPING = ("TaskStop", "KillShell", "KillBash")


class BackgroundCommands:
    def __init__(self, backlog: Backlog) -> None:
        self._backlog = backlog
        self._running: dict[str, ToolCall] = {}

    def note_result(self, call: ToolCall, details: object, time: float | None) -> None:
        if call.outcome != "ok":
            return
        result = as_text(call.result)
        if call.command:
            started = _STARTED.match(result)
            if task := as_text(details, "backgroundTaskId") or (started[1] if started else ""):
                call.extra["backgroundAt"] = time
                self._running[task] = call
                self._backlog.awaited.add(call.call_id)
        elif call.name in _STOPPING:
            self._end(as_text(call.args, "task_id") or as_text(call.args, "shell_id"), time)
        elif call.name == "TaskOutput":
            self.note_text(result, time)

    def note_text(self, text: str, time: float | None) -> None:
        for task in _ENDED.findall(text) if self._running else ():
            self._end(task, time)

    def _end(self, task: str, time: float | None) -> None:
        if call := self._running.pop(task, None):
            call.extra["backgroundEndedAt"] = time
            self._backlog.awaited.discard(call.call_id)
