"""Answers requests that use the gateway as a proxy. It intercepts, tunnels or, in a replay, refuses each one."""

import asyncio
import base64
import contextlib
import hmac
import socket
import ssl
from collections.abc import Awaitable, Callable, Coroutine
from functools import partial
from typing import TYPE_CHECKING
from urllib.parse import unquote_to_bytes

from agentrewind_cli.engine.drift import Drift
from agentrewind_cli.engine.interfaces import error_response
from agentrewind_cli.errors import explain
from agentrewind_cli.gateway.call_site import INSIDE
from agentrewind_cli.gateway.http.server_connection import (
    CONNECTED,
    Incoming,
    RequestHandler,
    Responder,
    ServerConnection,
)
from agentrewind_cli.gateway.proxy.hosts import Origin, is_listed, path_of
from agentrewind_cli.gateway.state import RunState
from agentrewind_cli.session.body import Body
from agentrewind_cli.session.events import Response

if TYPE_CHECKING:
    from agentrewind_cli.gateway.http.pool import Pool
    from agentrewind_cli.gateway.proxy.authority import Authority

_SHIM_HEADER = "x-agentrewind-shim"
"""Marks a shim's question about a connection that its program is about to make."""
_TLS_HANDSHAKE = b"\x16"
_DOOR_OPEN_S = 30

Intercepted = Callable[[Origin, str, Incoming, Responder], Awaitable[None]]
"""Serves an intercepted request. The string is the id of the wrapped tool call that sent it, if any."""


class Proxy:
    """`intercepted` serves each request to a listed host. Without a `pool`, all others are refused."""

    def __init__(
        self,
        run: RunState,
        token: bytes,
        authority: "Authority | None",
        pool: "Pool | None",
        intercepted: Intercepted,
        new_connection: Callable[[RequestHandler | None], ServerConnection],
    ) -> None:
        self._run = run
        self._token = token
        self._authority = authority
        self._pool = pool
        self._intercepted = intercepted
        self._new_connection = new_connection
        self._tasks: set[asyncio.Task[None]] = set()
        self._asked: set[Origin | None] = set()
        """Origins whose client was asked for the token. Some send it only when asked, so this is not yet a refusal."""

    async def handle(self, incoming: Incoming, responder: Responder) -> None:
        is_connect = incoming.method == "CONNECT"
        origin = Origin.of(f"https://{incoming.target}" if is_connect else incoming.target)
        inside, is_known = _password(incoming)[1], has_token(incoming, self._token)
        if is_known:
            self._asked.discard(origin)
        is_taken = origin is not None and is_listed(origin, self._run.plan.intercept)
        if origin is None:
            responder.send(error_response(400, "agentrewind: this is not an http or https address."))
        elif is_connect and (origin.host, origin.port) == responder.transport.get_extra_info("sockname")[:2]:
            # With loopback intercepted, the gateway's own URL is not exempt from the proxy.
            self._spawn(self._serve_own(_connected(responder)))
        elif (is_taken or self._pool) and not is_known:
            self._asked.add(origin)
            _ask_for_token(responder)
        elif is_taken:
            await self._take(origin, inside, incoming, responder)
        elif self._pool:
            await self._pass(self._pool, origin, incoming, responder)
        else:
            refuse_traffic(self._run, origin, responder)

    async def close(self) -> None:
        if self._asked:
            self._run.turn_away(
                "A request to the proxy was refused, because it lacks this run's token. If it was the program's, "
                "have it send the user name and password that are in $HTTPS_PROXY."
            )
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _take(self, origin: Origin, inside: str, incoming: Incoming, responder: Responder) -> None:
        if incoming.method != "CONNECT":
            incoming.target = path_of(incoming.target)
            await self._intercepted(origin, inside, incoming, responder)
        elif _SHIM_HEADER in incoming.headers:
            self._open_port(origin, inside, responder)
        else:
            self._spawn(self._intercept(origin, inside, _connected(responder)))

    async def _pass(self, pool: "Pool", origin: Origin, incoming: Incoming, responder: Responder) -> None:
        note_bypass(self._run, origin)
        if _SHIM_HEADER in incoming.headers:
            return responder.send(Response(status=204))
        from agentrewind_cli.gateway.proxy import tunnel

        if incoming.method == "CONNECT":
            self._spawn(tunnel.tunnel(pool, origin, responder.detach(), incoming.body))
        else:
            await tunnel.forward(pool, origin, incoming, responder)

    def _open_port(self, origin: Origin, inside: str, responder: Responder) -> None:
        """Opens a port for one connection to this origin. A shim needs that, as it cannot send CONNECT itself."""
        door = socket.create_server((responder.transport.get_extra_info("sockname")[0], 0))
        door.setblocking(False)
        responder.send(Response(status=201, body=Body(b"%d" % door.getsockname()[1])))
        self._spawn(self._wait_at(door, origin, inside))

    async def _wait_at(self, door: socket.socket, origin: Origin, inside: str) -> None:
        with door:
            client, _ = await asyncio.wait_for(asyncio.get_running_loop().sock_accept(door), _DOOR_OPEN_S)
        await self._intercept(origin, inside, client)

    async def _intercept(self, origin: Origin, inside: str, client: socket.socket) -> None:
        with contextlib.ExitStack() as unless_served:
            unless_served.enter_context(client)
            is_tls = await _first_byte(client) == _TLS_HANDSHAKE
            tls = self._authority.context_for(origin.host) if is_tls and self._authority else None
            unless_served.pop_all()
        handle = partial(self._intercepted, origin if is_tls else origin._replace(scheme="http"), inside)
        try:
            await asyncio.get_running_loop().connect_accepted_socket(
                partial(self._new_connection, handle), client, ssl=tls
            )
        except ssl.SSLError as error:
            note_distrust(self._run, origin, error.reason or "")

    async def _serve_own(self, client: socket.socket) -> None:
        await asyncio.get_running_loop().connect_accepted_socket(partial(self._new_connection, None), client)

    def _spawn(self, work: Coroutine[None, None, None]) -> None:
        """Starts a task that goes on after the connection that asked for it has closed."""
        task = asyncio.get_running_loop().create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._forget)

    def _forget(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        # A broken connection is the program's to report.
        if not task.cancelled() and (error := task.exception()) and not isinstance(error, OSError):
            self._run.say_once(explain(error))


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


async def _first_byte(client: socket.socket) -> bytes:
    """The first byte that the client sends. It stays in the socket."""
    loop, readable = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(client, readable.set)
    try:
        await readable.wait()
    finally:
        loop.remove_reader(client)
    return client.recv(1, socket.MSG_PEEK)


def refuse_traffic(run: RunState, origin: Origin, responder: Responder) -> None:
    host = origin.host
    if not run.report.blocked[origin.address] and run.plan.registry.provider_at(host):
        message = f"The program tried to reach {host} itself, past the gateway."
        run.plan.policy.note(Drift(kind="network", message=message))
    run.report.blocked[origin.address] += 1
    response = error_response(403, f"agentrewind refused a connection to {host}. --allow-host {host} permits it.")
    response.headers["x-should-retry"] = "false"
    responder.send(response)


def note_bypass(run: RunState, origin: Origin) -> None:
    (run.report.bypassed if run.plan.registry.provider_at(origin.host) else run.report.tunnelled)[origin.name] += 1


def note_distrust(run: RunState, origin: Origin, reason: str) -> None:
    run.say_once(
        f"The program broke off TLS with the intercepted {origin.name} ({reason.lower().replace('_', ' ')}). "
        "If it has certificate authorities of its own, have it trust $SSL_CERT_FILE too."
    )
