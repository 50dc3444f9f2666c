"""A stand-in for OpenAI, OpenRouter and Anthropic on loopback. It calls each tool that it is offered, then sums up."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from agentrewind.plugin import Body, Prompt, Reply, Request, ToolRequest, Usage
from agentrewind_plugins.codecs.anthropic import AnthropicCodec
from agentrewind_plugins.codecs.chat import ChatCodec


def reply_to(prompt: Prompt) -> Reply:
    usage = Usage(input_tokens=sum(len(message.content) for message in prompt.messages) // 4, output_tokens=12)
    results = [message.content for message in prompt.messages if message.role == "tool"]
    if len(results) < len(prompt.tools):
        call = ToolRequest(name=prompt.tools[len(results)].name, args={"order": 1042}, id=f"call_{len(results)}")
        return Reply(tool_calls=[call], usage=usage)
    text = f"Here is where things stand: {results[-1]}" if results else f"You asked: {prompt.messages[-1].content}"
    return Reply(text=text, usage=usage)


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        codec = AnthropicCodec() if "/messages" in self.path else ChatCodec()
        body = Body(self.rfile.read(int(self.headers["content-length"])))
        request = Request(method="POST", path=self.path, body=body)
        response = codec.write_reply(request, reply_to(codec.read_request(request)))
        self.send_response(response.status)
        self.send_header("content-type", response.headers["content-type"])
        self.end_headers()
        self.wfile.write(response.body.data)

    def log_message(self, format: str, *args: object) -> None:
        pass


@contextmanager
def scripted_provider() -> Iterator[str]:
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
