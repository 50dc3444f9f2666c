"""The type of a numeric option. click's own takes `nan`, with which no comparison ever fails."""

import math
from typing import Any

import click


class Number(click.FloatRange):
    name = "number"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        number = super().convert(value, param, ctx)
        return number if math.isfinite(number) else self.fail(f"{value} is not a finite number.", param, ctx)

    def _describe_range(self) -> str:
        return "" if self.min is None else super()._describe_range()
