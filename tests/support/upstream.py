"""A provider of the test's own, on loopback."""

import json
import socket
import struct
import sys
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from agentrewind.plugin import Body, Reply, Request, Usage
from agentrewind_cli.installed import installed
from support.servers import free_port

RESET = object()
"""As an answer or a chunk: drop the connection there."""


@dataclass
class Answer:
    """`body` is bytes, or an iterable of chunks, each sent as soon as it is yielded."""

    body: object = b""
    status: int = 200
    headers: dict = field(default_factory=lambda: {"content-type": "application/json"})


def stream(chunks, **headers):
    return Answer(chunks, headers={"content-type": "text/event-stream", **headers})


def codec_for(request):
    return installed().codec_for(request)


def prompt_of(request):
    return codec_for(request).read_request(request)


def in_wire_format(request, reply):
    """A Reply in the shape of whichever provider was asked, streamed if the request says so."""
    codec = codec_for(request)
    reply.usage = reply.usage or Usage(input_tokens=10, output_tokens=5)
    response = codec.write_reply(request, reply)
    body = response.body.data
    if "stream" in response.headers["content-type"]:
        body = [codec.join([frame]) for frame in codec.split(body, response.headers)]
    return Answer(body, response.status, response.headers)


class Upstream:
    """Set `answer` to a function from a Request to an Answer, a Reply, a text, a JSON object or RESET.

    By default every answer is new, as a real model's would be. `requests` holds all that came.
    """

    def __init__(self, tls=None):
        self.requests = []
        self.answer = lambda request: f"answer {len(self.requests)}"
        self._server = _Server(("127.0.0.1", free_port()), _Handler)
        self._server.upstream = self
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, True, do_handshake_on_connect=False)
        self.port = self._server.server_port
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    @property
    def env(self):
        return {
            "OPENAI_BASE_URL": f"{self.url}/v1",
            "ANTHROPIC_BASE_URL": self.url,
            "GOOGLE_GEMINI_BASE_URL": self.url,
            "OPENROUTER_BASE_URL": f"{self.url}/api/v1",
            "COMPATIBLE_BASE_URL": f"{self.url}/v1",
            **{f"{name}_API_KEY": f"test-{name.lower()}-key-0123456789" for name in _KEYED},
        }

    @property
    def bodies(self):
        return [request.body.json() for request in self.requests]

    def stop(self):
        self._server.shutdown()
        self._server.server_close()


_KEYED = ("OPENAI", "ANTHROPIC", "GEMINI", "OPENROUTER", "COMPATIBLE")


class _Server(ThreadingHTTPServer):
    request_queue_size = 512

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), OSError):
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle_any(self):
        upstream = self.server.upstream
        body = Body(self.rfile.read(int(self.headers.get("content-length", 0))))
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Request(method=self.command, path=self.path, headers=headers, body=body)
        upstream.requests.append(request)
        answer = upstream.answer(request)
        if isinstance(answer, str):
            answer = Reply(text=answer) if codec_for(request) else {"text": answer}
        if isinstance(answer, Reply):
            answer = in_wire_format(request, answer)
        if isinstance(answer, dict):
            answer = Answer(json.dumps(answer).encode())
        self.reset() if answer is RESET else self.send(answer)

    do_GET = do_POST = do_PUT = do_DELETE = do_PATCH = do_HEAD = handle_any

    def send(self, answer):
        self.send_response_only(answer.status)
        is_whole = isinstance(answer.body, bytes)
        framing = {"content-length": len(answer.body)} if is_whole else {"transfer-encoding": "chunked"}
        for name, value in (framing | answer.headers).items():
            self.send_header(name, value)
        self.end_headers()
        if is_whole:
            self.close_connection |= "content-length" in answer.headers
            self.wfile.write(answer.body * (self.command != "HEAD"))
            return
        for chunk in answer.body:
            if chunk is RESET:
                self.close_connection = True
                return
            if chunk:
                self.wfile.write(b"%x\r\n%b\r\n" % (len(chunk), chunk))
        self.wfile.write(b"0\r\n\r\n")

    def reset(self):
        self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.close_connection = True

    def log_message(self, *args):
        pass
