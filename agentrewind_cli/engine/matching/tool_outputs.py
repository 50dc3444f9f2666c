"""Finds the results of ignored tools in a model's request, and puts other values in their place."""

import re
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from agentrewind_cli.engine.interfaces import Codec, Noise
from agentrewind_cli.engine.reading import history_of, read_reply
from agentrewind_cli.engine.redaction.rules import compile_pattern
from agentrewind_cli.engine.registry import Registry
from agentrewind_cli.errors import RewindError
from agentrewind_cli.patterns import lazy_pattern
from agentrewind_cli.session import jsonio
from agentrewind_cli.session.body import Body
from agentrewind_cli.session.events import Event, ModelCall, PromptMessage, Request, ToolRequest
from agentrewind_cli.session.json_values import as_object
from agentrewind_cli.session.limits import MEMORY_BUDGET

_HIDDEN = "[tool output]"
_USUAL_FAILURE = lazy_pattern(
    r"""(?im)\b(?:exit|return)(?:ed with)?[ _]?(?:code|status)\\?["']?[ :=>]{0,3}-?[1-9]"""
    r"""|\b(?:exit(?:ed)?(?: with)? |(?:exit|rc)["']? ?[:=] ?)-?[1-9]"""
    r"""|\A\W{0,3}(?:error|failed|exception)\b(?!["']?: ?(?:null|false|None|""))|\A\w+(?:Error|Exception):"""
    r"""|^Traceback \(most recent|"(?:ok|success)": ?false|"is_?error": ?true"""
)
"""Most formats have no flag for a failure, so a tool says it in words such as these."""


class Output(Struct, frozen=True):
    """One result of a tool."""

    source: bytes
    """As JSON: the fields that hold the result, or its text if it is part of a plain message."""
    text: str
    call_id: str = ""
    name: str = ""
    is_error: bool = False


class Answered(NamedTuple):
    output: Output
    call: ToolRequest | None
    order: int
    """The index of its call among those of the request."""


class _Item(Struct, eq=False):
    """What one item of a history holds."""

    calls: list[ToolRequest] = []
    outputs: list[Output] = []
    is_plain: bool = False
    hidden: dict[tuple[int, ...], bytes] = {}
    """The item without some of its outputs, by their positions."""


_Found = tuple[int, _Item, dict[int, Answered]]
"""An item's index in the history, the item, and its ignored results by their positions in it."""


class ToolOutputs:
    def __init__(self, noise: Noise, registry: Registry, recorded: Sequence[Event] = ()) -> None:
        self.are_ignored = bool(noise.tools or noise.outputs)
        self._tools = noise.tools
        self._plain, self._failures = parsed_patterns(noise)
        self._registry = registry
        self._recorded = recorded
        self._items: dict[Codec, dict[bytes, _Item]] = {}
        self._is_ignored: dict[str, bool] = {}
        self._recent: deque[tuple[Body, list[_Found]]] = deque(maxlen=4)
        self._size = 0

    def ignores(self, name: str) -> bool:
        if name not in self._is_ignored:
            self._is_ignored[name] = any(name == each or fnmatchcase(name, each) for each in self._tools)
        return self._is_ignored[name]

    def of(self, request: Request) -> list[Answered]:
        """The ignored results in a request, in their order."""
        return [each for _, _, found in self._found(request) for each in found.values()]

    def failures_in(self, output: Output) -> int:
        """Counts the signs of a failure. A result may hold several commands, or only quote such words."""
        patterns = self._failures or [_USUAL_FAILURE]
        fields = as_object(jsonio.try_loads(output.text)) if output.text.startswith("{") else {}
        texts = [output.text, *(value for value in fields.values() if isinstance(value, str))]
        return output.is_error + sum(max(len(pattern.findall(text)) for text in texts) for pattern in patterns)

    def hidden(self, request: Request) -> Request:
        """The request with one fixed text in place of each ignored result."""

        def hide(codec: Codec, source: bytes, item: _Item, found: dict[int, Answered]) -> bytes:
            if (positions := tuple(found)) not in item.hidden:
                value = _HIDDEN if item.is_plain else dict.fromkeys(codec.result_fields[:1], _HIDDEN)
                item.hidden[positions] = self._written(codec, source, item, dict.fromkeys(positions, value))
            return item.hidden[positions]

        return self._rewritten(request, hide)

    def replaced(self, request: Request, new_source: Callable[[Output], bytes | None]) -> Request:
        """The request with a new `source` for each ignored result for which there is one."""

        def put(codec: Codec, source: bytes, item: _Item, found: dict[int, Answered]) -> bytes:
            values = {at: jsonio.loads(new) for at, each in found.items() if (new := new_source(each.output))}
            return self._written(codec, source, item, values) if values else source

        changed = self._rewritten(request, put)
        if changed is request:
            return request
        body, headers = Body(changed.body.data), dict(request.headers)
        if "content-length" in headers:
            headers["content-length"] = str(len(body.data))
        return replace(request, headers=headers, body=body)

    def _rewritten(
        self, request: Request, write: Callable[[Codec, bytes, _Item, dict[int, Answered]], bytes]
    ) -> Request:
        codec, split = self._registry.codec_for(request), request.body.split()
        if codec is None or split is None:
            return request
        history = history_of(request, codec)
        items = list(history)
        for index, item, found in self._found(request):
            items[index] = write(codec, history[index], item, found)
        if items == history:
            return request
        members = [replace(each, items=items) if each.key == codec.history_field else each for each in split.members]
        return replace(request, body=Body.of_split(replace(split, members=members)))

    def _found(self, request: Request) -> list[_Found]:
        """One match looks at the same two requests several times."""
        for body, found in self._recent:
            if body is request.body:
                return found
        self._recent.append((request.body, found := list(self._find(request))))
        return found

    def _find(self, request: Request) -> Iterator[_Found]:
        if not self.are_ignored or (codec := self._registry.codec_for(request)) is None:
            return
        if self._size > MEMORY_BUDGET:
            self._items, self._size = {}, 0
        known = self._items.setdefault(codec, {})
        calls: dict[str, tuple[ToolRequest | None, int]] = {}
        count = 0
        for index, source in enumerate(history_of(request, codec)):
            if (item := known.get(source)) is None:
                item = known[source] = self._read(request, codec, source)
                self._size += 3 * len(source)
            for asked in item.calls:
                calls[asked.id or asked.name], count = (asked, count), count + 1
            found = {}
            for position, output in enumerate(item.outputs):
                call, order = calls.get(output.call_id or output.name, (None, count))
                if call is None and output.call_id and not output.name:
                    call = self._recorded_calls.get(output.call_id)
                if item.is_plain or self.ignores(call.name if call else output.name):
                    found[position] = Answered(output, call, order)
            if found:
                yield index, item, found

    @cached_property
    def _recorded_calls(self) -> dict[str, ToolRequest]:
        """If the provider keeps the history, a request has a result without its call."""
        replies = (read_reply(event, self._registry) for event in self._recorded if isinstance(event, ModelCall))
        return {call.id: call for reply in replies if reply for call in reply.tool_calls}

    def _read(self, request: Request, codec: Codec, source: bytes) -> _Item:
        value = jsonio.try_loads(source)
        if jsonio.is_too_deep(value):
            return _Item()
        alone = Body(b"{%b:[%b]}" % (jsonio.dumps(codec.history_field), source))
        try:
            messages = codec.read_request(replace(request, body=alone)).messages
        except RewindError:  # The item is then compared as it is.
            return _Item()
        calls = [call for message in messages for call in message.tool_calls]
        results, holders = [message for message in messages if message.role == "tool"], codec.tool_results_in(value)
        if results and len(results) == len(holders):
            return _Item(calls, [_output(codec, *pair) for pair in zip(holders, results, strict=True)])
        texts: list[str] = []

        def note(text: str) -> str:
            texts.append(text)
            return text

        if self._plain and all(message.role == "user" for message in messages):
            self._with_plain_outputs(value, note)
        return _Item(calls, [Output(jsonio.dumps(text), text) for text in texts], is_plain=True)

    def _written(self, codec: Codec, source: bytes, item: _Item, values: dict[int, Any]) -> bytes:
        value = jsonio.loads(source)
        if item.is_plain:
            texts = iter([values.get(at, output.text) for at, output in enumerate(item.outputs)])
            return jsonio.dumps(self._with_plain_outputs(value, lambda text: next(texts)))
        holders = codec.tool_results_in(value)
        for position, fields in values.items():
            for name in set(codec.result_fields) - fields.keys():
                holders[position].pop(name, None)
            holders[position] |= fields
        return jsonio.dumps(value)

    def _with_plain_outputs(self, value: Any, change: Callable[[str], str]) -> Any:
        if isinstance(value, dict):
            return {key: self._with_plain_outputs(each, change) for key, each in value.items()}
        if isinstance(value, list):
            return [self._with_plain_outputs(each, change) for each in value]
        if not isinstance(value, str):
            return value
        matches: Iterator[re.Match[str]] = (found for pattern in self._plain for found in pattern.finditer(value))
        parts: list[str] = []
        done = 0
        for start, end in sorted(found.span("value") for found in matches):
            if start >= done:
                parts += (value[done:start], change(value[start:end]))
                done = end
        return "".join(parts) + value[done:]


def parsed_patterns(noise: Noise) -> tuple[list[re.Pattern[str]], list[re.Pattern[str]]]:
    """Returns those for `outputs` and those for `failures`."""
    outputs = list(map(compile_pattern, noise.outputs))
    if any("value" not in pattern.groupindex for pattern in outputs):
        raise RewindError("A rule in `outputs` has no group with the name `value`.")
    return outputs, list(map(compile_pattern, noise.failures))


def _output(codec: Codec, holder: dict[str, Any], result: PromptMessage) -> Output:
    fields = {name: holder[name] for name in codec.result_fields if name in holder}
    return Output(jsonio.dumps(fields), result.content, result.tool_call_id, result.name, result.is_error)
