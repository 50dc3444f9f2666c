"""Each keyword argument of the SDK is a flag of the command, and reaches a field of its options."""

import typing

import msgspec
import pytest

import agentrewind
from agentrewind_cli.commands.table import load_command
from agentrewind_cli.explore.bisect.bisecting import BisectOptions
from agentrewind_cli.explore.compare import CompareOptions
from agentrewind_cli.explore.fork.options import ForkOptions
from agentrewind_cli.explore.search.searching import SearchOptions

OPTIONS = {"fork": ForkOptions, "search": SearchOptions, "bisect": BisectOptions, "compare": CompareOptions}
REPEATED = {"models": "model", "appended": "append_system", "replaced": "replace", "said": "say"}


def field_names(kind):
    for field in msgspec.structs.fields(kind):
        is_nested = isinstance(field.type, type) and issubclass(field.type, msgspec.Struct)
        yield from field_names(field.type) if is_nested else [field.name]


@pytest.mark.parametrize("name", OPTIONS)
def test_the_keywords_are_the_flags_that_are_fields(name):
    [keywords] = typing.get_args(getattr(agentrewind, name).__annotations__["options"])
    flags = {REPEATED.get(each.name, each.name) for each in load_command(name).params}
    fields = set(field_names(OPTIONS[name])) - {"actions"}

    assert keywords.__annotations__.keys() - {"yes"} == flags & fields
