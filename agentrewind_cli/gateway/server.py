"""The gateway's event loop, in a thread of its own. It checks each request's token and passes the request on."""

import asyncio
import contextlib
import hmac
import os
import re
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TYPE_CHECKING

from agentrewind_cli.engine.interfaces import error_response
from agentrewind_cli.errors import explain
from agentrewind_cli.gateway.call_site import INSIDE, CallSite
from agentrewind_cli.gateway.calls import Calls, refuse
from agentrewind_cli.gateway.http.encoding import BodyTooLarge
from agentrewind_cli.gateway.http.server_connection import Incoming, RequestHandler, Responder, ServerConnection
from agentrewind_cli.gateway.loop import RealTimeLoop, sleep
from agentrewind_cli.gateway.protocol.endpoints import Endpoints
from agentrewind_cli.gateway.state import RunState
from agentrewind_cli.patterns import lazy_pattern
from agentrewind_cli.program.network import HostAndPort

if TYPE_CHECKING:
    from agentrewind_cli.gateway.proxy.authority import Authority
    from agentrewind_cli.gateway.proxy.front import Proxy

_TARGET = lazy_pattern(rf"/(?P<token>[^/?{INSIDE}]*)(?:{INSIDE}(?P<inside>\d{{1,18}}))?/?(?P<route>[^/?]*)(?P<path>.*)")
_PROTOCOL = lazy_pattern(r"v\d+")
_ORIGIN = lazy_pattern(r"^https?://[^/]*")
_NO_TOKEN = (
    "A request without this run's token was refused. If it was the program's, have it use the whole base URL that it "
    "is given: the token is in its path."
)


class Gateway:
    def __init__(
        self, run: RunState, listener: socket.socket, token: str, authority: "Authority | None" = None
    ) -> None:
        self.run = run
        self._token = token.encode()
        self._calls = Calls(run)
        self._endpoints = Endpoints(run)
        self._authority = authority
        self._proxy: Proxy | None = None
        self._connections: set[ServerConnection] = set()
        self._loop = RealTimeLoop()
        # The guard of a run inside the user's own process lets threads of this name through.
        self._loop.set_default_executor(ThreadPoolExecutor(thread_name_prefix="agentrewind"))
        self._stop = asyncio.Event()
        self._thread = threading.Thread(target=self._main, args=(listener,), name="agentrewind", daemon=True)
        self._thread.start()

    def stop(self) -> None:
        """Returns once every call in flight is on disk."""
        self._loop.call_soon_threadsafe(self._stop.set)
        self._thread.join()
        self._loop.close()

    def _main(self, listener: socket.socket) -> None:
        self._loop.run_until_complete(self._serve(listener))

    async def _serve(self, listener: socket.socket) -> None:
        servers = [
            await self._loop.create_server(self._new_connection, sock=each, backlog=socket.SOMAXCONN)
            for each in (listener, *self.run.network.gateway_listeners())
        ]
        stand_ins = self.run.network.stand_in_listeners()
        for address, each in stand_ins:
            each.setblocking(False)
            self._loop.add_reader(each, self._accept_for, address, each)
        await self._stop.wait()
        for _, each in stand_ins:
            self._loop.remove_reader(each)
            each.close()
        for server in servers:
            server.close()
        self.run.is_stopping = True
        if self._proxy:
            await self._proxy.close()
        tasks = [connection.task for connection in self._connections if connection.task]
        for connection in list(self._connections):
            connection.transport.abort()
        await asyncio.gather(*tasks, return_exceptions=True)
        self._endpoints.tools.close()
        if self._calls.upstreams:
            self._calls.upstreams.pool.close()
        await sleep(0)

    def _new_connection(self, dispatch: RequestHandler | None = None) -> ServerConnection:
        """`dispatch` is given for a connection inside a proxy tunnel, whose token has been checked already."""
        refused = partial(self._refused, is_tunnelled=dispatch is not None)
        return ServerConnection(partial(self._handle, dispatch or self._dispatch), refused, self._connections)

    def _refused(self, head: Incoming, excess: str, *, is_tunnelled: bool) -> None:
        """Anyone can reach the port, so only a request with the token can fail the run."""
        from agentrewind_cli.gateway.proxy.front import has_token

        if not excess:
            self.run.turn_away("A request was refused, because it is not HTTP/1.1.")
        elif is_tunnelled or self._own_target(head) or has_token(head, self._token):
            self.run.fail_at_limit("request", excess)
        else:
            self.run.turn_away(f"A request without this run's token was refused, because {excess}.")

    def _own_target(self, incoming: Incoming) -> re.Match[str] | None:
        # A client that ignores NO_PROXY asks the guard for the gateway's own URL.
        target = _TARGET.fullmatch(_ORIGIN.sub("", incoming.target))
        is_own = target and hmac.compare_digest(target["token"].encode("utf-8", "replace"), self._token)
        return target if is_own else None

    async def _handle(self, dispatch: RequestHandler, incoming: Incoming, responder: Responder) -> None:
        try:
            await dispatch(incoming, responder)
        except BodyTooLarge as error:
            self.run.fail_at_limit("request", str(error))
            responder.send(error_response(413, f"Refused: {error}."))
        except Exception as error:
            if os.environ.get("AGENTREWIND_DEBUG"):
                import traceback

                traceback.print_exc()
            self.run.fail(explain(error))
            if responder.has_begun:
                responder.drop()
            else:
                refuse(responder, f"agentrewind: {self.run.report.failure}")

    async def _dispatch(self, incoming: Incoming, responder: Responder) -> None:
        if (target := self._own_target(incoming)) is None:
            if incoming.target.startswith("/"):
                self.run.turn_away(_NO_TOKEN)
                return responder.send(error_response(403, "agentrewind: the path must begin with this run's token."))
            return await self._front().handle(incoming, responder)
        call_site = CallSite.of(incoming.headers, target["token"], target["inside"] or "")
        if _PROTOCOL.fullmatch(target["route"]):
            return await self._endpoints.handle(target["route"] + target["path"], call_site, incoming, responder)
        await self._calls.handle(target["route"], target["path"], call_site, incoming, responder)

    def _front(self) -> "Proxy":
        if self._proxy is None:
            from agentrewind_cli.gateway.proxy import front

            self._proxy = front.Proxy(self.run, self._token, self._authority, self._calls, self._new_connection)
        return self._proxy

    def _accept_for(self, address: HostAndPort, listener: socket.socket) -> None:
        with contextlib.suppress(OSError):
            client, _ = listener.accept()
            client.setblocking(False)
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._front().stand_in(*address, client)
