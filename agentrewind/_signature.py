"""What identifies a tool's call: its arguments by name, however they were passed."""

import inspect
from collections.abc import Callable, Collection
from typing import Any

from agentrewind._receivers import Receiver, receiver_of
from agentrewind._values.encoding import describe

_SELF = "self"
_RECEIVERS = (_SELF, "cls")
_FRAMEWORK_CONTEXTS = {
    ("agents", "RunContextWrapper"),
    ("autogen_core", "CancellationToken"),
    ("langchain_core", "BaseCallbackManager"),
    ("langchain_core", "BaseRunManager"),
    ("langgraph", "ToolRuntime"),
    ("mcp", "Context"),
    ("pydantic_ai", "RunContext"),
}
"""By package and class. Frameworks hand these to tools, and they are new in every run."""
_FIX = "Leave it out with @agentrewind.tool(ignore=[NAME]), or call agentrewind.register_serializer for its type."


class Signature:
    def __init__(self, function: Callable[..., Any], name: str, ignore: Collection[str]) -> None:
        self._name = name
        try:
            self._signature = inspect.signature(function)
        except ValueError:  # Some built-in functions have none.
            self._signature = inspect.signature(lambda *args, **kwargs: None)
        parameters = self._signature.parameters
        self._rest = next((key for key, each in parameters.items() if each.kind is each.VAR_KEYWORD), None)
        if not self._rest and (unknown := [key for key in ignore if key not in (*parameters, _SELF)]):
            raise TypeError(f"The tool {name} has no parameter {unknown[0]!r} to ignore.")
        self._ignored = {*ignore, *(key for key in list(parameters)[:1] if key in _RECEIVERS)}
        self._has_receiver = list(parameters)[:1] == [_SELF] and _SELF not in ignore
        self._bound_to = function.__self__ if inspect.ismethod(function) and _SELF not in ignore else None
        # LangChain's context is a plain dict, which only its annotation gives away.
        self._ignored |= {key for key, each in parameters.items() if "RunnableConfig" in str(each.annotation)}

    def arguments(self, url: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, Receiver]:
        try:
            named = self._signature.bind(*args, **kwargs).arguments
        except TypeError:  # The function raises its own error for this, which is recorded like any other.
            named = {"*args": args, **kwargs}
        if self._rest in named and (self._rest in self._ignored or not named[self._rest].keys() & named.keys()):
            rest = named.pop(self._rest)
            named |= {} if self._rest in self._ignored else rest
        kept = {key: value for key, value in named.items() if key not in self._ignored and not _is_context(value)}
        arguments = describe(kept, f"the arguments of the tool {self._name}", _FIX)
        receiver = receiver_of(url, self._name, named.get(_SELF) if self._has_receiver else self._bound_to, kept)
        return arguments if receiver.compared is None else {_SELF: receiver.compared, **arguments}, receiver


def _is_context(value: object) -> bool:
    return any((cls.__module__.partition(".")[0], cls.__name__) in _FRAMEWORK_CONTEXTS for cls in type(value).__mro__)
