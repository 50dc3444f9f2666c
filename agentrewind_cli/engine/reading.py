"""Reads a stored call through its codec. Secrets stay placeholders."""

from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from agentrewind_cli.engine.interfaces import Codec
from agentrewind_cli.engine.registry import Registry
from agentrewind_cli.errors import RewindError
from agentrewind_cli.session import jsonio
from agentrewind_cli.session.body import Body, Frame
from agentrewind_cli.session.events import HttpCall, ModelCall, Prompt, Reply, Request, Response, ToolRequest
from agentrewind_cli.session.placeholders import restore, restore_bytes

_BROKEN_ENDINGS = {"unreachable": "no response came", "upstream-closed": "the response broke off"}


def sent_request(call: HttpCall) -> Request | None:
    """Returns the request that got the response, which in a fork is the changed one."""
    return call.override or call.request


def codec_of(call: HttpCall, registry: Registry) -> Codec | None:
    request = sent_request(call)
    return registry.codec_for(request) if request else None


def history_of(request: Request, codec: Codec) -> list[bytes]:
    """Returns the items of the conversation without parsing them."""
    members = split.members if (split := request.body.split()) else []
    return next((each.items for each in members if each.key == codec.history_field and each.is_list), [])


def wire_bytes(response: Response, codec: Codec | None, vault: Mapping[str, str]) -> bytes:
    """Returns the response's body, with the secrets that the vault holds put back."""
    if response.body.frames is None:
        return restore_bytes(response.body.data, vault)
    return join_frames([Frame(restore(frame.text, vault), frame.head) for frame in response.body.frames], codec)


def join_frames(frames: list[Frame], codec: Codec | None) -> bytes:
    if codec is None:
        raise RewindError("A stream was recorded through a codec that is not installed.", "Install that plugin.")
    return codec.join(frames)


def read_prompt(call: HttpCall, registry: Registry, *, newest: bool = False) -> Prompt | None:
    """Returns None if no codec understands the request. `newest` may leave out messages that were sent before."""
    request, codec = sent_request(call), codec_of(call, registry)
    if request is None or codec is None:
        return call.prompt if isinstance(call, ModelCall) else None
    body = request.body.newest() if newest else request.body
    shown = replace(request, body=Body(restore_bytes(body.data, {})))
    try:
        prompt = codec.read_request(shown)
        _flatten(request for message in prompt.messages for request in message.tool_calls)
        return prompt
    except Exception:  # The call can still be replayed, and shown as bytes.
        return None


def read_reply(call: HttpCall, registry: Registry) -> Reply | None:
    """Returns None if there was no response, or if no codec understands it."""
    request, codec = sent_request(call), codec_of(call, registry)
    if request is None or codec is None or call.response is None:
        return call.reply if isinstance(call, ModelCall) else None
    response = replace(call.response, body=Body(wire_bytes(call.response, codec, {})))
    request = replace(request, body=request.body.newest())
    try:
        reply = codec.read_response(request, response)
        _flatten(reply.tool_calls)
        return reply
    except Exception as error:
        return Reply(error=f"The {codec.name} codec cannot read this response: {error.__cause__ or error}")


def call_error(call: HttpCall, reply: Reply | None) -> str:
    if reply and reply.error:
        return reply.error
    if call.error:
        return call.error.message or call.error.type or "failed"
    if call.response and call.response.status >= 400:
        return f"HTTP {call.response.status}"
    return _BROKEN_ENDINGS.get(call.end, "")


def _flatten(requests: Iterable[ToolRequest]) -> None:
    """Arguments that are nested too deeply become text, as invalid ones do."""
    for request in requests:
        if jsonio.is_too_deep(request.args):
            request.args = jsonio.dumps(request.args).decode()
