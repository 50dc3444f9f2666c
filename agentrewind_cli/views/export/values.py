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
    """Choose by the end of the request's path. Other tools recognise an API this way, whatever our codecs do."""
    return next((choice for end, choice in choices.items() if request.endpoint.rstrip("/").endswith(end)), None)


def present(**fields: Any) -> Json:
    """The fields that have a value. Zero and false are values."""
    return {name: value for name, value in fields.items() if value not in (None, "", [], {})}


def arguments_object(args: Any, key: str) -> Json:
    """A tool's arguments for a format that requires an object. Any other value is put under `key`."""
    if args is None:
        return {}
    return args if isinstance(args, dict) else {key: args}


def beyond_arguments(call: ToolCall) -> Json:
    """The facts about a call that cannot be guessed from its name and arguments, under a key for our loaders."""
    guess = classified(ToolCall(name=call.name, args=call.args))
    if (guess.category, guess.command, guess.by_user) == (call.category, call.command, call.by_user):
        return {}
    return {"agentrewind": present(category=call.category, command=call.command, byUser=call.by_user or None)}


def body_of(request: Request) -> Json:
    """The JSON body, with placeholders in their plain form. It is empty if the body is not an object."""
    body = jsonio.try_loads(restore_bytes(request.body.data, {}))
    return body if isinstance(body, dict) else {}
