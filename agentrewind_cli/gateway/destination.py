"""Sends a model call to another host or provider than the program chose, or with another key."""

import contextlib
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from agentrewind_cli import __version__
from agentrewind_cli.engine.interfaces import Codec
from agentrewind_cli.engine.redaction.credentials import without_keys
from agentrewind_cli.engine.tuning import read_tuning, write_tuning
from agentrewind_cli.gateway.routes import Route
from agentrewind_cli.installed import installed
from agentrewind_cli.session.body import Body
from agentrewind_cli.session.events import Failure, HttpCall, Prompt, Request, Response

if TYPE_CHECKING:
    from agentrewind_cli.gateway.http.pool import Pool

_ANY_PROMPT = Prompt(model="any")


class Destination(Struct, kw_only=True):
    route: Route
    screened: Callable[[Request, Route], Request]
    """This function removes the secrets that the route's host must not get."""
    headers: dict[str, str] = {}
    credentials: dict[str, str] | None = None
    """The headers that replace the program's own credentials."""
    codec: Codec | None = None
    """This is set if the user chose another provider. Then every call comes here, and not only those on `route`."""

    def takes(self, request: Request) -> bool:
        return self.codec is not None or request.route == self.route.name

    def translates(self, request: Request, codec: Codec) -> bool:
        """Returns whether the provider uses another format than the request."""
        if self.codec is None or request.route == self.route.name:
            return False
        return not (self.codec.recognises(request) or codec.recognises(self.codec.write_request(_ANY_PROMPT)))

    def outgoing(self, request: Request, codec: Codec) -> Request:
        """Returns the request in the form in which it is sent to this destination."""
        if self.codec and request.route != self.route.name:
            prompt = codec.read_request(request)
            if self.translates(request, codec):
                tuning = write_tuning(read_tuning(prompt.params, codec), self.codec)
                request = self.codec.write_request(replace(prompt, params=tuning, stream=False))
            else:
                written = self.codec.write_request(replace(prompt, messages=[]))
                body = written.body.json() | request.body.json() if _lacks_model(request, written) else None
                changed = request.body if body is None else Body.of_json(body)
                request = replace(written, body=changed, headers=written.headers | _format_headers(request, codec))
        if self.credentials is not None:
            request = without_keys(request, installed().secret_headers)
            request = replace(request, headers=request.headers | self.credentials)
        return replace(request, headers=request.headers | self.headers)

    async def answer(self, call: HttpCall, codec: Codec, pool: "Pool", environ: Mapping[str, str]) -> None:
        """Sends the call, and stores the whole response in it, in the format of the original request."""
        request = call.override or call.request
        assert request
        outgoing = self.outgoing(self.screened(request, self.route), codec)
        if self.codec is None:  # Add the headers that the format requires, which other recorders do not keep.
            with contextlib.suppress(NotImplementedError):
                outgoing = replace(outgoing, headers=codec.write_request(_ANY_PROMPT).headers | outgoing.headers)
        await _send(call, outgoing, self.route, pool, environ)
        if call.response and self.codec and self.translates(request, codec):
            status = call.response.status
            reply = self.codec.read_response(outgoing, call.response)
            if reply.error or call.error:
                problem = reply.error or "The response broke off."
                call.response = codec.write_error(request, status if status >= 400 else 502, problem)
            else:
                call.response = codec.write_reply(request, reply)
            call.end, call.error = "complete", None


async def _send(call: HttpCall, request: Request, route: Route, pool: "Pool", environ: Mapping[str, str]) -> None:
    from agentrewind_cli.gateway.http.headers import by_name, end_to_end

    url = route.url(request, environ)
    headers = {"user-agent": f"agentrewind/{__version__}", **request.headers, "accept-encoding": "identity"}
    request = replace(request, headers=headers)
    request = route.prepared(request, url, environ)
    async with pool.request(request.method, url, end_to_end(request.headers.items()), request.body.data) as answer:
        while not answer.is_over:
            await answer.wait()
        if answer.status:
            headers = by_name(end_to_end(answer.header_list))
            call.response = Response(status=answer.status, headers=headers, body=Body(b"".join(answer.chunks)))
        if answer.failure:
            call.end = "upstream-closed" if answer.status else "unreachable"
            call.error = Failure(message=answer.failure)


def _lacks_model(request: Request, written: Request) -> bool:
    """Returns whether the new host needs the model in the body, while the old host had it in the path."""
    body, model = request.body.json(), written.body.json()
    return isinstance(body, dict) and isinstance(model, dict) and "model" in model and "model" not in body


def _format_headers(request: Request, codec: Codec) -> dict[str, str]:
    return {name: request.headers[name] for name in codec.significant_headers if name in request.headers}
