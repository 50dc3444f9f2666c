"""The checks of a codec. They use the requests that it writes itself, and any recorded calls that it recognises."""

import json
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import groupby
from types import SimpleNamespace
from unittest import SkipTest

from msgspec.structs import replace

from agentrewind_cli.analysis.conformance.check import Check, cuts, expect, expect_equal, trying
from agentrewind_cli.engine.interfaces import Codec, Overrides
from agentrewind_cli.engine.isolation import checked_attributes
from agentrewind_cli.engine.matching import Fingerprints
from agentrewind_cli.engine.reading import wire_bytes
from agentrewind_cli.engine.registry import Registry, hookimpl
from agentrewind_cli.engine.tuning import LIMIT, TEMPERATURE, read_tuning, write_tuning
from agentrewind_cli.session import jsonio
from agentrewind_cli.session.body import Body, Frame
from agentrewind_cli.session.events import (
    HttpCall,
    ModelCall,
    Prompt,
    PromptMessage,
    Reply,
    Request,
    Response,
    ToolRequest,
    ToolSpec,
    Usage,
)

_MOST_RECORDED = 10
_MOST_CUTS, _MOST_RECORDED_CUTS = 20_000, 300
_TEXT = 'Grüße, "世界" 🌍\n\ndata: \\ end'
_CALL = ToolRequest(name="look_up", args={"city": "Zürich", "days": [1, 2]}, id="call_1")
_TOOL = ToolSpec(name="look_up", description="Looks it up.", parameters={"type": "object", "properties": {}})
_CHAT = Prompt(
    model="model-1",
    messages=[PromptMessage(role="system", content="Be brief."), PromptMessage(role="user", content=_TEXT)],
)
_TOOL_TURNS = [
    PromptMessage(role="assistant", tool_calls=[_CALL]),
    PromptMessage(role="tool", content="sunny", tool_call_id=_CALL.id, name=_CALL.name),
]
_ODD_BODIES = (b"", b"\xff\x00 not json", b"null", b"[1]", b"{}", b'"text"', b"data: {\n\n")
_STRANGERS = (
    Request(method="GET", path="/v1/models"),
    Request(method="POST", path="/v1/embeddings", body=Body(b'{"model": "m", "input": "text"}')),
    Request(method="POST", path="/upload", body=Body(b"\xff\x00")),
)


class CodecChecks:
    def __init__(self, codec: Codec, calls: Sequence[HttpCall]) -> None:
        self._codec = codec
        self._calls = calls

    def all(self) -> list[Check]:
        return [
            Check("attributes", lambda: checked_attributes(self._codec, Codec)),
            Check("recognition", self._recognition),
            Check("request-round-trip", self._request_round_trip),
            Check("reply-round-trip", self._reply_round_trip),
            Check("tools", self._tools),
            Check("tool-call-words", self._tool_call_words),
            Check("tuning", self._tuning),
            Check("errors", self._errors),
            Check("frames", self._frames),
            Check("cut-streams", self._cut_streams),
            Check("overrides", self._overrides),
            Check("text-edits", self._text_edits),
            Check("stable-keys", self._stable_keys),
            Check("odd-input", self._odd_input),
        ]

    def _recognition(self) -> None:
        for request in _STRANGERS:
            expect(not self._codec.recognises(request), f"It claims {request.method} {request.path}.")
        for request in self._requests():
            expect(self._codec.recognises(request), f"It does not recognise its own request to {request.path}.")

    def _request_round_trip(self) -> None:
        for stream in (False, True):
            read = self._codec.read_request(self._write(replace(_CHAT, stream=stream)))
            expect_equal(read.model, _CHAT.model, "The model read back")
            expect_equal(_turns(read), _turns(_CHAT), "The conversation read back")
            expect(stream or not read.stream, "A plain request reads as a streamed one.")

    def _reply_round_trip(self) -> None:
        usage = Usage(input_tokens=11, output_tokens=7)
        for request in self._requests():
            read = self._through(request, Reply(text=_TEXT, usage=usage))
            expect_equal((read.text, read.error), (_TEXT, ""), "The text and error read back")
            if read.usage:
                expect_equal((read.usage.input_tokens, read.usage.output_tokens), (11, 7), "The usage read back")
        for request, response in self._recorded_answers():
            is_read = self._codec.read_response(request, response) != Reply()
            expect(is_read or not response.body.data, f"It reads nothing in a recorded answer to {request.endpoint}.")

    def _tools(self) -> None:
        for stream in (False, True):
            request = self._write(replace(_CHAT, messages=_CHAT.messages + _TOOL_TURNS, tools=[_TOOL], stream=stream))
            read = self._codec.read_request(request)
            if not read.tools:
                raise SkipTest("Its requests have no tools.")
            expect_equal([tool.name for tool in read.tools], [_TOOL.name], "The list of tools read back")
            asked = [call for message in read.messages for call in message.tool_calls]
            for calls in (asked, self._through(request, Reply(tool_calls=[_CALL])).tool_calls):
                expect_equal([(c.name, c.args) for c in calls], [(_CALL.name, _CALL.args)], "The tool call read back")
            result = read.messages[-1]
            expect(result.role == "tool" and "sunny" in result.content, "The tool's result is not read back.")
            edit = Overrides(tool_results={result.tool_call_id or result.name: "hail"})
            edited = self._codec.read_request(self._codec.override(request, edit)).messages[-1].content
            expect("hail" in edited and "sunny" not in edited, f"An overridden tool result reads as {edited!r}.")

    def _tool_call_words(self) -> None:
        """If the words miss a tool call, a replay runs that tool again without asking the user first."""
        if not (words := self._codec.tool_call_words):
            raise SkipTest("It sets no `tool_call_words`.")
        for word in words:
            expect(json.dumps(word) == f'"{word}"', f"JSON would escape a character of the word {word!r}.")
        written = [(each, self._codec.write_reply(each, Reply(tool_calls=[_CALL]))) for each in self._requests()]
        for request, response in (*written, *self._recorded_answers()):
            text = "".join(frame.text for frame in self._codec.split(response.body.data, response.headers))
            if self._codec.read_response(request, response).tool_calls:
                expect(any(word in text for word in words), "A response with a tool call has none of the words.")

    def _tuning(self) -> None:
        codec, given = self._codec, {LIMIT: 7, TEMPERATURE: 0.25}
        params = write_tuning(given, codec)
        read = codec.read_request(self._write(replace(_CHAT, params=params))).params
        kept, wanted = read_tuning(read, codec), read_tuning(params, codec)
        if kept != wanted and codec.limit_params is Codec.limit_params:
            raise SkipTest("It sets no `limit_params`.")
        expect_equal(kept, wanted, "The output limit and the temperature read back")

    def _errors(self) -> None:
        for request in self._requests():
            response = self._codec.write_error(request, 429, "Slow down.")
            expect_equal(response.status, 429, "The status of a written error")
            error = self._codec.read_response(request, response).error
            expect("Slow down." in error, f"A response with status 429 reads as the error {error!r}.")

    def _frames(self) -> None:
        """Uses the frames as redaction does: it cuts them, edits them, stores them as JSON and joins them again."""
        codec = self._codec
        for _, response, most in self._answers():
            data = response.body.data
            for size in (len(data), *cuts(len(data), most // 10)):
                with trying(f"on the first {size} bytes of a response"):
                    joined = codec.join(codec.split(data[:size], response.headers))
                expect(joined == data[:size], f"Split and joined again, the first {size} bytes of a response differ.")
        for request in self._requests():
            response = codec.write_reply(request, Reply(text="~~~"))
            frames = codec.split(response.body.data, response.headers)
            edited = [Frame(frame.text.replace("~", "~x"), jsonio.loads(jsonio.dumps(frame.head))) for frame in frames]
            text = codec.read_response(request, replace(response, body=Body(codec.join(edited)))).text
            expect_equal(text, "~x~x~x", "After each ~ in its frames was changed to ~x, the reply")

    def _cut_streams(self) -> None:
        for request, response, most in self._answers():
            data, whole = response.body.data, self._codec.read_response(request, response)
            for size in cuts(len(data), most):
                with trying(f"on a response cut after {size} bytes"):
                    part = self._codec.read_response(request, replace(response, body=Body(data[:size])))
                    is_final = self._codec.is_final(data[:size])
                problem = f"Cut after {size} bytes, a response reads as {part.text[:80]!r}, which it does not contain."
                expect(whole.text.startswith(part.text.rstrip("\ufffd")), problem)
                expect(not is_final or part == whole, f"`is_final` is true after {size} of {len(data)} bytes.")

    def _overrides(self) -> None:
        codec = self._codec
        for request in self._requests():
            before, wire = codec.read_request(request), _wire(request)
            expect(_wire(codec.override(request, Overrides())) == wire, "With no override, the request changes.")
            after = self._overridden(request, Overrides(model="model-2"))
            expect_equal(after, replace(before, model="model-2"), "With another model, the prompt")
            after = self._overridden(request, Overrides(system="Be kind."))
            expect_equal(_turns(after)[:1], [("system", "Be kind.")], "With another system prompt, the first message")
            expect(_less_system(after) == _less_system(before), "Overriding the system prompt changes other parts too.")

    def _text_edits(self) -> None:
        """A codec may leave these overrides out, since a fork then refuses them. It must not apply them wrongly."""
        turns = [*_turns(_CHAT), ("assistant", "The user says hello."), ("user", "Go on.")]
        request = self._write(replace(_CHAT, messages=[PromptMessage(role=role, content=text) for role, text in turns]))
        edits = {
            "append_system": (Overrides(append_system="Be kind."), [("system", "Be brief. Be kind."), *turns[1:]]),
            "replacements": (
                Overrides(replacements=(("user", 'a "guest"'), ("model-1", "other"))),
                [*turns[:2], ("assistant", 'The a "guest" says hello.'), turns[3]],
            ),
            "say": (Overrides(say="Stop.", say_after=2), [*turns[:2], ("user", "Stop."), *turns[2:]]),
        }
        ignored = [
            name for name, (edit, _) in edits.items() if _wire(self._codec.override(request, edit)) == _wire(request)
        ]
        for name, (edit, wanted) in edits.items():
            if name not in ignored:
                after = self._overridden(request, edit)
                expect_equal(_words(_turns(after)), _words(wanted), f"With `{name}`, the conversation")
                expect_equal(after.model, _CHAT.model, f"With `{name}`, the model")
        if ignored:
            raise SkipTest(f"It ignores these overrides: {', '.join(ignored)}.")

    def _stable_keys(self) -> None:
        """A request must match itself with any spacing and key order, and must match no other request."""
        checked_attributes(self._codec, Codec)  # The registry below would skip a codec with a wrong attribute.
        registry = Registry()
        registry.add("checked", SimpleNamespace(agentrewind_codecs=hookimpl(lambda: [self._codec])))
        fingerprints = Fingerprints(registry)

        def key(request: Request) -> str | None:
            return fingerprints.of(ModelCall(request=request))

        for request in self._requests():
            if (body := request.body.json()) is not None:
                respelled = replace(request, body=Body(json.dumps(body, indent=1, sort_keys=True).encode()))
                expect(key(respelled) == key(request), "Spacing or the order of keys changes how a request matches.")
            for name, other in (("model", Overrides(model="model-2")), ("system prompt", Overrides(system="Other."))):
                changed = self._codec.override(request, other)
                expect(key(changed) != key(request), f"A request with another {name} would get the same answer.")
                again = self._codec.override(request, other)
                expect(key(again) == key(changed), "Overriding twice gives requests that do not match each other.")
        if self._written:
            other_turn = replace(_CHAT, messages=[_CHAT.messages[0], PromptMessage(role="user", content="Other.")])
            expect(key(self._write(_CHAT)) == key(self._written[0]), "It writes one prompt in ways that do not match.")
            expect(key(self._write(other_turn)) != key(self._written[0]), "Another question would get the same answer.")

    def _odd_input(self) -> None:
        for request in self._requests():
            response = self._codec.write_reply(request, Reply(text="Hello."))
            for data in _odd_bodies(request.body):
                with trying(f"on the request {data[:60]!r}"):
                    if self._codec.recognises(odd := replace(request, body=Body(data))):
                        self._codec.read_request(odd)
            for data in _odd_bodies(response.body):
                with trying(f"on the response {data[:60]!r}"):
                    self._codec.read_response(request, replace(response, body=Body(data)))

    @cached_property
    def _written(self) -> list[Request]:
        try:
            return [self._write(replace(_CHAT, stream=stream)) for stream in (False, True)]
        except SkipTest:
            return []

    @cached_property
    def _recorded(self) -> list[HttpCall]:
        calls = [call for call in self._calls if call.request and self._codec.recognises(call.request)]
        return calls[:: len(calls) // _MOST_RECORDED + 1]

    def _write(self, prompt: Prompt) -> Request:
        try:
            return self._codec.write_request(prompt)
        except NotImplementedError:
            raise SkipTest("It has no `write_request`.") from None

    def _requests(self) -> list[Request]:
        if requests := self._written + [call.request for call in self._recorded if call.request]:
            return [replace(request, headers=dict(request.headers)) for request in requests]
        raise SkipTest("It has no `write_request`, and no sample holds a request that it recognises.")

    def _recorded_answers(self) -> Iterator[tuple[Request, Response]]:
        for call in self._recorded:
            if call.request and call.response and call.end == "complete":
                yield call.request, replace(call.response, body=Body(wire_bytes(call.response, self._codec, {})))

    def _answers(self) -> Iterator[tuple[Request, Response, int]]:
        """Yields answers, each with the number of places at which to cut it. A recorded stream may be very long."""
        for request in self._requests()[:2]:
            yield request, self._codec.write_reply(request, Reply(text=_TEXT)), _MOST_CUTS
        for request, response in self._recorded_answers():
            yield request, response, _MOST_RECORDED_CUTS

    def _through(self, request: Request, reply: Reply) -> Reply:
        return self._codec.read_response(request, self._codec.write_reply(request, reply))

    def _overridden(self, request: Request, overrides: Overrides) -> Prompt:
        wire = _wire(request)
        changed = self._codec.override(request, overrides)
        expect(_wire(request) == wire, "`override` changes the request that it is given.")
        return self._codec.read_request(changed)


def _turns(prompt: Prompt) -> list[tuple[str, str]]:
    return [(message.role, message.content) for message in prompt.messages]


def _words(turns: Sequence[tuple[str, str]]) -> list[tuple[str, str]]:
    """A format may join two messages of one role, with any white space between them."""
    groups = groupby(turns, lambda turn: turn[0])
    return [(role, " ".join(word for _, text in group for word in text.split())) for role, group in groups]


def _less_system(prompt: Prompt) -> Prompt:
    return replace(prompt, messages=[message for message in prompt.messages if message.role != "system"])


def _wire(request: Request) -> tuple[object, ...]:
    body = request.body.json()
    return request.method, request.path, dict(request.headers), request.body.data if body is None else body


def _odd_bodies(usual: Body) -> Iterator[bytes]:
    """Yields bodies of no format, and then the usual body with a wrong type in each of its fields."""
    yield from _ODD_BODIES
    if isinstance(fields := usual.json(), dict):
        yield from (jsonio.dumps(fields | {name: odd}) for name in fields for odd in (None, 7, [None], {"a": 1}))
