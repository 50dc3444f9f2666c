"""The answers that a fork gives at its step, in place of a live one."""

from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from agentrewind_cli.engine.codec import Codec, error_response
from agentrewind_cli.session.events import Event, Failure, HttpCall, Reply, ToolCall

Injection = Literal["429", "500", "disconnect"]

_MESSAGES = {
    "429": "Rate limit reached. agentrewind injected this failure.",
    "500": "Internal server error. agentrewind injected this failure.",
    "disconnect": "agentrewind dropped the connection, as --inject asked",
}


class Edit(Struct, kw_only=True):
    """A reply or a failure for a request; a result for a wrapped tool."""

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
