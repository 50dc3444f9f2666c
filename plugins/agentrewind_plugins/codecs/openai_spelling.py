"""One spelling for each request to Chat Completions and to Responses."""

import re
from typing import Any

from agentrewind.plugin import as_object, as_text
from agentrewind_plugins.codecs.spelling import each, json_arguments, plain_text, stated
from agentrewind_plugins.values import Json

_OWN_MODEL = r"gpt-\d|o\d|chatgpt-"
_SAMPLING = {"temperature": 1, "top_p": 1, "frequency_penalty": 0, "presence_penalty": 0}
"""These are the defaults of OpenAI's models only. Other hosts take theirs from the model."""
_SHARED = {"stream": False, "stream_options": {}, "tools": [], "parallel_tool_calls": True, "service_tier": "auto"}
_CHAT = {"n": 1, "logprobs": False, "logit_bias": {}, "stop": [], "store": False, "response_format": {"type": "text"}}
_RESPONSES = {"store": True, "background": False, "include": [], "truncation": "disabled", "text": {}, "reasoning": {}}


def chat(body: Json) -> Any:
    return stated(
        body,
        _defaults(body) | _CHAT,
        messages=each(_message),
        tools=each(lambda tool: stated(tool, function=_declaration)),
        stop=lambda stop: [stop] if isinstance(stop, str) else stop,
        stream_options=lambda options: stated(options, {"include_usage": False}),
        response_format=lambda form: stated(form, json_schema=_declaration),
    )


def responses(body: Json) -> Any:
    return stated(
        body,
        _defaults(body) | _RESPONSES,
        input=lambda given: [{"role": "user", "content": given}] if isinstance(given, str) else each(_item)(given),
        tools=each(stated),
        text=lambda text: stated(text, {"format": {"type": "text"}}, format=stated),
        reasoning=stated,
    )


def _defaults(body: Json) -> Json:
    sampling = _SAMPLING if re.match(_OWN_MODEL, as_text(body, "model")) else {}
    return _SHARED | sampling | {"tool_choice": "auto" if body.get("tools") else "none"}


def _declaration(declaration: Any) -> Any:
    return stated(declaration, {"strict": False})


def _message(message: Any) -> Any:
    beside_calls = {"content": ""} if as_object(message).get("tool_calls") else {}
    return stated(
        message,
        {"tool_calls": [], "annotations": [], **beside_calls},
        content=lambda content: plain_text(each(_chat_part)(content)),
        tool_calls=each(_tool_call),
        function_call=_function,
    )


def _chat_part(part: Any) -> Any:
    return stated(part, image_url=lambda image: stated(image, {"detail": "auto"}))


def _tool_call(call: Any) -> Any:
    # Some SDKs send back the index that the call had in its stream.
    return stated(call, {"type": "function"}, function=_function, index=lambda index: None)


def _function(function: Any) -> Any:
    return stated(function, arguments=json_arguments)


def _item(item: Any) -> Any:
    kind = "output_text" if as_text(item, "role") == "assistant" else "input_text"

    def content(parts: Any) -> Any:
        defaults = {"annotations": [], "logprobs": [], "detail": "auto"}
        return plain_text(each(lambda part: stated(part, defaults))(parts), kind)

    defaults = {"type": "message", "status": "completed"}
    return stated(item, defaults, content=content, output=content, arguments=json_arguments)
