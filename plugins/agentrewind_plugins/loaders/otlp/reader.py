"""Turns the spans of one session into events."""

import re
from collections.abc import Iterable, Iterator

from agentrewind.plugin import Event, Message, Note, Prompt, PromptMessage, ToolCall, ToolRequest, as_text
from agentrewind_plugins.loaders.backlog import Backlog
from agentrewind_plugins.loaders.calls import finish, is_refusal, model_call, tool_call
from agentrewind_plugins.loaders.otlp import messages
from agentrewind_plugins.loaders.otlp.spans import Span, ancestors, wrappers
from agentrewind_plugins.loaders.otlp.usage import first, usage_of
from agentrewind_plugins.values import Json, parsed

_ARGUMENTS = ("gen_ai.tool.call.arguments", "gcp.vertex.agent.tool_call_args", "tool_arguments", "input.value")
_RESULT = ("gen_ai.tool.call.result", "gcp.vertex.agent.tool_response", "tool_response", "output.value")
_CONTEXT = re.compile(r"\A<session_context>.*?</session_context>\s*", re.DOTALL)
"""Gemini CLI puts this before the first prompt."""
_INFLATION = 8
"""About how much larger a span is than its packed form."""


class OtlpReader:
    """A tool call is in the model's answer, in its own span and in every later request. Its id links these."""

    def __init__(self) -> None:
        self._backlog = Backlog()
        self._requests: dict[str, ToolRequest] = {}
        self._call_ids: set[str] = set()
        self._delegations: dict[Span, ToolCall] = {}
        self._prompts: dict[Span | None, tuple[str, bool]] = {}
        """The latest prompt under each tool call, and whether the model has answered since."""

    def events(self, spans: list[Span]) -> Iterator[Event]:
        delegating = {_caller(span) for span in spans}
        for span in spans:
            attributes, events = span.details()
            if span.role == "tool":
                if (call := self._tool_call(span, attributes, events)) and span in delegating:
                    self._delegations[span] = call
            elif span.role == "agent" and not span.has_usage:
                self._agent(span, attributes, events)
            if span.role == "model" or span.has_usage:
                self._model_call(span, attributes, events)
            yield from self._backlog.due(_INFLATION * len(span.packed))
        yield from self._backlog.rest()

    def _add(self, event: Event, span: Span, key: str = "") -> None:
        caller = _caller(span)
        event.time = span.time
        event.lane = caller.id[:8] if caller else event.lane
        if not isinstance(event, Message | Note) and span.end >= span.start > 0:
            event.duration_ms = round((span.end - span.start) / 1e6, 3)
        self._backlog.add(event, key, self._delegations.get(caller) if caller else None)

    def _agent(self, span: Span, attributes: Json, events: messages.Events) -> None:
        self._prompt(span, messages.sent(attributes, events))
        if span.error:
            self._add(Note(text=f"{span.name} failed: {span.error}"), span)

    def _prompt(self, span: Span, sent: list[PromptMessage]) -> None:
        said = next((message for message in reversed(sent) if message.role == "user" and message.content), None)
        last, is_answered = self._prompts.get(_caller(span), ("", False))
        if said and (said.content != last or (is_answered and said is sent[-1])):
            self._prompts[_caller(span)] = said.content, False
            self._add(Message(role="user", text=_CONTEXT.sub("", said.content)), span)

    def _model_call(self, span: Span, attributes: Json, events: messages.Events) -> None:
        usage = usage_of(attributes)
        for wrapper in wrappers(span) if span.role == "model" else ():
            outer = wrapper.details()[0]
            attributes = outer | attributes
            # A wrapper with the same output is this call alone, and may know more, such as the cached tokens.
            if usage and (repeated := usage_of(outer)) and repeated.output_tokens == usage.output_tokens:
                usage = usage_of(attributes)
        sent = messages.sent(attributes, events)
        reply = messages.answered(attributes, events)
        reply.usage = usage
        reply.error = span.error
        self._results(sent)
        self._prompt(span, sent)
        self._prompts[_caller(span)] = self._prompts.get(_caller(span), ("", True))[0], True
        self._requests |= {request.id: request for request in reply.tool_calls if request.id}
        asked = as_text(first(attributes, "gen_ai.request.model", "llm.model_name"))
        reply.model = as_text(attributes, "gen_ai.response.model") or asked
        call = model_call(f"{span.trace}:{span.id}", reply)
        call.prompt = Prompt(model=asked, messages=sent) if sent else None
        self._add(call, span)

    def _results(self, sent: Iterable[PromptMessage]) -> None:
        for message in (message for message in sent if message.tool_call_id in self._backlog.awaited):
            self._backlog.awaited.discard(message.tool_call_id)
            if isinstance(call := self._backlog.held[message.tool_call_id], ToolCall):
                call.result = message.content

    def _tool_call(self, span: Span, attributes: Json, events: messages.Events) -> ToolCall | None:
        id = as_text(first(attributes, "gen_ai.tool.call.id", "tool.id"))
        if id in self._call_ids:
            return None
        self._call_ids |= {id} if id else set()
        logged, request = dict(events), self._requests.pop(id, None)
        name = as_text(first(attributes, "gen_ai.tool.name", "tool.name")) or span.name.removeprefix("execute_tool ")
        args = first(attributes, *_ARGUMENTS) or logged.get("gen_ai.tool.message", {}).get("content")
        result = first(attributes, *_RESULT) or logged.get("gen_ai.choice", {}).get("message")
        call = tool_call(name, request.args if args is None and request else parsed(args), id)
        error = span.error or span.verdict
        if span.verdict == "refused" or is_refusal(error) or is_refusal(result):
            finish(call, result or span.error or None, "refused")
        else:
            finish(call, result or error or None, "error" if error else "ok")
        self._add(call, span, id if call.result is None else "")
        return call


def _caller(span: Span) -> Span | None:
    """Returns the tool call that started the sub-agent to which a span belongs."""
    return next((parent for parent in ancestors(span) if parent.role == "tool"), None)
