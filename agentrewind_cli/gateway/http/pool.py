"""Connections to upstreams, through the user's own proxy and with the user's own certificate authorities."""

import asyncio
import base64
import contextlib
import os
import socket
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from functools import cached_property
from urllib.parse import SplitResult, unquote, urlsplit

from agentrewind_cli import clock
from agentrewind_cli.gateway.http.client_connection import ClientConnection, UpstreamResponse
from agentrewind_cli.gateway.http.headers import HeaderList
from agentrewind_cli.installed import installed

_CA_VARIABLES = ("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS")
_LOOPBACK = ("127.0.0.1", "localhost", "::1")
_IDLE_S = 4
"""How long an idle connection is reused. Many servers close it after five seconds, and we never retry."""


class Pool:
    def __init__(self, environ: Mapping[str, str]) -> None:
        self._environ = environ
        self._idle: dict[tuple[str, str], list[tuple[float, ClientConnection]]] = {}

    @contextlib.asynccontextmanager
    async def request(self, method: str, url: str, headers: HeaderList, body: bytes) -> AsyncIterator[UpstreamResponse]:
        """Leaving the block before the answer is over hangs up on the upstream."""
        try:
            target = urlsplit(url)
            proxy = self.proxy_for(target)
            connection = self._reuse(target) or await self._connect(target, proxy)
        except (OSError, ValueError) as error:
            failed = UpstreamResponse()
            failed.end(reason_for(error))
            yield failed
            return
        host, path = self._host_header(target), url.removeprefix(f"{target.scheme}://{target.netloc}") or "/"
        own: HeaderList = [("Host", host)]
        if body or method in ("POST", "PUT", "PATCH"):
            own.append(("Content-Length", str(len(body))))
        if not any(name.lower() == "authorization" for name, _ in headers):
            own += _credentials("Authorization", target)
        if proxy and target.scheme == "http":
            path, own = f"http://{host}{path}", own + _credentials("Proxy-Authorization", proxy)
        try:
            yield connection.request(method, path, own + headers, body)
        finally:
            if connection.is_reusable:
                self._idle.setdefault((target.scheme, target.netloc), []).append((clock.monotonic(), connection))
            else:
                connection.transport.abort()

    def close(self) -> None:
        for connections in self._idle.values():
            for _, connection in connections:
                connection.transport.abort()

    def proxy_for(self, target: SplitResult) -> SplitResult | None:
        proxy = self._variable(f"{target.scheme}_proxy") or self._variable("all_proxy")
        if not proxy or (target.scheme == "http" and target.hostname in _LOOPBACK):
            return None
        from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

        if proxy_bypass_environment(f"{target.hostname}:{port_of(target)}", {"no": self._variable("no_proxy")}):
            return None
        return urlsplit(proxy if "://" in proxy else f"http://{proxy}")

    def _host_header(self, target: SplitResult) -> str:
        return target.netloc.rpartition("@")[2]

    def _variable(self, name: str) -> str:
        return self._environ.get(name) or self._environ.get(name.upper(), "")

    def _reuse(self, target: SplitResult) -> ClientConnection | None:
        idle = self._idle.get((target.scheme, target.netloc), [])
        while idle:
            since, connection = idle.pop()
            if connection.is_reusable and not connection.transport.is_closing() and clock.monotonic() - since < _IDLE_S:
                return connection
            connection.transport.abort()
        return None

    async def _connect(self, target: SplitResult, proxy: SplitResult | None) -> ClientConnection:
        loop, first = asyncio.get_running_loop(), proxy or target
        if first.scheme not in ("http", "https") or not first.hostname:
            raise ValueError(f"the {'proxy' if proxy else 'upstream'} is not an http or https URL")
        tls = self.tls if first.scheme == "https" else None
        _, connection = await loop.create_connection(ClientConnection, first.hostname, port_of(first), ssl=tls)
        if proxy and target.scheme == "https":
            try:
                await _tunnel(connection, target, proxy)
                secure = await loop.start_tls(
                    connection.transport, connection, self.tls, server_hostname=target.hostname
                )
            except BaseException:
                connection.transport.abort()
                raise
            connection.transport = secure or connection.transport
        return connection

    @cached_property
    def tls(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.load_default_certs()
        if not context.cert_store_stats()["x509_ca"]:
            import certifi

            context.load_verify_locations(certifi.where())
        of_providers = [name for provider in installed().providers.values() for name in provider.ca_bundle_variables]
        for path in filter(None, map(self._environ.get, (*_CA_VARIABLES, *of_providers))):
            with contextlib.suppress(OSError):  # A setting for some other program may be stale.
                context.load_verify_locations(*((None, path) if os.path.isdir(path) else (path,)))
        return context


class DirectLine(Pool):
    """The connection that one client meant to have. A server that takes one client at a time sees no second one."""

    def __init__(self, dial: Callable[[], Awaitable[socket.socket]]) -> None:
        super().__init__({})
        self.host = ""
        """The `Host` header that the client sent."""
        self._dial = dial
        self._first: ClientConnection | None = None

    async def adopt(self, server: socket.socket) -> None:
        _, self._first = await asyncio.get_running_loop().create_connection(ClientConnection, sock=server)

    def close(self) -> None:
        super().close()
        if self._first:
            self._first.transport.abort()

    def _host_header(self, target: SplitResult) -> str:
        return self.host or super()._host_header(target)

    async def _connect(self, target: SplitResult, proxy: SplitResult | None) -> ClientConnection:
        if self._first is None or self._first.transport.is_closing():
            await self.adopt(await self._dial())
        connection, self._first = self._first, None
        assert connection
        return connection


async def _tunnel(connection: ClientConnection, target: SplitResult, proxy: SplitResult) -> None:
    host = f"[{target.hostname}]" if ":" in (target.hostname or "") else target.hostname
    address = f"{host}:{port_of(target)}"
    answer = connection.request("CONNECT", address, connect_headers(address, proxy))
    while not answer.is_over:
        await answer.wait()
    if not 200 <= answer.status < 300:
        raise OSError(f"the proxy refused ({answer.failure or answer.status})")


def connect_headers(address: str, proxy: SplitResult) -> HeaderList:
    return [("Host", address), *_credentials("Proxy-Authorization", proxy)]


def port_of(url: SplitResult) -> int:
    return url.port or (443 if url.scheme == "https" else 80)


def _credentials(header: str, url: SplitResult) -> HeaderList:
    if url.username is None:
        return []
    pair = f"{unquote(url.username)}:{unquote(url.password or '')}"
    return [(header, f"Basic {base64.b64encode(pair.encode()).decode()}")]


def reason_for(error: Exception) -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"its certificate is not trusted ({error.verify_message})"
    if isinstance(error, ConnectionError) and error.errno:
        return os.strerror(error.errno).lower()
    return getattr(error, "strerror", None) or str(error) or type(error).__name__
