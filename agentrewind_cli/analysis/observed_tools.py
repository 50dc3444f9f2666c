"""Tool calls that only the model traffic shows: a reply asks, and a later request carries the result."""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from agentrewind_cli.analysis.tool_kinds import classified
from agentrewind_cli.session import jsonio
from agentrewind_cli.session.events import (
    Event,
    Failure,
    ModelCall,
    Outcome,
    Prompt,
    PromptMessage,
    Reply,
    ToolCall,
    ToolRequest,
)

_SHORTEST_DISTINCTIVE_RESULT = 24
_FARTHEST_WRAPPED = 512
"""The most wrapped calls that may lie between a model's request for a tool and the wrapped call that runs it."""
_CHANGES_FOLDER = re.compile(r"\b(?:cd|pushd|popd)\b")
_NAMESPACE = re.compile(r".*(?:__|[./:])")


@dataclass(eq=False)
class Ask:
    """A model's request for a tool. It is settled when its result is found, or when we stop waiting for one."""

    asker: ModelCall
    request: ToolRequest
    answer: PromptMessage | None = None
    settled: bool = False
    wrapped: bool = False
    """The session has this call as an event of its own."""

    def call(self) -> ToolCall:
        asker, request, answer = self.asker, self.request, self.answer
        failed = answer is not None and answer.is_error
        outcome: Outcome = "ok" if answer else "unknown"
        return ToolCall(
            name=request.name,
            args=request.args,
            call_id=request.id,
            observed=True,
            result=answer.content if answer else None,
            error=Failure(message=answer.content) if answer and failed else None,
            outcome="error" if failed else outcome,
            step=asker.step,
            site=request.name,
            lane=asker.lane,
            provenance=asker.provenance,
            began=asker.began,
            ended=asker.ended,
            parent=asker.parent,
            time=asker.time and asker.time + (asker.duration_ms or 0),
            turn=asker.turn,
        )


class ToolObserver:
    """Must see every event in order. It skips model calls with no request, since a log lists its own tool calls."""

    def __init__(self) -> None:
        self._open: list[Ask] = []
        self._wrapped: list[ToolCall] = []
        self._shells_folder: str | None = None

    def see(self, event: Event, prompt: Prompt | None, reply: Reply | None) -> list[Ask]:
        """The tool calls that this event asks for."""
        if isinstance(event, ToolCall) and self._open:
            self._wrapped.append(event)
        if not isinstance(event, ModelCall) or event.request is None:
            return []
        if prompt and self._open:
            self._settle(self._answered_by(prompt))
        asks = [Ask(event, request) for request in reply.tool_calls] if reply else []
        self._open += asks
        return asks

    def calls_of(self, asks: list[Ask]) -> list[ToolCall]:
        """Stop waiting for results, and return the calls that the session does not already have as events."""
        self._settle([ask for ask in asks if not ask.settled])
        return [self._in_shells_folder(ask.call()) for ask in asks if not ask.wrapped]

    def _in_shells_folder(self, call: ToolCall) -> ToolCall:
        """A tool called `Bash`, as in Claude Code, stays in the folder that its last command went to."""
        if call.name != "Bash" or call.outcome == "refused":
            return call
        call.cwd = self._shells_folder
        if "Shell cwd was reset" in str(call.result):
            self._shells_folder = None
        elif _CHANGES_FOLDER.search(script := classified(call).command or ""):
            from agentrewind_cli.analysis.effects.shell import folder_after

            self._shells_folder = folder_after(script, call.cwd)
        return call

    def _answered_by(self, prompt: Prompt) -> list[Ask]:
        answered = []
        for answer, echo, is_recent in reversed(list(_results(prompt))):
            name = answer.name or (echo.name if echo else "")
            fits = [ask for ask in self._open if ask.answer is None and _fits(ask.request, answer, name, is_recent)]
            # Some hosts give every call the same id, or none.
            same = [ask for ask in fits if echo and (ask.request.name, ask.request.args) == (echo.name, echo.args)]
            if fits := same or (fits if is_recent or echo is None else []):
                fits[-1].answer = answer
                answered.append(fits[-1])
        return answered[::-1]

    def _settle(self, asks: list[Ask]) -> None:
        if not asks:
            return
        for is_same in _EVIDENCE if self._wrapped else ():
            for ask in (ask for ask in asks if not ask.wrapped):
                first = bisect_left(self._wrapped, ask.asker.began, key=lambda call: call.began)
                for index, call in enumerate(self._wrapped[first : first + _FARTHEST_WRAPPED], first):
                    if is_same(ask, call):
                        ask.wrapped = True
                        del self._wrapped[index]
                        break
        for ask in asks:
            ask.settled = True
        self._open = [ask for ask in self._open if not ask.settled]
        if not self._open:
            self._wrapped.clear()


def _fits(request: ToolRequest, answer: PromptMessage, name: str, is_recent: bool) -> bool:
    if request.id and answer.tool_call_id:
        return request.id == answer.tool_call_id
    return is_recent and request.name == name


def _results(prompt: Prompt) -> Iterator[tuple[PromptMessage, ToolRequest | None, bool]]:
    """Each tool result, the call that the history shows for it, and whether no assistant turn follows."""
    last_turn = max((i for i, message in enumerate(prompt.messages) if message.role == "assistant"), default=-1)
    asked: list[ToolRequest] = []
    for index, message in enumerate(prompt.messages):
        asked += message.tool_calls
        if message.role == "tool":
            key = message.tool_call_id
            echo = next((call for call in asked if (call.id == key if key else call.name == message.name)), None)
            if echo is not None:
                asked.remove(echo)
            yield message, echo, index > last_turn


def _same_name(ask: Ask, call: ToolCall) -> bool:
    """An MCP host puts its server's name before the tool's."""
    return _NAMESPACE.sub("", ask.request.name) == _NAMESPACE.sub("", call.name)


def _same_command(ask: Ask, call: ToolCall) -> bool:
    command = classified(call).command
    return command is not None and command == classified(ask.call()).command


def _same_result(ask: Ask, call: ToolCall) -> bool:
    text = ask.answer.content if ask.answer else ""
    return len(text) >= _SHORTEST_DISTINCTIVE_RESULT and call.result in (text, jsonio.try_loads(text, text))


_EVIDENCE: tuple[Callable[[Ask, ToolCall], bool], ...] = (
    lambda ask, call: bool(call.call_id) and call.call_id == ask.request.id,
    lambda ask, call: _same_name(ask, call) and call.args == ask.request.args,
    _same_command,
    _same_name,
    _same_result,
)
"""Tests of whether a wrapped call is the requested one, strongest first. A wrapper may add defaults or rename."""
