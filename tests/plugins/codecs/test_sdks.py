"""The official SDKs parse what the codecs write."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from agentrewind.plugin import Reply, ToolRequest, Usage
from support.codecs import codec_for, post

pytestmark = pytest.mark.slow

HELLO = [{"role": "user", "content": "Hi"}]
USAGE = Usage(input_tokens=10, output_tokens=5, cache_read_tokens=4)
CALLS = [ToolRequest(name="look", args={"at": "é"}), ToolRequest(name="wait", args={})]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = post(self.path, self.rfile.read(int(self.headers["content-length"])))
        response = self.server.answer(codec_for(request), request)
        self.send_response(response.status)
        self.send_header("content-type", response.headers["content-type"])
        self.end_headers()
        self.wfile.write(response.body.data)

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        yield server
        server.shutdown()


# Each client gives the text, the calls' names and arguments, and the input and output tokens.


def openai_client(url):
    import openai

    return openai.OpenAI(base_url=url, api_key="dummy", max_retries=0, _strict_response_validation=True)


def chat(url, stream, prefix="/v1"):
    with openai_client(url + prefix) as client:
        if stream:
            options = {"include_usage": True}
            with client.chat.completions.stream(model="m", messages=HELLO, stream_options=options) as events:
                answer = events.get_final_completion()
        else:
            answer = client.chat.completions.create(model="m", messages=HELLO)
    message = answer.choices[0].message
    calls = [(call.function.name, json.loads(call.function.arguments)) for call in message.tool_calls or ()]
    return message.content or "", calls, answer.usage.prompt_tokens, answer.usage.completion_tokens


def openrouter(url, stream):
    return chat(url, stream, "/api/v1")


def responses(url, stream):
    with openai_client(f"{url}/v1") as client:
        if stream:
            with client.responses.stream(model="m", input="Hi") as events:
                answer = events.get_final_response()
        else:
            answer = client.responses.create(model="m", input="Hi")
    calls = [(item.name, json.loads(item.arguments)) for item in answer.output if item.type == "function_call"]
    return answer.output_text, calls, answer.usage.input_tokens, answer.usage.output_tokens


def messages(url, stream):
    from anthropic import Anthropic

    with Anthropic(base_url=url, api_key="dummy", max_retries=0, _strict_response_validation=True) as client:
        if stream:
            with client.messages.stream(model="m", messages=HELLO, max_tokens=9) as events:
                answer = events.get_final_message()
        else:
            answer = client.messages.create(model="m", messages=HELLO, max_tokens=9)
    text = "".join(block.text for block in answer.content if block.type == "text")
    calls = [(block.name, block.input) for block in answer.content if block.type == "tool_use"]
    return text, calls, answer.usage.input_tokens + answer.usage.cache_read_input_tokens, answer.usage.output_tokens


def gemini(url, stream):
    from google import genai

    with genai.Client(api_key="dummy", http_options={"base_url": url}) as client:
        if stream:
            [answer] = client.models.generate_content_stream(model="m", contents="Hi")
        else:
            answer = client.models.generate_content(model="m", contents="Hi")
    calls, usage = [(call.name, call.args) for call in answer.function_calls or ()], answer.usage_metadata
    return answer.text or "", calls, usage.prompt_token_count, usage.candidates_token_count


every_client = pytest.mark.parametrize("client", [chat, openrouter, responses, messages, gemini])
plain_and_streamed = pytest.mark.parametrize("stream", [False, True], ids=["plain", "streamed"])


@every_client
@plain_and_streamed
@pytest.mark.parametrize(("text", "calls"), [("Grüße\n\n🙂", []), ("Wait.", CALLS), ("", CALLS), ("", [])])
def test_replies(server, client, stream, text, calls):
    server.answer = lambda codec, request: codec.write_reply(request, Reply(text=text, tool_calls=calls, usage=USAGE))
    assert client(server.url, stream) == (text, [(call.name, call.args) for call in calls], 10, 5)


@every_client
@plain_and_streamed
@pytest.mark.parametrize("status", [400, 429, 500])
def test_errors(server, client, stream, status):
    server.answer = lambda codec, request: codec.write_error(request, status, "Not today.")
    with pytest.raises(Exception, match="Not today") as raised:
        client(server.url, stream)
    assert (raised.value.code if client is gemini else raised.value.status_code) == status
