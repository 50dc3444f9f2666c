"""The requests below `$AGENTREWIND_URL/v1`."""

from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any, cast

import msgspec

from agentrewind_cli.gateway.call_site import CallSite
from agentrewind_cli.gateway.http.server_connection import Incoming, Responder
from agentrewind_cli.gateway.protocol import binary, messages
from agentrewind_cli.gateway.protocol.messages import Refused
from agentrewind_cli.gateway.protocol.tools import Tools, decide, log_event
from agentrewind_cli.gateway.state import RunState
from agentrewind_cli.program.client.connection import LIVE_SOURCES
from agentrewind_cli.program.environment import is_steering
from agentrewind_cli.session import jsonio
from agentrewind_cli.session.body import Body
from agentrewind_cli.session.events import Checkpoint, Entropy, Note, Response
from agentrewind_cli.session.limits import MAX_DEPTH
from agentrewind_cli.session.placeholders import PLACEHOLDER

EndpointHandler = Callable[[Any, CallSite], Awaitable[object]]


class Endpoints:
    def __init__(self, run: RunState) -> None:
        self._run = run
        self.tools = Tools(run)
        self._endpoints: dict[str, tuple[type | None, EndpointHandler]] = {
            "GET v1/run": (None, self._about),
            "POST v1/tool/begin": (messages.ToolBegin, self.tools.begin),
            "POST v1/tool/input": (messages.ToolInput, self.tools.input),
            "POST v1/tool/end": (messages.ToolEnd, self.tools.end),
            "POST v1/tool/wait": (messages.ToolWait, self.tools.wait),
            "POST v1/tool/notice": (messages.ToolNotice, self.tools.notice),
            "POST v1/draw": (messages.Draw, self._draw),
            "POST v1/checkpoint": (messages.CheckpointBody, self._checkpoint),
            "POST v1/note": (messages.NoteBody, self._note),
        }

    async def handle(self, path: str, call_site: CallSite, incoming: Incoming, responder: Responder) -> None:
        try:
            status, answer = 200, await self._answer(f"{incoming.method} {path}", call_site, incoming.body)
        except Refused as refused:
            status, answer = 400, refused.body
        if isinstance(answer, AsyncIterator):
            return await _send_lines(answer, responder)
        responder.send(Response(status=status, headers={"content-type": "application/json"}, body=Body(_json(answer))))

    async def _answer(self, endpoint: str, call_site: CallSite, body: bytes) -> object:
        if endpoint not in self._endpoints:
            raise Refused("invalid", f"There is no {endpoint}. This agentrewind has: {', '.join(self._endpoints)}.")
        form, handler = self._endpoints[endpoint]
        try:
            message = form and _read(body, form)
        except (ValueError, RecursionError, msgspec.ValidationError) as error:
            if isinstance(error, jsonio.TooDeep | RecursionError):
                self._run.fail_at_limit("value", f"it is nested over the limit of {MAX_DEPTH} levels")
            raise Refused("invalid", f"The body of {endpoint} is not valid: {error}.") from None
        return await handler(message, call_site)

    async def _about(self, message: None, call_site: CallSite) -> messages.About:
        plan = self._run.plan
        return messages.About(
            mode=plan.mode,
            foreign=plan.source is not None and plan.source.session.meta.foreign,
            intercept=list(plan.intercept),
        )

    async def _draw(self, message: messages.Draw, call_site: CallSite) -> messages.Drawn:
        if message.value is msgspec.UNSET and message.source not in LIVE_SOURCES:
            raise Refused("invalid", f'A draw from {message.source!r} needs a "value".')
        live = LIVE_SOURCES[message.source]() if message.value is msgspec.UNSET else message.value
        draw = call_site.label(Entropy(source=message.source, key=message.key, value=live))
        served = await decide(self._run, draw)
        if served and not self._keeps_live_variable(draw, recorded := cast(Entropy, served.event), call_site):
            draw.value = recorded.value
        log_event(self._run, draw, served)
        return messages.Drawn(draw.value)

    def _keeps_live_variable(self, draw: Entropy, recorded: Entropy, call_site: CallSite) -> bool:
        plan = self._run.plan
        if draw.source != "env" or plan.source is None:
            return False
        if plan.may_go_live and plan.source.session.meta.foreign and is_steering(draw.key):
            self._run.say_once(f"The recorded {draw.key} was not used, because the session is not your own.")
            return True
        if not isinstance(draw.value, str):
            return False
        is_lost_secret = isinstance(recorded.value, str) and PLACEHOLDER.fullmatch(recorded.value) is not None
        return is_lost_secret or call_site.token in draw.value  # The recorded gateway's URL no longer works.

    async def _checkpoint(self, message: messages.CheckpointBody, call_site: CallSite) -> None:
        checkpoint = call_site.label(Checkpoint(name=message.name, state=message.state))
        log_event(self._run, checkpoint, await decide(self._run, checkpoint))

    async def _note(self, message: messages.NoteBody, call_site: CallSite) -> None:
        log_event(self._run, call_site.label(Note(text=message.text, data=message.data)))


def _json(answer: object) -> bytes:
    document = msgspec.to_builtins(answer or {})
    data = jsonio.dumps(document)
    return jsonio.dumps(binary.to_wire(document)) if binary.MARK in data else data


async def _send_lines(answers: AsyncIterator[object], responder: Responder) -> None:
    responder.begin(200, [("content-type", "application/jsonl")], None)
    try:
        async for answer in answers:
            responder.write([_json(answer) + b"\n"])
            responder.flush()
    except Refused as refused:
        responder.write([_json(refused.body) + b"\n"])
    responder.end()


def _read(body: bytes, form: type) -> Any:
    document = jsonio.loads(body)
    if jsonio.is_too_deep(document, MAX_DEPTH + 1):
        raise jsonio.TooDeep
    return msgspec.convert(binary.to_stored(document) if binary.MARK in body else document, form)
