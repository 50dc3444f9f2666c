"""One spelling for each request to Gemini, which reads JSON by the rules of protocol buffers."""

import re
from typing import Any

from agentrewind_plugins.codecs.spelling import each, stated
from agentrewind_plugins.values import Json

_DATA = (
    *("args", "response", "labels", "default", "example", "partMetadata"),
    *("parametersJsonSchema", "responseJsonSchema"),
)
"""What these fields hold is the program's own, so its keys and nulls count."""
_SCHEMAS_BY_NAME = ("properties", "defs", "$defs")
_LISTS = ("contents", "parts", "tools", "functionDeclarations", "safetySettings")
"""One object may stand for a list of one."""
_BYTES = ("data", "thoughtSignature")
_DEFAULTS = {
    **{name: [] for name in ("tools", "safetySettings", "stopSequences", "required")},
    **{name: {} for name in ("generationConfig", "toolConfig", "functionCallingConfig")},
    "candidateCount": 1,
    "responseMimeType": "text/plain",
    "role": "user",
    "thought": False,
    # This signature only switches a check off. It is "skip_thought_signature_validator" in base64.
    "thoughtSignature": "c2tpcF90aG91Z2h0X3NpZ25hdHVyZV92YWxpZGF0b3I",
}


def request(body: Json) -> Any:
    # The role of a system instruction is not read.
    return stated(_message(body), systemInstruction=lambda turn: stated(turn, role=lambda role: None))


def _message(fields: Any) -> Any:
    if not isinstance(fields, dict):
        return fields
    named = {re.sub(r"(?<=[a-z])_([a-z])", lambda gap: gap[1].upper(), key): value for key, value in fields.items()}
    if len(named) < len(fields):
        return fields
    data = {name: value for name, value in named.items() if name in _DATA}
    return stated({name: _field(name, value) for name, value in named.items() if name not in data}, _DEFAULTS) | data


def _field(name: str, value: Any) -> Any:
    if isinstance(value, str):
        if name in _BYTES and re.fullmatch(r"[A-Za-z0-9+/_-]*=*", value):
            return value.replace("-", "+").replace("_", "/").rstrip("=")
        return value.upper() if name == "type" else value
    if not isinstance(value, dict):
        return each(_message)(value)
    if name in _SCHEMAS_BY_NAME:
        return {key: _message(schema) for key, schema in value.items()}
    if name == "functionCallingConfig":
        return stated(_message(value), {"mode": "AUTO"})
    return [_message(value)] if name in _LISTS else _message(value)
