"""What the JSON formats share."""

from collections.abc import Mapping
from typing import Any, TypeVar

from agentrewind_cli.analysis.tool_kinds import classified
from agentrewind_cli.session import jsonio
from agentrewind_cli.session.events import Request, ToolCall
from agentrewind_cli.session.placeholders import restore_bytes

_T = TypeVar("_T")
Json = dict[str, Any]


def by_endpoint(request: Request, choices: Mapping[str, _T]) -> _T | None:
    """Other tools tell an API by the end of its path, whichever of our codecs reads it."""
    return next((choice for end, choice in choices.items() if request.endpoint.rstrip("/").endswith(end)), None)


def present(**fields: Any) -> Json:
    """Those that have a value. Zero and false are values."""
    return {name: value for name, value in fields.items() if value not in (None, "", [], {})}


def beyond_arguments(call: ToolCall) -> Json:
    """What the source knew of a call and its name and arguments do not show, under a key that our loaders read."""
    guess = classified(ToolCall(name=call.name, args=call.args))
    if (guess.category, guess.command, guess.by_user) == (call.category, call.command, call.by_user):
        return {}
    return {"agentrewind": present(category=call.category, command=call.command, byUser=call.by_user or None)}


def body_of(request: Request) -> Json:
    """With its placeholders in their plain form. Empty unless it is an object."""
    body = jsonio.try_loads(restore_bytes(request.body.data, {}))
    return body if isinstance(body, dict) else {}
