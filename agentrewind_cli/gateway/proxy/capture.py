"""Turns plain HTTP to a server on this machine into steps. Any other protocol passes unread, if the guard lets it."""

import asyncio
import contextlib
import socket
from collections.abc import Callable
from functools import partial

from agentrewind_cli.engine.interfaces import error_response
from agentrewind_cli.gateway.call_site import CallSite
from agentrewind_cli.gateway.calls import Calls
from agentrewind_cli.gateway.http.headers import message_head
from agentrewind_cli.gateway.http.pool import DirectLine, Pool
from agentrewind_cli.gateway.http.server_connection import Incoming, RequestHandler, Responder, ServerConnection
from agentrewind_cli.gateway.loop import sleep
from agentrewind_cli.gateway.proxy import tunnel
from agentrewind_cli.gateway.proxy.guard import Guard
from agentrewind_cli.gateway.proxy.hosts import Origin, same_server
from agentrewind_cli.patterns import lazy_pattern
from agentrewind_cli.session.limits import MAX_BODY_SIZE

_METHODS = (b"GET /", b"HEAD /", b"POST /", b"PUT /", b"PATCH /", b"DELETE /", b"OPTIONS /")
_REQUEST_LINE = lazy_pattern(r"[A-Z]+ /\S* HTTP/1\.[01]\r\n")
_NOT_FOR_US = lazy_pattern(r"(?i)\r\nupgrade:|\A[A-Z]+ /[0-9a-f]{32}[/~]")
"""A connection that turns into another protocol, or a request for another run's gateway."""
_LENGTH = lazy_pattern(r"(?i)\r\ncontent-length: *(\d{1,20})")
_TELEMETRY = lazy_pattern(r".*/v1/(traces|metrics|logs)")
"""OpenTelemetry's exports hold times, and are sent by a timer, so no replay would repeat them."""
_HEAD_WAITS, _HEAD_WAIT_S = 30, 0.01


class LocalCapture:
    def __init__(
        self,
        guard: Guard,
        calls: Calls,
        new_connection: Callable[[RequestHandler | None], ServerConnection],
    ) -> None:
        self._guard = guard
        self._calls = calls
        self._new_connection = new_connection
        self.not_http: set[tuple[str, int]] = set()
        """Servers that have spoken another protocol. Later connections to them need not come here."""

    async def carry(
        self, origin: Origin, address: str, inside: str, server: socket.socket | None, client: socket.socket
    ) -> None:
        """`server` is the real server's end, unless the session answers for it."""
        dial = partial(tunnel.dial, address or origin.host, origin.port)
        with contextlib.ExitStack() as stack:
            for each in filter(None, (client, server)):
                stack.enter_context(each)
            head = await _head_of(client, server)
            is_http = _REQUEST_LINE.match(head) is not None
            if is_http and _can_be_recorded(head):
                stack.pop_all()
                line = stack.enter_context(contextlib.closing(DirectLine(dial)))
                if server:
                    await line.adopt(server)
                serve = partial(self._new_connection, partial(self._on_line, origin, address, inside, line))
                _, connection = await asyncio.get_running_loop().connect_accepted_socket(serve, client)
                await connection.lost.wait()
            elif server or self._guard.lets_pass(origin):
                if server and not is_http and (head or tunnel.peek(server)):
                    self.not_http.add(same_server(origin.host, origin.port))
                server = server or await dial()
                stack.pop_all()
                tunnel.splice(client, server)
            elif head:
                self._guard.refusal(origin.address)

    async def serve(self, origin: Origin, inside: str, pool: Pool, incoming: Incoming, responder: Responder) -> None:
        """Answers one request, whose target is a path."""
        call_site = CallSite.of(incoming.headers, inside=inside)
        if self._is_step(origin, call_site, incoming):
            line = pool if isinstance(pool, DirectLine) else None
            await self._calls.handle(origin, incoming.target, call_site, incoming, responder, line)
        elif self._guard.lets_pass(origin):
            await tunnel.forward(pool, origin, incoming, responder)
        else:
            refuse_request(self._guard.refusal(origin.address), responder)

    async def _on_line(
        self, origin: Origin, address: str, inside: str, line: DirectLine, incoming: Incoming, responder: Responder
    ) -> None:
        line.host = incoming.headers.get("host", "")
        # The route is named as the program spelled it, whichever of the host's addresses the connection took.
        named = Origin.of(f"http://{line.host}")
        if not named or same_server(named.host, named.port) != same_server(origin.host, origin.port):
            named = origin._replace(scheme="http")
        if "upgrade" in incoming.headers and self._guard.lets_pass(origin):
            server = await tunnel.dial(address or origin.host, origin.port)
            head = message_head(f"{incoming.method} {incoming.target} HTTP/1.1", incoming.header_list)
            tunnel.splice(responder.detach(), server, head + incoming.body)
        else:
            await self.serve(named, inside, line, incoming, responder)

    def _is_step(self, origin: Origin, call_site: CallSite, incoming: Incoming) -> bool:
        if incoming.method == "POST" and _TELEMETRY.fullmatch(incoming.target):
            return False
        if not self._guard.stays_real(origin):
            return True
        call, _ = self._calls.call_for(origin.name, incoming.target, incoming)
        return self._guard.is_step(origin, call_site.label(call))


def refuse_request(message: str, responder: Responder) -> None:
    """Many clients show only the status line, so the message is there too."""
    response = error_response(403, message)
    headers = [*response.headers.items(), ("x-should-retry", "false")]
    responder.begin(403, headers, len(response.body.data), message)
    responder.write([response.body.data])
    responder.end()


async def _head_of(client: socket.socket, server: socket.socket | None) -> str:
    """What the client sends first, up to an empty line. It is empty if the server speaks first."""
    await tunnel.readable(*filter(None, (client, server)))
    for _ in range(_HEAD_WAITS):
        data = tunnel.peek(client) or b""
        line, has_ended, _ = data.partition(b"\n")
        may_be_http = any(method.startswith(data[: len(method)]) for method in _METHODS)
        if not data or not may_be_http or b"\r\n\r\n" in data or (has_ended and b" HTTP/1." not in line):
            break
        await sleep(_HEAD_WAIT_S)
    return data.partition(b"\r\n\r\n")[0].decode("latin-1") + "\r\n" if data else ""


def _can_be_recorded(head: str) -> bool:
    length = _LENGTH.search(head)
    is_too_large = length is not None and int(length[1]) > MAX_BODY_SIZE
    return head.encode("latin-1").startswith(_METHODS) and not is_too_large and not _NOT_FOR_US.search(head)
