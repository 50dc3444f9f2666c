"""The requests below `$AGENTREWIND_URL/v1`."""

from collections.abc import Awaitable, Callable
from typing import Any

import msgspec

from agentrewind_cli.gateway.call_site import CallSite
from agentrewind_cli.gateway.http.server_connection import Incoming, Responder
from agentrewind_cli.gateway.protocol import binary, messages
from agentrewind_cli.gateway.protocol.deciding import decide, log_event
from agentrewind_cli.gateway.protocol.draws import Draws
from agentrewind_cli.gateway.protocol.messages import Refused
from agentrewind_cli.gateway.protocol.tools import Tools
from agentrewind_cli.gateway.state import RunState
from agentrewind_cli.session import jsonio
from agentrewind_cli.session.body import Body
from agentrewind_cli.session.events import Checkpoint, Note, Response
from agentrewind_cli.session.limits import MAX_DEPTH

EndpointHandler = Callable[[Any, CallSite], Awaitable[object]]


class Endpoints:
    def __init__(self, run: RunState) -> None:
        self._run = run
        self.tools, draws = Tools(run), Draws(run)
        self._endpoints: dict[str, tuple[type | None, EndpointHandler]] = {
            "GET v1/run": (None, self._about),
            "POST v1/tool/begin": (messages.ToolBegin, self.tools.begin),
            "POST v1/tool/input": (messages.ToolInput, self.tools.input),
            "POST v1/tool/end": (messages.ToolEnd, self.tools.end),
            "POST v1/tool/wait": (messages.ToolWait, self.tools.wait),
            "POST v1/draw": (messages.Draw, draws.draw),
            "POST v1/checkpoint": (messages.CheckpointBody, self._checkpoint),
            "POST v1/note": (messages.NoteBody, self._note),
        }

    async def handle(self, path: str, place: CallSite, incoming: Incoming, responder: Responder) -> None:
        try:
            status, answer = 200, await self._answer(f"{incoming.method} {path}", place, incoming.body)
        except Refused as refused:
            status, answer = 400, refused.body
        document = msgspec.to_builtins(answer or {})
        if binary.MARK in (data := jsonio.dumps(document)):
            data = jsonio.dumps(binary.to_wire(document))
        responder.send(Response(status=status, headers={"content-type": "application/json"}, body=Body(data)))

    async def _answer(self, endpoint: str, place: CallSite, body: bytes) -> object:
        if endpoint not in self._endpoints:
            raise Refused("invalid", f"There is no {endpoint}. This agentrewind has: {', '.join(self._endpoints)}.")
        form, handler = self._endpoints[endpoint]
        try:
            message = form and _read(body, form)
        except (ValueError, RecursionError, msgspec.ValidationError) as error:
            if isinstance(error, jsonio.TooDeep | RecursionError):
                self._run.fail_at_limit("value", f"it is nested over the limit of {MAX_DEPTH} levels")
            raise Refused("invalid", f"The body of {endpoint} is not valid: {error}.") from None
        return await handler(message, place)

    async def _about(self, message: None, place: CallSite) -> messages.About:
        plan = self._run.plan
        return messages.About(
            mode=plan.mode,
            foreign=plan.source is not None and plan.source.session.meta.foreign,
            intercept=list(plan.intercept),
        )

    async def _checkpoint(self, message: messages.CheckpointBody, place: CallSite) -> None:
        checkpoint = place.put(Checkpoint(name=message.name, state=message.state))
        log_event(self._run, checkpoint, await decide(self._run, checkpoint))

    async def _note(self, message: messages.NoteBody, place: CallSite) -> None:
        log_event(self._run, place.put(Note(text=message.text, data=message.data)))


def _read(body: bytes, form: type) -> Any:
    document = jsonio.loads(body)
    if jsonio.is_too_deep(document, MAX_DEPTH + 1):
        raise jsonio.TooDeep
    return msgspec.convert(binary.to_stored(document) if binary.MARK in body else document, form)
