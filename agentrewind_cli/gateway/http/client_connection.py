"""The client side of one connection. It has no time limit and never retries: both are the program's business."""

import asyncio
from typing import cast

import httptools

from agentrewind_cli.gateway.http.headers import HeaderList, by_name, message_head, text
from agentrewind_cli.session.limits import MAX_HEAD_SIZE, over


class UpstreamResponse:
    """A response, filled in as it arrives."""

    def __init__(self) -> None:
        self.status = 0
        """Zero until the status line and the headers have arrived."""
        self.reason = ""
        self.header_list: HeaderList = []
        self.headers: dict[str, str] = {}
        self.chunks: list[bytes] = []
        """The parts of the body that have arrived and that the reader has not taken yet."""
        self.is_over = False
        self.closes = False
        """Whether the server closes the connection after this response."""
        self.failure = ""
        self.news = asyncio.Event()

    @property
    def is_framed(self) -> bool:
        return "content-length" in self.headers or "chunked" in self.headers.get("transfer-encoding", "")

    async def wait(self) -> None:
        await self.news.wait()
        self.news.clear()

    def end(self, failure: str = "") -> None:
        if not self.is_over:
            self.is_over, self.failure = True, failure
            self.news.set()


class ClientConnection(asyncio.Protocol):
    transport: asyncio.Transport

    def __init__(self) -> None:
        self.is_reusable = False
        self._answer = UpstreamResponse()
        self._answer.end()
        self._method = ""
        self._head_size = 0

    def request(self, method: str, target: str, headers: HeaderList, body: bytes = b"") -> UpstreamResponse:
        self._answer, self._method, self.is_reusable = UpstreamResponse(), method, False
        self._parser, self._head_size = httptools.HttpResponseParser(self), 0
        if self.transport.is_closing():
            self._answer.end("the connection was closed")
        else:
            self.transport.write(message_head(f"{method} {target} HTTP/1.1", headers) + body)
        return self._answer

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)

    def connection_lost(self, exc: Exception | None) -> None:
        self.is_reusable = False
        answer = self._answer
        if exc is None and answer.status and not answer.is_framed:
            answer.end()
        else:
            answer.end("the connection was reset" if exc else "the connection was closed")

    def data_received(self, data: bytes) -> None:
        if self._answer.is_over:
            self.is_reusable = False
            return
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            self.is_reusable = False
            self._answer.end("the answer is not valid HTTP/1.1")
        if not self._answer.status:
            self._head_size += len(data)
            if self._head_size > MAX_HEAD_SIZE:
                self._answer.end(f"the headers are {over(MAX_HEAD_SIZE)}")

    def on_status(self, reason: bytes) -> None:
        self._answer.reason += text(reason)

    def on_header(self, name: bytes, value: bytes) -> None:
        if not self._answer.status:
            self._answer.header_list.append((text(name), text(value).strip()))

    def on_headers_complete(self) -> None:
        answer = self._answer
        if self._parser.get_status_code() < 200:
            answer.header_list, answer.reason = [], ""
            return
        answer.status, answer.headers = self._parser.get_status_code(), by_name(answer.header_list)
        answer.closes = not self._parser.should_keep_alive()
        answer.news.set()
        if self._method in ("HEAD", "CONNECT"):
            answer.end()

    def on_body(self, body: bytes) -> None:
        self._answer.chunks.append(body)
        self._answer.news.set()

    def on_message_complete(self) -> None:
        if self._answer.status and not self._answer.is_over:
            self.is_reusable = self._parser.should_keep_alive()
            self._answer.end()
