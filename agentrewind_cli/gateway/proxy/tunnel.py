"""Takes traffic that is not intercepted to where it was going, unread and unrecorded."""

import asyncio
import contextlib
import socket
import threading
from collections.abc import Callable
from urllib.parse import urlsplit

from agentrewind_cli.engine.interfaces import error_response
from agentrewind_cli.gateway.http.headers import end_to_end, message_head
from agentrewind_cli.gateway.http.pool import DirectLine, Pool, connect_headers, port_of, reason_for
from agentrewind_cli.gateway.http.server_connection import CONNECTED, Incoming, Responder
from agentrewind_cli.gateway.proxy.guard import family_of, local_addresses
from agentrewind_cli.gateway.proxy.hosts import Origin

_READ_SIZE = 256 << 10
_DIAL_S = 5
_NEXT_ADDRESS_AFTER_S = 0.25
"""When to try a host's next address. Otherwise an IPv6 address that does not answer would take minutes."""

Stream = tuple[asyncio.StreamReader, asyncio.StreamWriter]


async def tunnel(pool: Pool, origin: Origin, client: socket.socket, early: bytes) -> None:
    """Connects `client` to the origin. It has sent CONNECT and then the bytes `early`, and awaits the answer."""
    with contextlib.ExitStack() as stack:
        near = await asyncio.open_connection(sock=client, limit=_READ_SIZE)
        stack.callback(near[1].close)
        try:
            far = await _open(pool, origin, near[1])
        except (OSError, ValueError) as error:
            reason = f"{origin.address} cannot be reached: {reason_for(error)}"
            return near[1].write(message_head(f"HTTP/1.1 502 {reason}", [("content-length", "0")]))
        stack.callback(far[1].close)
        far[1].write(early)
        await asyncio.gather(_copy(near, far), _copy(far, near))


def splice(client: socket.socket, server: socket.socket, early: bytes = b"") -> None:
    """Joins two connected sockets. The client has sent the bytes `early` already.

    Threads do this, because a connection that a test opens to its database must outlive the test's gateway.
    """

    def carry() -> None:
        with client, server:
            back = threading.Thread(target=_pump, args=(server, client, b""), name="agentrewind", daemon=True)
            back.start()
            _pump(client, server, early)
            back.join()

    client.setblocking(True)
    server.setblocking(True)
    threading.Thread(target=carry, name="agentrewind", daemon=True).start()


def _pump(source: socket.socket, sink: socket.socket, early: bytes) -> None:
    try:
        if early:
            sink.sendall(early)
        while data := source.recv(_READ_SIZE):
            sink.sendall(data)
        sink.shutdown(socket.SHUT_WR)
    except OSError:
        for each in (source, sink):
            with contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)


async def dial(host: str, port: int, new_socket: Callable[[int], socket.socket] = socket.socket) -> socket.socket:
    """Connects to the first of the host's addresses that answers."""
    loop, failure = asyncio.get_running_loop(), OSError()
    addresses = local_addresses(host) or [
        str(each[4][0]) for each in await loop.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    ]
    for address in addresses:
        with contextlib.ExitStack() as unless_connected:
            try:
                server = unless_connected.enter_context(new_socket(family_of(address)))
                server.setblocking(False)
                server.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                await asyncio.wait_for(loop.sock_connect(server, (address, port)), _DIAL_S)
            except OSError as error:
                failure = error
            else:
                unless_connected.pop_all()
                return server
    raise failure


async def readable(*sockets: socket.socket) -> None:
    """Returns when one of the sockets has bytes, or is closed."""
    loop, event = asyncio.get_running_loop(), asyncio.Event()
    for each in sockets:
        loop.add_reader(each, event.set)
    try:
        await event.wait()
    finally:
        for each in sockets:
            loop.remove_reader(each)


def peek(connection: socket.socket) -> bytes | None:
    """The bytes that have arrived, which stay in the socket. None if there are none yet."""
    try:
        return connection.recv(_READ_SIZE, socket.MSG_PEEK)
    except BlockingIOError:
        return None
    except OSError:
        return b""


async def forward(pool: Pool, origin: Origin, incoming: Incoming, responder: Responder) -> None:
    """Forwards one plain HTTP request, whose target is a path."""
    url = origin.url + incoming.target
    async with pool.request(incoming.method, url, end_to_end(incoming.header_list), incoming.body) as answer:
        while not (answer.status or answer.is_over):
            await answer.wait()
        if not answer.status:
            return responder.send(error_response(502, f"agentrewind: the host cannot be reached: {answer.failure}."))
        if isinstance(pool, DirectLine) and answer.closes:
            responder.close_afterwards(is_framed=answer.is_framed)
        length = answer.headers.get("content-length", "")
        headers = end_to_end(answer.header_list)
        responder.begin(answer.status, headers, int(length) if length.isdecimal() else None, answer.reason)
        while True:
            responder.write(answer.chunks)
            answer.chunks.clear()
            if answer.is_over:
                return responder.drop() if answer.failure else responder.end()
            responder.flush()
            await answer.wait()


async def _open(pool: Pool, origin: Origin, client: asyncio.StreamWriter) -> Stream:
    """The user's own proxy answers the client itself, so that its refusals arrive as they are."""
    # Some clients tunnel plain HTTP too.
    target = urlsplit(f"{'http' if origin.port == 80 else 'https'}://{origin.address}")
    proxy = pool.proxy_for(target)
    first = proxy or target
    tls = pool.tls if proxy and proxy.scheme == "https" else None
    far = await asyncio.open_connection(
        first.hostname, port_of(first), ssl=tls, limit=_READ_SIZE, happy_eyeballs_delay=_NEXT_ADDRESS_AFTER_S
    )
    if proxy:
        far[1].write(message_head(f"CONNECT {origin.address} HTTP/1.1", connect_headers(origin.address, proxy)))
    else:
        client.write(CONNECTED)
    return far


async def _copy(source: Stream, sink: Stream) -> None:
    reader, writer = source[0], sink[1]
    try:
        while data := await reader.read(_READ_SIZE):
            writer.write(data)
            await writer.drain()
        writer.write_eof() if writer.can_write_eof() else writer.close()
    except OSError:
        source[1].transport.abort()
        writer.close()
