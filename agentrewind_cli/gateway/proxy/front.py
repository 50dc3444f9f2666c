"""Answers requests that use the gateway as a proxy. It intercepts, captures, tunnels or refuses each one."""

import asyncio
import base64
import contextlib
import hmac
import socket
import ssl
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING
from urllib.parse import unquote_to_bytes

from agentrewind_cli.engine.interfaces import error_response
from agentrewind_cli.gateway.call_site import INSIDE, CallSite
from agentrewind_cli.gateway.calls import Calls
from agentrewind_cli.gateway.http.pool import DirectLine, Pool
from agentrewind_cli.gateway.http.server_connection import (
    CONNECTED,
    Incoming,
    RequestHandler,
    Responder,
    ServerConnection,
)
from agentrewind_cli.gateway.proxy import tunnel
from agentrewind_cli.gateway.proxy.capture import LocalCapture, refuse_request
from agentrewind_cli.gateway.proxy.guard import Guard
from agentrewind_cli.gateway.proxy.hosts import Origin, is_listed, path_of, same_server
from agentrewind_cli.gateway.proxy.shim_questions import SHIM_HEADER, ShimQuestions
from agentrewind_cli.gateway.proxy.tasks import ProxyTasks
from agentrewind_cli.gateway.state import RunState
from agentrewind_cli.gateway.traces import is_trace

if TYPE_CHECKING:
    from agentrewind_cli.gateway.proxy.authority import Authority

_TLS_HANDSHAKE = b"\x16"
_START_WAITS, _START_WAIT_S = 20, 0.1
"""A proxy cannot say "connection refused", which some clients wait on. So it waits for a server that is starting."""


class Proxy:
    def __init__(
        self,
        run: RunState,
        token: bytes,
        authority: "Authority | None",
        calls: Calls,
        new_connection: Callable[[RequestHandler | None], ServerConnection],
    ) -> None:
        self._run = run
        self._token = token
        self._authority = authority
        self._calls = calls
        self._new_connection = new_connection
        self._pool = Pool(run.plan.program.environ)
        self._tasks = ProxyTasks(run.say_once)
        self._guard = Guard(run, token)
        self._capture = LocalCapture(self._guard, calls, new_connection)
        self._questions = ShimQuestions(run, self._guard, self._capture, self._tasks)
        self._asked: set[Origin | None] = set()
        """Origins whose client was asked for the token. Some send it only when asked, so this is not yet a refusal."""

    async def handle(self, incoming: Incoming, responder: Responder) -> None:
        is_connect = incoming.method == "CONNECT"
        origin = Origin.of(f"https://{incoming.target}" if is_connect else incoming.target)
        if origin is None:
            return responder.send(error_response(400, "agentrewind: this is not an http or https address."))
        inside, is_known = _password(incoming)[1], has_token(incoming, self._token)
        if is_known:
            self._asked.discard(origin)
        is_own = same_server(origin.host, origin.port) == same_server(
            *responder.transport.get_extra_info("sockname")[:2]
        )
        if (question := incoming.headers.get(SHIM_HEADER)) is not None and is_known:
            intercept = self._serve_own if is_own else partial(self._intercept, origin, inside)
            return await self._questions.answer(origin, question, inside, intercept, responder, is_gateway=is_own)
        if is_connect and is_own:  # Many clients cannot exempt one port of a host from the proxy.
            return self._tasks.start(self._serve_own(_connected(responder)))
        access = "intercepted" if is_listed(origin, self._run.plan.intercept) else self._guard.access(origin)
        if access == "refused":
            return refuse_request(self._guard.refusal(origin.address, origin.host), responder)
        is_unguarded = self._run.plan.policy.is_unguarded and not self._run.network.is_private
        is_inward = access in ("own", "closed") and not is_unguarded
        # A gateway that runs the command itself listens only on loopback, from where its servers are open anyway.
        if not is_known and not (is_inward and self._run.plan.program.command):
            self._asked.add(origin)
            return _ask_for_token(responder)
        if is_inward:
            return await self._to_own_server(origin, incoming, responder)
        if not is_connect:
            incoming.target = path_of(incoming.target)
        if access == "intercepted" and is_connect:
            self._tasks.start(self._intercept(origin, inside, _connected(responder)))
        elif access == "intercepted":
            await self._call(origin, inside, incoming, responder)
        elif access == "captured" and not is_connect and origin.scheme == "http":
            await self._capture.serve(origin, inside, self._pool, incoming, responder)
        elif access == "captured" and is_connect and self._guard.is_recorded(origin):
            self._tasks.start(self._capture.carry(origin, "", inside, None, _connected(responder)))
        elif self._guard.lets_pass(origin):
            await self._pass(origin, incoming, responder)
        else:
            refuse_request(self._guard.refusal(origin.address), responder)

    def stand_in(self, host: str, port: int, client: socket.socket) -> None:
        """Takes a connection that a program with no shim meant for this address."""
        self._tasks.start(self._stand_in(Origin("http", host, port), client))

    async def close(self) -> None:
        if self._asked:
            self._run.turn_away(
                "A request to the proxy was refused, because it lacks this run's token. If it was the program's, "
                "have it send the user name and password that are in $HTTPS_PROXY."
            )
        await self._tasks.cancel()
        self._pool.close()

    async def _stand_in(self, origin: Origin, client: socket.socket) -> None:
        if self._guard.is_recorded(origin):
            return await self._capture.carry(origin, "", "", None, client)
        with contextlib.ExitStack() as unless_carried:
            unless_carried.enter_context(client)
            server = await tunnel.dial(origin.host, origin.port)
            unless_carried.pop_all()
        if self._run.plan.mode == "record" and self._guard.access(origin) == "captured":
            await self._capture.carry(origin, "", "", server, client)
        else:
            tunnel.splice(client, server)

    async def _call(self, origin: Origin, inside: str, incoming: Incoming, responder: Responder) -> None:
        if is_trace(self._run.plan, origin.url + incoming.target):
            return await tunnel.forward(self._pool, origin, incoming, responder)
        call_site = CallSite.of(incoming.headers, inside=inside)
        await self._calls.handle(origin, incoming.target, call_site, incoming, responder)

    async def _pass(self, origin: Origin, incoming: Incoming, responder: Responder) -> None:
        self._guard.note_bypass(origin)
        if incoming.method == "CONNECT":
            self._tasks.start(tunnel.tunnel(self._pool, origin, responder.detach(), incoming.body))
        else:
            await tunnel.forward(self._pool, origin, incoming, responder)

    async def _to_own_server(self, origin: Origin, incoming: Incoming, responder: Responder) -> None:
        dial = partial(tunnel.dial, origin.host, origin.port, self._run.network.new_socket)
        for _ in range(_START_WAITS):
            with contextlib.suppress(OSError):
                if self._guard.access(origin) == "own":
                    server = await dial()
                    break
            await asyncio.sleep(_START_WAIT_S)
        else:
            return responder.drop()
        if incoming.method == "CONNECT":
            return tunnel.splice(_connected(responder), server, incoming.body)
        with contextlib.closing(DirectLine(dial)) as line:
            line.host, incoming.target = incoming.headers.get("host", ""), path_of(incoming.target)
            await line.adopt(server)
            await tunnel.forward(line, origin, incoming, responder)

    async def _intercept(self, origin: Origin, inside: str, client: socket.socket) -> None:
        with contextlib.ExitStack() as unless_served:
            unless_served.enter_context(client)
            await tunnel.readable(client)
            is_tls = (tunnel.peek(client) or b"").startswith(_TLS_HANDSHAKE)
            tls = self._authority.context_for(origin.host) if is_tls and self._authority else None
            unless_served.pop_all()
        handle = partial(self._call, origin if is_tls else origin._replace(scheme="http"), inside)
        try:
            await asyncio.get_running_loop().connect_accepted_socket(
                partial(self._new_connection, handle), client, ssl=tls
            )
        except ssl.SSLError as error:
            note_distrust(self._run, origin, error.reason or "")

    async def _serve_own(self, client: socket.socket) -> None:
        await asyncio.get_running_loop().connect_accepted_socket(partial(self._new_connection, None), client)


def has_token(incoming: Incoming, token: bytes) -> bool:
    return hmac.compare_digest(_password(incoming)[0], token)


def _password(incoming: Incoming) -> tuple[bytes, str]:
    """The proxy password's two parts: the run's token, and the id of a wrapped tool call, if any."""
    try:
        credentials = base64.b64decode(incoming.headers.get("proxy-authorization", "").rpartition(" ")[2])
    except ValueError:
        return b"", ""
    token, _, inside = unquote_to_bytes(credentials.partition(b":")[2]).partition(INSIDE.encode())
    return token, inside.decode("ascii", "ignore")


def _ask_for_token(responder: Responder) -> None:
    body = b"agentrewind: the proxy needs this run's token, which is part of $HTTPS_PROXY.\n"
    responder.begin(407, [("proxy-authenticate", 'Basic realm="agentrewind"')], len(body))
    responder.write([body])
    responder.end()


def _connected(responder: Responder) -> socket.socket:
    responder.transport.write(CONNECTED)
    return responder.detach()


def note_distrust(run: RunState, origin: Origin, reason: str) -> None:
    run.say_once(
        f"The program broke off TLS with the intercepted {origin.name} ({reason.lower().replace('_', ' ')}). "
        "If it has certificate authorities of its own, have it trust $SSL_CERT_FILE too."
    )
