"""The `@tool` decorator, for plain functions, coroutines, generators and async generators."""

import contextlib
import functools
import inspect
import typing
from collections.abc import AsyncGenerator, Callable, Collection, Generator
from typing import Any, TypeVar, cast, overload

from agentrewind._arguments import listed
from agentrewind._calls import Call
from agentrewind._receivers import Receiver, receiver_of
from agentrewind._scope import run_url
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
"""These are pairs of package and class. Frameworks pass such objects to tools, and they differ in every run."""
_FIX = "Leave it out with @agentrewind.tool(ignore=[NAME]), or call agentrewind.register_serializer for its type."


class Signature:
    """Identifies a tool call by its arguments' names and values, whether they were passed by position or by name."""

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
        # LangChain's context is a plain dict, so only its annotation identifies it.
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


_F = TypeVar("_F", bound=Callable[..., Any])
_Function = Callable[..., Any]
_Prepare = Callable[[tuple[Any, ...], dict[str, Any]], Call | None]


@overload
def tool(function: _F, /, *, name: str | None = None, ignore: Collection[str] = ()) -> _F: ...
@overload
def tool(*, name: str | None = None, ignore: Collection[str] = ()) -> Callable[[_F], _F]: ...
def tool(function: _F | None = None, /, *, name: str | None = None, ignore: Collection[str] = ()) -> Any:
    """Records a function's calls, so that a replay gives their results and errors without running it.

    A call matches by its name and its arguments. `name` replaces the function's name, and `ignore` omits arguments.
    Outside a run the function is simply called.
    """
    if function is None:
        return functools.partial(tool, name=name, ignore=ignore)
    if isinstance(function, staticmethod | classmethod):
        return type(function)(tool(function.__func__, name=name, ignore=ignore))
    if not callable(function) or isinstance(function, type):
        fix = "Put it directly on the function, below other decorators; give a name as name=..."
        raise TypeError(f"@agentrewind.tool cannot wrap a {type(function).__name__}. {fix}")
    named = function.func if isinstance(function, functools.partial) else function
    tool_name = name or str(getattr(named, "__name__", type(named).__name__))
    signature = Signature(function, tool_name, listed(ignore))
    wrap = _wrapper_for(function)

    def prepare(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call | None:
        url, streams = run_url(), wrap in (_generator, _async_generator)
        return Call(url, tool_name, *signature.arguments(url, args, kwargs), streams=streams) if url else None

    return cast(_F, _with_metadata(wrap(function, prepare), function))


def _wrapper_for(function: _Function) -> Callable[[_Function, _Prepare], _Function]:
    for code in (function, type(function).__call__):
        if inspect.isasyncgenfunction(code):
            return _async_generator
        if inspect.isgeneratorfunction(code):
            return _generator
        if inspect.iscoroutinefunction(code):
            return _coroutine
    return _plain


def _with_metadata(wrapper: _Function, function: _Function) -> _Function:
    functools.update_wrapper(wrapper, function)
    # Resolve string annotations now. Some frameworks would look them up in this module, and not in the function's.
    with contextlib.suppress(Exception):
        if any(isinstance(annotation, str) for annotation in function.__annotations__.values()):
            wrapper.__annotations__ = typing.get_type_hints(function, include_extras=True)
    return wrapper


def _plain(function: _Function, prepare: _Prepare) -> _Function:
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        if (call := prepare(args, kwargs)) is None:
            return function(*args, **kwargs)
        if not call.begin():
            return call.recorded_result()
        with call.recording_failure():
            with call.inside():
                result = function(*args, **kwargs)
            call.keep_result(result)
        return result

    return wrapper


def _coroutine(function: _Function, prepare: _Prepare) -> _Function:
    async def wrapper(*args: Any, **kwargs: Any) -> Any:
        if (call := prepare(args, kwargs)) is None:
            return await function(*args, **kwargs)
        if not await call.begin_async():
            return call.recorded_result()
        with call.recording_failure():
            with call.inside():
                result = await function(*args, **kwargs)
            call.keep_result(result)
        return result

    return wrapper


def _generator(function: _Function, prepare: _Prepare) -> _Function:
    def wrapper(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        if (call := prepare(args, kwargs)) is None:
            return (yield from function(*args, **kwargs))
        is_live = call.begin()
        with call.recording_failure():
            if is_live:
                return (yield from _live_items(call, function(*args, **kwargs)))
            for item in call.recorded_items():
                _refuse_sent((yield item))
        call.await_stream_end()
        return call.recorded_result()

    return wrapper


def _live_items(call: Call, items: Generator[Any, None, Any]) -> Generator[Any, Any, Any]:
    try:
        while True:
            try:
                with call.inside():
                    item = next(items)
            except StopIteration as stop:
                call.keep_result(stop.value)
                return stop.value
            call.keep_item(item)
            _refuse_sent((yield item))
    finally:
        with call.inside():
            items.close()


def _async_generator(function: _Function, prepare: _Prepare) -> _Function:
    async def wrapper(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        if (call := prepare(args, kwargs)) is None:
            async with contextlib.aclosing(function(*args, **kwargs)) as items:
                resume, value = items.asend, None
                while (item := await _or_end(resume(value))) is not _END:
                    try:
                        resume, value = items.asend, (yield item)
                    except Exception as thrown:
                        resume, value = items.athrow, thrown
            return
        is_live = await call.begin_async()
        with call.recording_failure():
            if is_live:
                async with contextlib.aclosing(_live_items_async(call, function(*args, **kwargs))) as items:
                    async for item in items:
                        _refuse_sent((yield item))
                return
            for item in call.recorded_items():
                _refuse_sent((yield item))
        await call.await_stream_end_async()
        call.recorded_result()

    return wrapper


async def _live_items_async(call: Call, items: AsyncGenerator[Any, None]) -> AsyncGenerator[Any, None]:
    try:
        while True:
            with call.inside():
                item = await anext(items, _END)
            if item is _END:
                call.keep_result(None)
                return
            call.keep_item(item)
            yield item
    finally:
        with call.inside():
            await items.aclose()


_END = object()


async def _or_end(step: typing.Awaitable[Any]) -> Any:
    try:
        return await step
    except StopAsyncIteration:
        return _END


def _refuse_sent(value: object) -> None:
    if value is not None:
        raise TypeError("A value sent into a tool's generator cannot be replayed. Pass it as an argument instead.")
