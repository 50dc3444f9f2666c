"""What a fork changes: the requests that it sends, and the answer that it gives at its step."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from agentrewind_cli.engine import saying
from agentrewind_cli.engine.interfaces import Codec, Overrides, error_response
from agentrewind_cli.session.events import Event, Failure, HttpCall, JsonStruct, Prompt, Reply, Request, ToolCall

APPEND_SYSTEM, SAY = "--append-system", "--say"


class ChangeReach(JsonStruct, kw_only=True):
    """The calls that a change applies to: those with this site or this system prompt. Null matches no call."""

    site: str = ""
    system: str | None = None

    @staticmethod
    def of(site: str, prompt: Prompt) -> "ChangeReach":
        # If the call has a site and no system prompt, other calls without a system prompt are not included.
        return ChangeReach(site=site, system=system_of(prompt) or (None if site else ""))

    def holds(self, site: str, prompt: Prompt) -> bool:
        return (bool(self.site) and site == self.site) or system_of(prompt) == self.system


class ForkChange(JsonStruct, kw_only=True):
    """The overrides of one fork. Its session stores them, and later forks of that session also apply them."""

    step: int
    system: str | None = None
    model: str | None = None
    provider: str | None = None
    """The provider of `model`, if the fork changed the provider."""
    tool_results: dict[str, str] = {}
    append_system: str | None = None
    replacements: list[tuple[str, str]] = []
    say: str | None = None
    """A user message, which is added to the model call at `step` and to the later calls of its conversation."""
    scope: ChangeReach | None = None
    """The calls that get the overrides. An edited tool result and `say` apply to every call that repeats them."""

    @property
    def edit_flags(self) -> list[str]:
        """Names the edits of text. A release that does not know them must not fork this session."""
        given = {APPEND_SYSTEM: self.append_system, SAY: self.say}
        replaced = [replace_flag(old) for old, _ in self.replacements]
        return [*replaced, *(flag for flag, text in given.items() if text is not None)]

    def reaches(self, call: HttpCall, codec: Codec) -> bool:
        if self.scope is None or call.request is None:
            return True
        return self.scope.holds(call.site, codec.read_request(call.request))


def system_of(prompt: Prompt) -> str:
    return next((message.content for message in prompt.messages[:1] if message.role == "system"), "")


def replace_flag(old: str) -> str:
    return f"--replace {old!r}"


def changed_request(
    call: HttpCall,
    codec: Codec,
    changes: Sequence[ForkChange],
    said_at: Mapping[int, HttpCall] = {},
    applied: set[str] | None = None,
) -> Request | None:
    """The request with the changes, or None if it stays the same. A later change wins over an earlier one.

    `said_at` has the calls, by step, at which changes add a user message. `applied` gets those `edit_flags` of the
    last change that took effect.
    """
    if call.request is None:
        return None
    reaching = [change for change in changes if change.reaches(call, codec)]
    system = next((change.system for change in reversed(reaching) if change.system is not None), None)
    model = next((change.model for change in reversed(reaching) if change.model), None)
    results = {key: result for change in changes for key, result in change.tool_results.items()}
    request = call.request
    if system is not None or model or results:
        request = codec.override(request, Overrides(system=system, model=model, tool_results=results))
    for change, flag, overrides in _edits(changes, reaching):
        if overrides.say is not None:
            if (gap := _gap_for(call, codec, said_at.get(change.step))) is None:
                continue
            overrides = replace(overrides, say_after=saying.end_of_gap(codec.read_request(request), gap))
        before, request = request, codec.override(request, overrides)
        if applied is not None and change is changes[-1] and request != before:
            applied.add(flag)
    return None if request == call.request else request


def _edits(changes: Sequence[ForkChange], reaching: Sequence[ForkChange]) -> list[tuple[ForkChange, str, Overrides]]:
    """Lists the edits of text in the order in which they apply. An edit that is repeated applies once, at the end."""
    edits: dict[tuple[str, object], tuple[ForkChange, str, Overrides]] = {}

    def add(change: ForkChange, flag: str, subject: object, overrides: Overrides) -> None:
        edits.pop((flag, subject), None)
        edits[flag, subject] = change, flag, overrides

    for number, change in enumerate(changes):
        if change in reaching:
            if change.system is not None:
                edits = {key: edit for key, edit in edits.items() if key[0] != APPEND_SYSTEM}
            for old, new in change.replacements:
                add(change, replace_flag(old), old, Overrides(replacements=((old, new),)))
            if change.append_system is not None:
                add(change, APPEND_SYSTEM, change.append_system, Overrides(append_system=change.append_system))
        if change.say is not None:
            add(change, SAY, number, Overrides(say=change.say))
    return list(edits.values())


def _gap_for(call: HttpCall, codec: Codec, step: HttpCall | None) -> int | None:
    if step is None or step.request is None or call.request is None or not codec.recognises(step.request):
        return None
    asked = codec.read_request(step.request)
    if call is step:
        return saying.last_gap(asked)
    answer = codec.read_response(step.request, step.response) if step.response else None
    return saying.same_gap(asked, answer, codec.read_request(call.request))


Injection = Literal["429", "500", "disconnect"]

_MESSAGES = {
    "429": "Rate limit reached. agentrewind injected this failure.",
    "500": "Internal server error. agentrewind injected this failure.",
    "disconnect": "agentrewind dropped the connection, as --inject asked",
}


class Edit(Struct, kw_only=True):
    """A made-up answer for the fork's step: a reply or a failure for a request, or a result for a wrapped tool."""

    reply: Reply | None = None
    inject: Injection | None = None
    result: Any = None

    def answer(self, ask: Event, codec: Codec | None) -> Event:
        """`ask` as it would have been recorded with this answer."""
        if isinstance(ask, ToolCall):
            return replace(ask, result=self.result)
        assert isinstance(ask, HttpCall) and ask.request
        if self.inject == "disconnect":
            return replace(ask, end="unreachable", error=Failure(message=_MESSAGES[self.inject]))
        if self.inject:
            status, message = int(self.inject), _MESSAGES[self.inject]
            error = codec.write_error(ask.request, status, message) if codec else error_response(status, message)
            return replace(ask, response=error)
        assert codec and self.reply
        return replace(ask, response=codec.write_reply(ask.request, self.reply))
