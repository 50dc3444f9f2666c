"""Keeps a plugin's mistakes away from the rest of the program.

The registry never hands out a plugin's own object. It hands out a stand-in, whose attributes were read and checked
once, and whose methods call the plugin's. If such a method fails, the stand-in uses a safe result where there is one.
Otherwise it raises an error that names the plugin, and only the work that needs this plugin fails.
"""

from collections.abc import Callable, Iterable, Iterator
from copy import copy
from functools import partial
from types import FunctionType, UnionType
from typing import Any, get_args, get_origin

import msgspec

from agentrewind_cli.engine.interfaces import Codec, Noise, Preset, Provider, Scorer
from agentrewind_cli.errors import RewindError, Say
from agentrewind_cli.session.events import Event
from agentrewind_cli.session.loader import Loader
from agentrewind_cli.session.model import Session

_SAFE_RESULTS: dict[object, Callable[..., Any]] = {
    Codec.recognises: lambda *arguments: False,
    Codec.is_final: Codec.is_final,
    Codec.tool_choice: Codec.tool_choice,
    Codec.write_error: Codec.write_error,
    Codec.respell: Codec.respell,
    Codec.with_key_order: Codec.with_key_order,
    Codec.respell_endpoint: Codec.respell_endpoint,
    Codec.tool_results_in: Codec.tool_results_in,
    Codec.has_tool_results: lambda *arguments: False,
    Codec.order_tool_results: Codec.order_tool_results,
    Provider.redirects: lambda *arguments: False,
    Preset.recognises: Preset.recognises,
    Preset.intercept: Preset.intercept,
    Preset.own_files: Preset.own_files,
    Preset.project_entry: Preset.project_entry,
    Preset.user_input: Preset.user_input,
}
"""What is called in place of a method that has failed. Where a key goes is never guessed."""


class BrokenPlugin(RewindError):
    """A plugin's method raised an exception, or returned a value of the wrong type."""

    def __init__(self, plugin: str, method: str, error: BaseException) -> None:
        problem = f"The plugin {plugin!r} is broken: its `{method}` failed with {error!r}."
        super().__init__(problem, f"Its author can run `agentrewind plugins check {plugin}`.")


def checked_attributes(plugin: object, interface: type) -> dict[str, Any]:
    """Returns the attributes that the interface declares, or raises an error for one that is not valid."""
    attributes = {}
    for name, kind in interface.__annotations__.items():
        try:
            value = attributes[name] = msgspec.convert(getattr(plugin, name), kind)
        except msgspec.ValidationError as error:
            raise TypeError(f"its `{name}` has the wrong type: {error}") from None
        if name.endswith("variables") and ("=" in "".join(value) or "\\x00" in repr(value)):
            raise ValueError(f"its `{name}` has a variable that no environment can hold")
        if isinstance(value, Noise):
            from agentrewind_cli.engine.matching.shapes import check_rules

            check_rules(msgspec.convert(msgspec.structs.asdict(value), Noise))
    return attributes


def stand_in(plugin: Any, interface: type, say: Say, is_built_in: bool) -> Any:
    """Returns an instance of the interface that has the plugin's attributes and calls its methods."""
    if is_built_in:  # Our tests check these, which saves the time in every run.
        members = {name: getattr(plugin, name) for name in interface.__annotations__}
    else:
        members = checked_attributes(plugin, interface)
    for name, method in vars(interface).items():
        if isinstance(method, FunctionType) and getattr(getattr(plugin, name), "__func__", None) is not method:
            members[name] = _isolated(plugin, method, say, is_reported_by_caller=interface in (Loader, Scorer))
    if not is_built_in and interface is Loader and (load := members.get("load")):
        members["load"] = lambda *arguments, **options: map(_checking_events, load(*arguments, **options))
    return type(type(plugin).__name__, (interface,), members)()


def command_stand_in(command: Any) -> Any:
    """Returns a copy of a click command, whose unexpected exceptions name the plugin and not agentrewind."""

    def invoke(context: object) -> Any:
        try:
            return command.invoke(context)
        except Exception as error:
            is_clicks = any(base.__module__.startswith("click.") for base in type(error).__mro__)
            if is_clicks or isinstance(error, RewindError | OSError):
                raise
            problem = f"The plugin {command.name!r} is broken: it failed with {error!r}."
            raise RewindError(problem, "Set AGENTREWIND_DEBUG=1 to see where.") from error

    isolated = copy(command)
    isolated.invoke = invoke
    return isolated


def _checking_events(session: Session) -> Session:
    """A wrong type in an event must fail while its loader is known, and before `import` has stored it."""
    read = session.events

    def events() -> Iterator[Event]:
        for event in _each_checked(read(), Event):
            plain = msgspec.to_builtins(event, enc_hook=lambda body: None)
            msgspec.convert(plain, type(event), dec_hook=lambda kind, value: kind())
            yield event

    session.events = events  # type: ignore[method-assign]
    return session


def _isolated(plugin: Any, method: FunctionType, say: Say, *, is_reported_by_caller: bool) -> Callable[..., Any]:
    name, safe_result, check = method.__name__, _SAFE_RESULTS.get(method), _result_check(method)

    def call(self: Any, *arguments: Any, **options: Any) -> Any:
        try:
            return check(getattr(plugin, name)(*arguments, **options))
        except (Exception, SystemExit) as error:
            if safe_result:
                say(f"{BrokenPlugin(self.name, name, error).message} agentrewind goes on without it.")
                return safe_result(self, *arguments, **options)
            is_expected = isinstance(error, RewindError | MemoryError | RecursionError)
            is_optional = method is Codec.write_request and isinstance(error, NotImplementedError)
            if is_expected or is_optional or (is_reported_by_caller and isinstance(error, Exception)):
                raise
            if method in (Codec.read_request, Codec.read_response):  # The caller goes on without the reading.
                say(BrokenPlugin(self.name, name, error).message)
            raise BrokenPlugin(self.name, name, error) from error

    return call


def _result_check(method: FunctionType) -> Callable[[Any], Any]:
    """Returns a function that checks a result against the type that the interface's method is annotated with."""
    kind = method.__annotations__["return"]
    container: object = get_origin(kind)
    if kind is bool:
        return bool
    if container is Iterable:
        return partial(_each_checked, kind=get_args(kind)[0])
    if container is list:
        item = get_args(kind)[0]
        return lambda result: list(_each_checked(result, get_origin(item) or item))
    if method is Scorer.score:  # Its caller checks the score, as it does for every kind of scorer.
        return lambda result: result
    if container is UnionType:
        return partial(_checked, kind=kind)
    return partial(msgspec.convert, type=kind) if container else partial(_checked, kind=kind)


def _checked(result: Any, kind: type) -> Any:
    if not isinstance(result, kind):
        raise TypeError(f"it gave a {type(result).__name__} in place of a {getattr(kind, '__name__', kind)}")
    return result


def _each_checked(results: Iterable[Any] | None, kind: type) -> Iterator[Any]:
    try:
        yield from (_checked(result, kind) for result in results or ())
    except SystemExit as error:
        raise RuntimeError(repr(error)) from error
