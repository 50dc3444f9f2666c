"""A scripted provider on loopback. It answers by a few fixed rules, and uses no model."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from agentrewind_cli.installed import installed
from agentrewind_cli.session.body import Body
from agentrewind_cli.session.events import Prompt, Reply, Request, ToolRequest, Usage

_CLOSING_WORDS = {
    "issue_refund": "I have refunded $4,800 for order 1042.",
    "escalate": "Your account manager will review this refund today (ticket T-77).",
}


def scripted_reply(prompt: Prompt) -> Reply:
    called = [call.name for message in prompt.messages for call in message.tool_calls]
    usage = Usage(input_tokens=sum(len(message.content) for message in prompt.messages) // 4, output_tokens=16)
    if called and called[-1] in _CLOSING_WORDS:
        return Reply(text=_CLOSING_WORDS[called[-1]], usage=usage)
    decision = "escalate" if "escalate" in prompt.messages[0].content.lower() else "issue_refund"
    call = ToolRequest(name=decision if called else "look_up_order", args={"order": 1042}, id=f"call_{len(called)}")
    return Reply(tool_calls=[call], usage=usage)


@contextmanager
def scripted_provider() -> Iterator[str]:
    """Runs the provider, and yields its base URL."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1"
        finally:
            server.shutdown()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        codec = installed().named("codec")["openai-chat"]
        body = Body(self.rfile.read(int(self.headers["content-length"])))
        request = Request(method="POST", path=self.path, body=body)
        answer = codec.write_reply(request, scripted_reply(codec.read_request(request))).body.data
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(answer)))
        self.end_headers()
        self.wfile.write(answer)

    def log_message(self, format: str, *args: Any) -> None:
        pass
