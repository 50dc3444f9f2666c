"""Turns one Aider session into events. A reply only proposes: the notices after it say what happened."""

import re
from collections.abc import Iterable, Iterator

from agentrewind.plugin import Event, FileChange, Message, Note, Outcome, Reply, ToolCall, Usage
from agentrewind_plugins.loaders.aider.edits import change_of, reversal
from agentrewind_plugins.loaders.aider.history import Speaker
from agentrewind_plugins.loaders.calls import model_call, tool_call, user_command
from agentrewind_plugins.values import joined

_THINKING = re.compile(r"<(thinking-content-\w+)>(.*?)</\1>", re.DOTALL)
_MODEL = re.compile(r"(?:Main model|Models?): (\S+)")
_TOKENS = re.compile(r"(\d[\d,]{0,15}(?:\.\d+)?)([kM]?) (sent|cache write|cache hit|received)")
_OLD_USAGE = re.compile(r"(\d{1,15}) prompt tokens, (\d{1,15}) completion tokens(?:, (\$[\d.]+) cost)?")
_DECLINED = re.compile(r"Run shell commands?\? .*: ?[nNsSdD]\w*$")
_COST = re.compile(r"Cost: \$(\d+(?:\.\d+)?) (?:message|request)")
_COMMIT = re.compile(r"(Commit|Removed:) ([0-9a-f]{7,40})\b")
_CREATION = re.compile(r"(?:Create new file|Allow creation of new file (.*?))\? .*: ?[yYaA]\w*$")
_SHELL = re.compile(r"(?:!|/run |/test |/(?=git ))(.+)", re.DOTALL)
_QUESTION = re.compile(r"/(?:ask|code|architect|context|help) +\S")
_FAILURES = ("The LLM did not conform", "Did not apply edit", "litellm.", "Skipping edits to ")
_SCALES = {"": 1, "k": 1000, "M": 1_000_000}


class AiderReader:
    def __init__(self, session: str, project: str, started: float | None) -> None:
        self._session = session
        self._project = project
        self._time = started
        self._events: list[Event] = []
        self._model = self._last_notice = ""
        self._replies = 0
        self._reply: Reply | None = None
        self._new_files: set[str] = set()
        self._edits: dict[str, ToolCall] = {}
        """The latest reply's edits, by path."""
        self._commits: dict[str, list[FileChange]] = {}

    def events(self, passages: Iterable[tuple[Speaker, str]]) -> Iterator[Event]:
        for speaker, said in passages:
            if speaker == "aider":
                self._notice(said.rstrip())
                self._last_notice = said.rstrip()
            elif speaker == "user":
                if not self._is_repeated(said):
                    yield from self._finished()
                    self._typed(said)
            elif said.strip():
                yield from self._finished()
                self._replied(said)
        yield from self._finished()

    def _finished(self) -> list[Event]:
        self._settle_edits()
        events = self._events
        self._events = []
        self._reply = None
        if events:
            events[0].time, self._time = self._time, None  # The start is the only time that Aider logs.
        return events

    def _is_repeated(self, said: str) -> bool:
        """After `/ask X`, Aider writes `X` down once more."""
        last = self._events[-1] if self._events else None
        return isinstance(last, Message) and bool(_QUESTION.match(last.text)) and last.text.split()[1:] == said.split()

    def _typed(self, said: str) -> None:
        if command := _SHELL.match(said):
            self._events.append(user_command(command[1].strip(), cwd=self._project))
        elif re.match(r"/[a-z-]+(\s|$)", said) and not _QUESTION.match(said):
            self._events.append(Note(text=said))
        elif said != "<blank>":
            self._events.append(Message(role="user", text=said))

    def _replied(self, said: str) -> Reply:
        if self._reply is None:
            self._reply, self._replies = Reply(model=self._model), self._replies + 1
            self._events.append(model_call(f"{self._session}:{self._replies}", self._reply))
        self._reply.reasoning = joined(self._reply.reasoning, "".join(x for _, x in _THINKING.findall(said)).strip())
        self._reply.text = joined(self._reply.text, _THINKING.sub("", said).strip())
        return self._reply

    def _notice(self, notice: str) -> None:
        """A notice is never copied whole, because the first one is the command line, which can hold keys."""
        if notice.startswith("Applied edit to "):
            path = notice.removeprefix("Applied edit to ").strip()
            self._edits[path] = self._add_call(tool_call("edit", {"path": path}, cwd=self._project), "ok")
        elif notice.startswith("Running "):
            self._add_call(tool_call("shell", {"command": notice.removeprefix("Running ")}, cwd=self._project))
        elif notice.startswith(("Tokens: ", "Cost: ")):
            self._usage(notice)
        elif old := _OLD_USAGE.match(notice):
            self._usage(f"{old[1]} sent, {old[2]} received. Cost: {old[3]} message")
        elif _DECLINED.match(notice):
            self._events.append(Note(text=f"The user refused to run: {self._last_notice}"))
        elif model := _MODEL.match(notice):
            self._model = model[1]
        elif commit := _COMMIT.match(notice):
            (self._committed if commit[1] == "Commit" else self._undone)(commit[2])
        elif creation := _CREATION.match(notice):
            self._new_files.add(creation[1] or self._last_notice)
        elif notice.startswith("Creating empty file "):
            self._new_files.add(notice.removeprefix("Creating empty file ").removeprefix(f"{self._project}/"))
        elif notice.startswith(_FAILURES):
            self._events.append(Note(text=notice.partition("\n")[0]))

    def _add_call(self, call: ToolCall, outcome: Outcome = "unknown") -> ToolCall:
        call.outcome = outcome
        self._events.append(call)
        return call

    def _usage(self, notice: str) -> None:
        tokens = {what: round(float(x.replace(",", "")) * _SCALES[scale]) for x, scale, what in _TOKENS.findall(notice)}
        if tokens:
            if self._reply and self._reply.usage:
                self._settle_edits()
                self._reply = None
            self._replied("").usage = Usage(
                input_tokens=tokens.get("sent"),
                output_tokens=tokens.get("received"),
                cache_read_tokens=tokens.get("cache hit", 0),
                cache_write_tokens=tokens.get("cache write", 0),
            )
        if (cost := _COST.search(notice)) and self._reply and self._reply.usage:
            self._reply.usage.cost_usd = float(cost[1])

    def _settle_edits(self) -> list[ToolCall]:
        """Gives each edited file its blocks of the reply. This needs the list of all edited files."""
        edits, self._edits = self._edits, {}
        for path, call in edits.items():
            change = change_of(self._reply.text if self._reply else "", path, list(edits), path in self._new_files)
            call.changes = [change]
            call.category = "edit" if change.action == "edit" else "write"
            self._new_files.discard(path)
        return list(edits.values())

    def _committed(self, commit: str) -> None:
        if self._reply and self._reply.usage:
            self._reply.usage.is_partial = True  # A model wrote the commit's message, and Aider does not count that.
        calls = self._settle_edits()
        self._commits[commit] = [change for call in calls for change in call.changes]
        for call in calls:
            call.extra["gitCommit"] = commit

    def _undone(self, commit: str) -> None:
        changes = [reversal(change) for change in reversed(self._commits.pop(commit, []))]
        undo = ToolCall(name="undo", args={"commit": commit}, category="edit", changes=changes, by_user=True)
        undo.cwd = self._project
        self._add_call(undo, "ok")
