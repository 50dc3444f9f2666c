"""Answers a shim, which asks before its program uses the network. It sends CONNECT HOST:PORT with one of these:

    tcp [ADDRESS]       about a connection, with the address that was looked up
    udp [ADDRESS]       about a datagram
    lookup              whether a name server may be asked about the host
    unix HEX TIME       about a Unix socket, with its path and the time of its file

The answer is 204 to go ahead, 201 with a port to connect to instead, 403 with a refusal, or 502 for a closed port.
"""

import asyncio
import os
import socket
from collections.abc import Awaitable, Callable
from functools import partial

from agentrewind_cli.gateway.http.server_connection import Responder
from agentrewind_cli.gateway.proxy import tunnel
from agentrewind_cli.gateway.proxy.capture import LocalCapture
from agentrewind_cli.gateway.proxy.guard import Guard
from agentrewind_cli.gateway.proxy.hosts import Origin, is_listed, same_server
from agentrewind_cli.gateway.proxy.tasks import ProxyTasks
from agentrewind_cli.gateway.state import RunState
from agentrewind_cli.session.body import Body
from agentrewind_cli.session.events import Response

SHIM_HEADER = "x-agentrewind-shim"
_USE_THIS_PORT, _GO_AHEAD, _REFUSED, _CLOSED = 201, 204, 403, 502
_DOOR_OPEN_S = 30

Carrier = Callable[[socket.socket], Awaitable[None]]
"""Takes over a connection from the program."""


class ShimQuestions:
    def __init__(self, run: RunState, guard: Guard, capture: LocalCapture, tasks: ProxyTasks) -> None:
        self._run = run
        self._guard = guard
        self._capture = capture
        self._tasks = tasks

    async def answer(
        self, origin: Origin, question: str, inside: str, intercept: Carrier, responder: Responder, *, is_gateway: bool
    ) -> None:
        kind, detail, made_at, *_ = [*question.split(), "", "", ""]
        guard, answer = self._guard, Response(status=_GO_AHEAD)
        is_intercepted = is_gateway or is_listed(origin, self._run.plan.intercept)
        if kind == "unix":
            path = os.fsdecode(bytes.fromhex(detail)).replace("\0", "@")
            if not guard.lets_path_pass(path, float(made_at)):
                answer = self._refusal(path)
        elif kind == "udp":
            if not guard.lets_datagram_pass(origin, detail):
                answer = self._refusal(origin.address)
        elif kind == "lookup":
            if is_intercepted or not guard.lets_look_up(origin):
                answer = Response(status=_REFUSED)
        elif is_intercepted:
            answer = self._open_port(intercept, responder)
        else:
            answer = await self._about_connection(origin, detail, inside, responder)
        responder.send(answer)

    async def _about_connection(self, origin: Origin, address: str, inside: str, responder: Responder) -> Response:
        guard, is_private = self._guard, self._run.network.is_private
        access = guard.access(origin, address)
        if access == "refused":
            return self._refusal(origin.address, origin.host)
        if access in ("own", "closed"):
            return Response(status=_GO_AHEAD if access == "own" else _CLOSED)
        if access == "open":
            guard.note_bypass(origin)
        elif guard.is_recorded(origin):
            return self._open_port(partial(self._capture.carry, origin, address, inside, None), responder)
        is_unread = access == "open" or same_server(origin.host, origin.port) in self._capture.not_http
        if is_unread and not is_private:
            return Response(status=_GO_AHEAD)
        try:
            server = await tunnel.dial(address or origin.host, origin.port)
        except OSError:  # Where it can, the program meets this failure itself.
            return Response(status=_CLOSED if is_private else _GO_AHEAD)
        # The run's own server may have begun to listen just now.
        if is_unread or guard.access(origin, address) == "own":
            return self._open_port(partial(_unread, server), responder, server)
        return self._open_port(partial(self._capture.carry, origin, address, inside, server), responder, server)

    def _refusal(self, address: str, host: str = "") -> Response:
        return Response(status=_REFUSED, body=Body(os.fsencode(self._guard.refusal(address, host))))

    def _open_port(self, carry: Carrier, responder: Responder, server: socket.socket | None = None) -> Response:
        """Opens a port for one connection. A shim needs that, as it cannot send CONNECT on the program's socket."""
        door = self._run.network.new_socket()
        door.bind((responder.transport.get_extra_info("sockname")[0], 0))
        door.listen()
        door.setblocking(False)
        self._tasks.start(_wait_at(door, carry, server))
        return Response(status=_USE_THIS_PORT, body=Body(b"%d" % door.getsockname()[1]))


async def _unread(server: socket.socket, client: socket.socket) -> None:
    tunnel.splice(client, server)


async def _wait_at(door: socket.socket, carry: Carrier, server: socket.socket | None) -> None:
    try:
        with door:
            client, _ = await asyncio.wait_for(asyncio.get_running_loop().sock_accept(door), _DOOR_OPEN_S)
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    except BaseException:
        if server:
            server.close()
        raise
    await carry(client)
