"""Bedrock's InvokeModel, in which each model has its own format. Only Anthropic's format is read."""

import base64
import re
from collections.abc import Mapping
from urllib.parse import quote

from agentrewind.plugin import Frame, Prompt, Reply, Request, Response, json_request, parse_sse
from agentrewind_plugins.bedrock import eventstream
from agentrewind_plugins.bedrock.base import BedrockCodec
from agentrewind_plugins.codecs.anthropic import AnthropicCodec
from agentrewind_plugins.values import without

_VERSION = "bedrock-2023-05-31"
_CHUNK = r'(?s)(\{\s*"bytes":\s*")([A-Za-z0-9+/]*=*)(".*)'
_AROUND = "around"
"""Under this key, a frame's head has the text before and after the base64."""


class InvokeCodec(BedrockCodec, AnthropicCodec):
    name = "bedrock-anthropic"

    def recognises(self, request: Request) -> bool:
        if request.method != "POST" or not request.endpoint.endswith(("/invoke", "/invoke-with-response-stream")):
            return False
        is_bedrock = re.search(self.model_in_path, request.endpoint) is not None
        return is_bedrock and {"anthropic_version", "messages"} <= request.body.outline().keys()

    def write_request(self, prompt: Prompt) -> Request:
        body = without(super().write_request(prompt).body.json(), "model", "stream")
        action = "invoke-with-response-stream" if prompt.stream else "invoke"
        path = f"/model/{quote(prompt.model, safe='')}/{action}"
        return json_request(path, {"anthropic_version": _VERSION, **body}, route="bedrock")

    def write_reply(self, request: Request, reply: Reply) -> Response:
        response = super().write_reply(request, reply)
        if not self.streams(request, {}):
            return response
        events = parse_sse(response.body.data)
        return eventstream.response(eventstream.event("chunk", {"bytes": _encoded(event.data)}) for event in events)

    def is_final(self, tail: bytes) -> bool:
        frame = eventstream.last_frame(tail)
        if frame is None:
            return False
        return bool(eventstream.failure(frame)) or self.document(_opened(frame)).get("type") == "message_stop"

    def split(self, body: bytes, headers: Mapping[str, str]) -> list[Frame]:
        """Decodes the base64 of each event, because redaction would not find a secret in it."""
        return [_opened(frame) for frame in eventstream.split(body)]

    def join(self, frames: list[Frame]) -> bytes:
        return eventstream.join(map(_closed, frames))


def _opened(frame: Frame) -> Frame:
    chunk = re.fullmatch(_CHUNK, frame.text)
    if not chunk or not isinstance(frame.head, dict) or len(chunk[2]) % 4:
        return frame
    text = base64.b64decode(chunk[2]).decode("utf-8", "surrogateescape")
    return Frame(text, frame.head | {_AROUND: [chunk[1], chunk[3]]}) if _encoded(text) == chunk[2] else frame


def _closed(frame: Frame) -> Frame:
    if not isinstance(frame.head, dict) or _AROUND not in frame.head:
        return frame
    head = dict(frame.head)
    return Frame(_encoded(frame.text).join(head.pop(_AROUND)), head)


def _encoded(text: str) -> str:
    return base64.b64encode(text.encode("utf-8", "surrogateescape")).decode()
