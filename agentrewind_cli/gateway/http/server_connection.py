"""The server side of one connection. Each request is a task, which is cancelled if its client hangs up."""

import asyncio
import socket
from collections import deque
from collections.abc import Awaitable, Callable, Iterable
from http import HTTPStatus
from typing import cast

import httptools
from msgspec import Struct

from agentrewind_cli.engine.interfaces import error_response
from agentrewind_cli.gateway.http.encoding import BodyTooLarge
from agentrewind_cli.gateway.http.headers import HeaderList, by_name, content_length, end_to_end, message_head, text
from agentrewind_cli.session.events import Response
from agentrewind_cli.session.limits import MAX_BODY_SIZE, MAX_HEAD_SIZE, over

CONNECTED = b"HTTP/1.1 200 Connection established\r\n\r\n"
CLOSES, UNFRAMED = "closes", "unframed"
"""A call's `extra` has this key if a captured server hung up after it, and this value if only that ended the body."""
_REASONS = {status.value: status.phrase for status in HTTPStatus}
_LINGER_S = 1


class Incoming(Struct):
    method: str
    target: str
    header_list: HeaderList
    headers: dict[str, str]
    keep_alive: bool
    takes_chunks: bool
    body: bytes = b""


class Responder:
    """Writes one response. Nothing reaches the client before `flush`, `end` or `drop`."""

    def __init__(self, transport: asyncio.Transport, incoming: Incoming) -> None:
        self.transport = transport
        self.has_begun = False
        self._incoming = incoming
        self._pending: list[bytes] = []
        self._is_chunked = False
        self._has_body = True

    def send(self, response: Response) -> None:
        self.begin(response.status, end_to_end(response.headers.items()), len(response.body.data))
        self.write([response.body.data])
        self.end()

    def close_afterwards(self, *, is_framed: bool) -> None:
        """Ends the connection with this response, as the real server does. Some clients read until then."""
        self._incoming.keep_alive = False
        self._incoming.takes_chunks &= is_framed

    def begin(self, status: int, headers: HeaderList, length: int | None, reason: str = "") -> None:
        self.has_begun = True
        self._has_body = self._incoming.method != "HEAD" and status not in (204, 304)
        if length is not None and status != 204:
            headers = [*headers, ("content-length", str(length))]
        elif self._has_body and self._incoming.takes_chunks:
            headers, self._is_chunked = [*headers, ("transfer-encoding", "chunked")], True
        if not self._incoming.keep_alive:
            headers = [*headers, ("connection", "close")]
        self._pending.append(message_head(f"HTTP/1.1 {status} {reason or _REASONS.get(status, '')}", headers))

    def write(self, chunks: Iterable[bytes]) -> None:
        if self._is_chunked:
            self._pending += [b"%x\r\n%b\r\n" % (len(chunk), chunk) for chunk in chunks if chunk]
        elif self._has_body:
            self._pending += chunks

    def flush(self, holding: int = 0) -> None:
        """Sends all that was written, except the last `holding` chunks."""
        ready = max(0, len(self._pending) - holding)
        if ready and not self.transport.is_closing():
            self.transport.write(b"".join(self._pending[:ready]))
        del self._pending[:ready]

    def end(self) -> None:
        if self._is_chunked:
            self._pending.append(b"0\r\n\r\n")
        self.flush()
        if not self._incoming.keep_alive:
            self.transport.close()

    def drop(self) -> None:
        """Close the connection with the response unfinished."""
        self.flush()
        self.transport.close()

    def detach(self) -> socket.socket:
        """Take the connection over. To the server it is closed, so the request's task is cancelled."""
        client: socket.socket = self.transport.get_extra_info("socket").dup()
        client.setblocking(False)
        self.transport.abort()
        return client


RequestHandler = Callable[[Incoming, Responder], Awaitable[None]]
RefusalHandler = Callable[[Incoming, str], None]
"""Called for a refused request, with the part that has arrived and the limit that it broke, if any."""


class ServerConnection(asyncio.Protocol):
    """`connections` holds every open one, so that the server can close them."""

    def __init__(self, handle: RequestHandler, refused: RefusalHandler, connections: set["ServerConnection"]) -> None:
        self.task: asyncio.Task[None] | None = None
        self.lost = asyncio.Event()
        self._handle = handle
        self._refused = refused
        self._connections = connections
        self._parser = httptools.HttpRequestParser(self)
        self._waiting: deque[Incoming] = deque()
        self._incoming: Incoming | None = None
        self._is_refused = False
        self._size = 0
        self._target = b""
        self._headers: HeaderList = []
        self._body: list[bytes] = []

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self._connections.add(self)

    def connection_lost(self, exc: Exception | None) -> None:
        self._waiting.clear()
        self.lost.set()
        if self.task:
            self.task.cancel()
            self.task.add_done_callback(lambda task: self._connections.discard(self))
        else:
            self._connections.discard(self)

    def data_received(self, data: bytes) -> None:
        if self._is_refused:
            return
        try:
            self._parser.feed_data(data)
        except httptools.HttpParserUpgrade as upgrade:
            self._decline_upgrade(data[upgrade.args[0] :])
        except httptools.HttpParserError:
            self._refuse(400)
        else:
            if self._incoming is None and self._target:
                self._size += len(data)
                if self._size > MAX_HEAD_SIZE:
                    self._refuse(431, f"the headers are {over(MAX_HEAD_SIZE)}")

    def on_url(self, url: bytes) -> None:
        self._target += url

    def on_header(self, name: bytes, value: bytes) -> None:
        if self._incoming is None:
            self._headers.append((text(name), text(value).strip()))

    def on_headers_complete(self) -> None:
        headers, method = by_name(self._headers), text(self._parser.get_method())
        is_current = self._parser.get_http_version() == "1.1"
        keep_alive = is_current and self._parser.should_keep_alive()
        self._incoming = Incoming(method, text(self._target), self._headers, headers, keep_alive, is_current)
        self._size = 0
        if (content_length(headers) or 0) > MAX_BODY_SIZE:
            self._refuse(413, str(BodyTooLarge()))
        elif headers.get("expect", "").lower() == "100-continue" and not self._parser.should_upgrade():
            self.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")

    def on_body(self, body: bytes) -> None:
        self._body.append(body)
        self._size += len(body)
        if self._size > MAX_BODY_SIZE:
            self._refuse(413, str(BodyTooLarge()))

    def on_message_complete(self) -> None:
        if not self._parser.should_upgrade():
            self._accept(self._take())

    def _take(self) -> Incoming:
        incoming = cast(Incoming, self._incoming)
        incoming.body = b"".join(self._body)
        self._incoming, self._target, self._headers, self._body, self._size = None, b"", [], [], 0
        return incoming

    def _decline_upgrade(self, rest: bytes) -> None:
        """Java offers HTTP/2 in a request that has a body, and the parser stops short of that body."""
        incoming = self._take()
        self._parser = httptools.HttpRequestParser(self)
        if incoming.method == "CONNECT" or "websocket" in incoming.headers.get("upgrade", "").lower():
            incoming.keep_alive, incoming.body = False, rest
            self._accept(incoming)
        else:
            kept = [(name, value) for name, value in incoming.header_list if name.lower() != "upgrade"]
            self.data_received(message_head(f"{incoming.method} {incoming.target} HTTP/1.1", kept) + rest)

    def _accept(self, incoming: Incoming) -> None:
        if not self._is_refused:
            self._waiting.append(incoming)
            self.task = self.task or asyncio.get_running_loop().create_task(self._serve())

    async def _serve(self) -> None:
        while self._waiting:
            incoming = self._waiting.popleft()
            await self._handle(incoming, Responder(self.transport, incoming))
        self.task = None

    def _refuse(self, status: int, excess: str = "") -> None:
        """Sends the error, and keeps reading. Closing now would reset a client that is still sending."""
        if not self._is_refused:
            self._is_refused, self._body = True, []
            head = Incoming("GET", text(self._target), self._headers, by_name(self._headers), True, True)
            self._refused(head, excess)
            message = f"Refused: {excess}." if excess else "This is not an HTTP/1.1 request."
            Responder(self.transport, head).send(error_response(status, message))
            asyncio.get_running_loop().call_later(_LINGER_S, self.transport.close)
