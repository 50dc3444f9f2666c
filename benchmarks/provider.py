"""A loopback provider that answers at once. With `gather`, streams wait until that many are open."""

import json
import threading
from collections.abc import Mapping
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

CHUNKS = 23


class Provider(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.calls = 0
        self.gather: threading.Barrier | None = None
        threading.Thread(target=self.serve_forever, daemon=True).start()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Provider

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["content-length"]))
        number = int(body[-100:].rpartition(b"Question ")[2].partition(b".")[0])
        self.server.calls += 1
        if b'"stream":true' in (body[:60] + body[-60:]).replace(b" ", b""):
            return self._stream(number)
        choice = {"message": {"role": "assistant", "content": f"Answer {number}."}, "finish_reason": "stop"}
        answer = _document(number, "chat.completion", choice, usage={"prompt_tokens": 9, "completion_tokens": 3})
        head = b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n" % len(answer)
        self.wfile.write(head + answer)

    def _stream(self, number: int) -> None:
        self.wfile.write(b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n")
        if self.server.gather:
            self.server.gather.wait(60)
        choices: list[dict[str, object]] = [{"delta": {"role": "assistant", "content": f"Answer {number}."}}]
        choices += [{"delta": {"content": f" word{index}"}} for index in range(CHUNKS - 3)]
        choices += [{"delta": {}, "finish_reason": "stop"}]
        for data in [*(_document(number, "chat.completion.chunk", choice) for choice in choices), b"[DONE]"]:
            self.wfile.write(b"%x\r\ndata: %b\n\n\r\n" % (len(data) + 8, data))
        self.wfile.write(b"0\r\n\r\n")

    def log_message(self, format: str, *args: object) -> None:
        pass


def _document(number: int, kind: str, choice: Mapping[str, object], **more: object) -> bytes:
    head = {"id": f"chatcmpl-{number}", "object": kind, "created": 1, "model": "gpt-4o-mini"}
    return json.dumps({**head, "choices": [{"index": 0, **choice}], **more}, separators=(",", ":")).encode()
