"""Says which requests cost tokens, and how many. This includes requests that no codec reads."""

from typing import Any

import msgspec

from agentrewind_cli.engine.reading import read_reply, sent_request
from agentrewind_cli.engine.registry import Registry
from agentrewind_cli.patterns import lazy_pattern
from agentrewind_cli.session.events import Event, HttpCall, ModelCall, Usage
from agentrewind_cli.session.placeholders import restore

_BYTES_PER_TOKEN = 4
_MOST_TOKENS = 2**53
_MODEL_IN_PATH = lazy_pattern(r"/(?:models?|deployments)/([^/:]+)[/:]")
_FORM_UPLOAD = lazy_pattern(r"/(audio/(transcriptions|translations)|images/(edits|variations))$")
_FREE = lazy_pattern(r"(?i)(count[-_]?tokens|input_tokens|tokenize)$")
_INPUT = ("prompt_tokens", "input_tokens", "promptTokenCount", "total_tokens")
_OUTPUT = ("completion_tokens", "output_tokens", "candidatesTokenCount")


class _Stated(msgspec.Struct):
    """The fields in which APIs state their token counts. The rest of a response is skipped without parsing."""

    usage: Any = None
    usage_metadata: Any = msgspec.field(default=None, name="usageMetadata")
    meta: Any = None
    input_text_tokens: Any = msgspec.field(default=None, name="inputTextTokenCount")
    prompt_eval_count: Any = None
    eval_count: Any = None


def uses_model(event: Event) -> bool:
    """Returns whether this is a model call, or another request that names a model, such as an embedding."""
    if isinstance(event, ModelCall):
        return True
    request = sent_request(event) if isinstance(event, HttpCall) else None
    if request is None or request.method != "POST" or _FREE.search(request.endpoint):
        return False
    return bool(_FORM_UPLOAD.search(request.endpoint) or _model_of(event))


def stated_usage(call: HttpCall) -> tuple[str, Usage | None]:
    """Returns the model and the token counts of a request that no codec reads."""
    try:
        stated = msgspec.json.decode(call.response.body.data if call.response else b"", type=_Stated)
    except (ValueError, RecursionError):
        return _model_of(call), None
    billed = stated.meta.get("billed_units") if isinstance(stated.meta, dict) else None
    counts = next((each for each in (stated.usage, stated.usage_metadata, billed) if isinstance(each, dict)), {})
    input_tokens = _first_count(*map(counts.get, _INPUT), stated.input_text_tokens, stated.prompt_eval_count)
    output_tokens = _first_count(*map(counts.get, _OUTPUT), stated.eval_count)
    if input_tokens is None and output_tokens is None:
        return _model_of(call), None
    sent = counts.get("input_tokens_details") or counts.get("input_token_details")
    made = counts.get("output_tokens_details")
    return _model_of(call), Usage(
        input_tokens=input_tokens,
        output_tokens=output_tokens or 0,
        input_audio_tokens=_detail(sent, "audio_tokens"),
        input_image_tokens=_detail(sent, "image_tokens"),
        output_image_tokens=_detail(made, "image_tokens"),
    )


def _detail(details: Any, name: str) -> int:
    return (_first_count(details.get(name)) or 0) if isinstance(details, dict) else 0


def tokens_of(call: HttpCall, registry: Registry) -> int:
    """Returns the tokens that count against a budget. They are estimated if the provider states none."""
    if not uses_model(call) or call.end == "unreachable" or (call.response and call.response.status >= 400):
        return 0
    reply = read_reply(call, registry)
    usage = reply.usage if reply else stated_usage(call)[1]
    if usage and (usage.input_tokens or usage.output_tokens):
        return (usage.input_tokens or 0) + (usage.output_tokens or 0)
    answer = [reply.text, reply.reasoning, *(str(asked.args) for asked in reply.tool_calls)] if reply else []
    return request_tokens(call) + sum(map(len, answer)) // _BYTES_PER_TOKEN


def request_tokens(call: HttpCall) -> int:
    """Returns an estimate from the size of the body."""
    request = sent_request(call)
    return len(request.body.data) // _BYTES_PER_TOKEN if request else 0


def _model_of(event: Event) -> str:
    if not isinstance(event, HttpCall) or (request := sent_request(event)) is None:
        return ""
    named = request.body.outline().get("model")
    if not isinstance(named, str):
        named = found[1] if (found := _MODEL_IN_PATH.search(request.endpoint)) else ""
    return restore(named, {})


def _first_count(*values: Any) -> int | None:
    return next((value for value in values if type(value) is int and 0 <= value <= _MOST_TOKENS), None)
