"""Sites and lanes: names for a place in the program, and for a branch of concurrent work."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar, cast

from agentrewind import _propagation
from agentrewind._scope import OUTERMOST, CallContext, current, run_url

_F = TypeVar("_F", bound=Callable[..., Any])


class Label:
    """A context manager and a decorator. It holds no state, so tasks and threads may share one."""

    def __init__(self, change: Callable[[CallContext], CallContext]) -> None:
        self._change = change

    def __enter__(self) -> None:
        if run_url():
            _propagation.install()
        scope = current.get()
        current.set(self._change(scope)._replace(outer=scope))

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

        return cast(
            _F, functools.wraps(function)(labelled_async if inspect.iscoroutinefunction(function) else labelled)
        )


def site(name: str) -> Label:
    """Names the model calls, draws and checkpoints made inside it, for `inspect`, drift reports and `fork --site`."""
    if not isinstance(name, str):
        raise TypeError('A site needs a name, as in site("classify").')
    return Label(lambda scope: scope._replace(site=name))


def lane(name: str | int) -> Label:
    """Names one branch of concurrent work, so that equal requests of two branches each get their own answer."""
    if not isinstance(name, str | int):
        raise TypeError('A lane needs a name, as in lane("worker-1").')
    return Label(lambda scope: scope._replace(lane=f"{scope.lane}/{name}" if scope.lane else str(name)))


def headers() -> dict[str, str]:
    """The current site, lane and tool, for an HTTP client that does not get them by itself. Empty outside a run."""
    return current.get().headers() if run_url() else {}
