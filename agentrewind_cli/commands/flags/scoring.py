"""Options shared by the commands that run many forks and score them."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import click
from msgspec import Struct

from agentrewind_cli.commands.flags.exploring import Callback
from agentrewind_cli.commands.flags.number import Number
from agentrewind_cli.commands.flags.running import max_calls_option, stacked
from agentrewind_cli.explore.rollouts.trials import Pace
from agentrewind_cli.explore.scorers.scoring import GoalOptions

COUNT = click.IntRange(min=1)


class Named(click.Choice[str]):
    """A choice that has other spellings."""

    def __init__(self, choices: tuple[str, ...], aliases: Mapping[str, str]) -> None:
        super().__init__(choices)
        self._aliases = aliases

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> str:
        return super().convert(self._aliases.get(value, value), param, ctx)


def gathered(
    parameter: str, kind: type[Struct], *options: Callable[[Callback], Callback]
) -> Callable[[Callback], Callback]:
    """Adds options that the command gets as one value: a `kind`, whose fields have their names."""

    def add(callback: Callback) -> Callback:
        @functools.wraps(callback)
        def with_struct(**rest: Any) -> int:
            given = {name: rest.pop(name) for name in kind.__struct_fields__}
            return callback(**rest, **{parameter: kind(**given)})

        return stacked(*options)(with_struct)

    return add


goal_options = gathered(
    "goals",
    GoalOptions,
    click.option("--goal-contains", metavar="TEXT", multiple=True, help="An answer has this text, in any case."),
    click.option("--goal-regex", metavar="REGEX", multiple=True, help="An answer matches."),
    click.option("--goal-regex-flags", metavar="imsx", default="", help="Flags for --goal-regex."),
    click.option("--goal-json", metavar="PATH=VALUE", multiple=True, help="The JSON of one call has this value."),
    click.option(
        "--goal-tool", metavar="NAME[=JSON]", multiple=True, help="This tool is called, with these arguments."
    ),
    click.option(
        "--scorer", metavar="PROGRAM", help="A command, a .py or .mjs module, or a plugin, that gives a score."
    ),
    click.option("--judge", metavar="RUBRIC", help="Have a model score each run. A text or a file."),
    click.option("--judge-model", metavar="MODEL", help="The judge.  [default: the recorded model]"),
    click.option("--judge-provider", metavar="NAME", help="Its provider.  [default: that of the live calls]"),
    click.option(
        "--pass-score",
        "--branch-pass-score",
        "pass_score",
        type=Number(),
        metavar="X",
        help="The score that reaches the goal.  [default: 1]",
    ),
)
concurrency_option = click.option("--concurrency", type=COUNT, default=1, metavar="N", help="How many to run at once.")
pace_options = gathered(
    "pace",
    Pace,
    concurrency_option,
    click.option("--retry-attempts", type=COUNT, default=1, metavar="N", help="Tries in all, where a provider fails."),
    click.option("--retry-base-delay-ms", type=Number(min=0), default=100, metavar="MS", help="The first pause."),
    click.option("--rate-limit", type=Number(min=0, min_open=True), metavar="X", help="Start at most X runs a second."),
    click.option(
        "--timeout",
        type=Number(min=0, min_open=True),
        default=600,
        metavar="SECONDS",
        help="The time limit of each run, and of a scorer.  [default: 600]",
    ),
    max_calls_option,
)
