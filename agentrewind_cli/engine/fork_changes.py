"""What a fork changes: the requests that it sends, and the answer that it gives at its step."""

from collections.abc import Iterable
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from agentrewind_cli.engine.interfaces import Codec, Overrides, error_response
from agentrewind_cli.session.events import Event, Failure, HttpCall, JsonStruct, Prompt, Reply, Request, ToolCall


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
    scope: ChangeReach | None = None
    """The calls that get `system` and `model`. An edited tool result applies to every call that repeats it."""

    def reaches(self, call: HttpCall, codec: Codec) -> bool:
        if self.scope is None or call.request is None:
            return True
        return self.scope.holds(call.site, codec.read_request(call.request))


def system_of(prompt: Prompt) -> str:
    return next((message.content for message in prompt.messages[:1] if message.role == "system"), "")


def changed_request(call: HttpCall, codec: Codec, changes: Iterable[ForkChange]) -> Request | None:
    """The request with the changes, or None if it stays the same. A later change wins over an earlier one."""
    system = model = None
    results: dict[str, str] = {}
    for change in changes:
        results |= change.tool_results
        if change.reaches(call, codec):
            system = system if change.system is None else change.system
            model = change.model or model
    if call.request is None or (system is None and model is None and not results):
        return None
    request = codec.override(call.request, Overrides(system=system, model=model, tool_results=results))
    return None if request == call.request else request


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
