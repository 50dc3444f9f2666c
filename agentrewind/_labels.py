"""Sites and lanes. A site names a place in the program, and a lane names one line of concurrent work."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar, cast

from agentrewind import _propagation
from agentrewind._scope import OUTERMOST, CallContext, current, run_url

_F = TypeVar("_F", bound=Callable[..., Any])


class Label:
    """A label is a context manager and a decorator. It holds no state, so tasks and threads may share one."""

    def __init__(self, change: Callable[[CallContext], CallContext]) -> None:
        self._change = change

    def __enter__(self) -> None:
        if run_url():
            _propagation.install()
        context = current.get()
        current.set(self._change(context)._replace(outer=context))

    def __exit__(self, *error: object) -> None:
        current.set(current.get().outer or OUTERMOST)

    async def __aenter__(self) -> None:
        self.__enter__()

    async def __aexit__(self, *error: object) -> None:
        self.__exit__()

    def __call__(self, function: _F) -> _F:
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise TypeError("A site or lane cannot decorate a generator. Use `with` around the calls inside it.")

        def labelled(*args: Any, **kwargs: Any) -> Any:
            with self:
                return function(*args, **kwargs)

        async def labelled_async(*args: Any, **kwargs: Any) -> Any:
            with self:
                return await function(*args, **kwargs)

        wrapper = labelled_async if inspect.iscoroutinefunction(function) else labelled
        return cast(_F, functools.wraps(function)(wrapper))


def site(name: str) -> Label:
    """Names the model calls, draws and checkpoints made inside it, for `inspect`, drift reports and `fork --site`."""
    if not isinstance(name, str):
        raise TypeError('A site needs a name, as in site("classify").')
    return Label(lambda context: context._replace(site=name))


def lane(name: str | int) -> Label:
    """Names one line of concurrent work, so that equal requests in two lanes each get their own answer."""
    if not isinstance(name, str | int):
        raise TypeError('A lane needs a name, as in lane("worker-1").')
    return Label(lambda context: context._replace(lane=f"{context.lane}/{name}" if context.lane else str(name)))


def headers() -> dict[str, str]:
    """Returns the current site, lane and tool as HTTP headers, for a client that does not get them by itself."""
    return current.get().headers() if run_url() else {}
