"""Options that several commands share. This module has the tools for declaring them."""

import functools
import inspect
import math
from collections.abc import Callable
from typing import Any, cast

import click

Callback = Callable[..., Any]
Decorator = Callable[[Callback], Callback]


def gathered(*options: Decorator, **builders: Callable[..., Any]) -> Decorator:
    """Returns one decorator that adds all the `options` to a command, and combines their values.

    Each builder is a struct or a function. It takes the values that have the names of its parameters, and the command
    gets its result in their place. A value of None is not passed on, so the builder's own default applies. Builders run
    from left to right, and after those of the decorators above. So one builder can take the result of another.
    """

    def add(callback: Callback) -> Callback:
        @functools.wraps(callback)
        def command(**values: Any) -> Any:
            for name, build in builders.items():
                taken = {key: values.pop(key, None) for key in inspect.signature(build).parameters}
                values[name] = build(**{key: value for key, value in taken.items() if value is not None})
            return callback(**values)

        return functools.reduce(lambda inner, option: option(inner), reversed(options), cast(Callback, command))

    return add


class Number(click.FloatRange):
    """A numeric option. It refuses `nan`, which click's own type accepts although it passes every range check."""

    name = "number"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        number = super().convert(value, param, ctx)
        return number if math.isfinite(number) else self.fail(f"{value} is not a finite number.", param, ctx)

    def _describe_range(self) -> str:
        return "" if self.min is None else super()._describe_range()
