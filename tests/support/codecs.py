"""Builds requests and responses for the built-in codecs."""

import json

from agentrewind.plugin import Body, Request, Response
from agentrewind_plugins.codecs import agentrewind_codecs

CODECS = {codec.name: codec for codec in agentrewind_codecs()}
PATHS = {
    "openai-chat": "/chat/completions",
    "openai-responses": "/responses",
    "openrouter": "/chat/completions",
    "anthropic": "/v1/messages",
    "gemini": "/v1beta/models/m:generateContent",
}


def body_of(value):
    if isinstance(value, bytes):
        return Body(value)
    return Body((value if isinstance(value, str) else json.dumps(value)).encode(errors="surrogatepass"))


def post(path, body=b"", route="", method="POST", headers=None):
    return Request(method=method, path=path, route=route, headers=headers or {}, body=body_of(body))


def ask(name, body, headers=None):
    """A request at the codec's usual path."""
    return post(PATHS[name], body, name.partition("-")[0], headers=headers)


def codec_for(request):
    claimants = [codec for codec in CODECS.values() if codec.recognises(request)]
    return max(claimants, key=lambda codec: codec.priority, default=None)


def read(name, body, status=200):
    return CODECS[name].read_response(post("/"), Response(status=status, body=body_of(body)))


def sse(*documents, named=False, end="\n\n"):
    """A stream of these objects; a string is sent as it is."""
    frames = []
    for document in documents:
        name = f"event: {document['type']}\n" if named else ""
        frames.append(f"{name}data: {document if isinstance(document, str) else json.dumps(document)}{end}")
    return body_of("".join(frames)).data
