"""Options shared by the commands that run many forks and score them."""

from collections.abc import Mapping
from typing import Any

import click

from agentrewind_cli.commands.flags import Number, gathered
from agentrewind_cli.commands.flags.running import max_calls_option
from agentrewind_cli.explore.rollouts.trials import Pace
from agentrewind_cli.explore.scorers.scoring import GoalOptions

COUNT = click.IntRange(min=1)


class Named(click.Choice[str]):
    """A choice whose values also have aliases."""

    def __init__(self, choices: tuple[str, ...], aliases: Mapping[str, str]) -> None:
        super().__init__(choices)
        self._aliases = aliases

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> str:
        return super().convert(self._aliases.get(value, value), param, ctx)


goal_options = gathered(
    click.option("--goal-contains", metavar="TEXT", multiple=True, help="An answer has this text, ignoring case."),
    click.option("--goal-regex", metavar="REGEX", multiple=True, help="An answer matches this expression."),
    click.option("--goal-regex-flags", metavar="imsx", default="", help="Flags for --goal-regex."),
    click.option("--goal-json", metavar="PATH=VALUE", multiple=True, help="The JSON of one call has this value."),
    click.option("--goal-tool", metavar="NAME[=JSON]", multiple=True, help="This tool is called with these arguments."),
    click.option("--goal-command", metavar="CMD", multiple=True, help="This command exits with 0 in the last files."),
    click.option("--scorer", metavar="PROGRAM", help="Score each run with a command, .py or .mjs module, or plugin."),
    click.option("--judge", metavar="RUBRIC", help="Let a model score each run by this text or file."),
    click.option("--judge-model", metavar="MODEL", help="The model that judges.  [default: the recorded model]"),
    click.option("--judge-provider", metavar="NAME", help="The judge's provider.  [default: as for live calls]"),
    click.option(
        "--pass-score",
        "--branch-pass-score",
        "pass_score",
        type=Number(),
        metavar="X",
        help="The score that reaches the goal.  [default: 1]",
    ),
    goals=GoalOptions,
)
concurrency_option = click.option("--concurrency", type=COUNT, metavar="N", help="How many to run at once.")
pace_options = gathered(
    concurrency_option,
    click.option("--retry-attempts", type=COUNT, metavar="N", help="The most attempts at a run if the provider fails."),
    click.option("--retry-base-delay-ms", type=Number(min=0), metavar="MS", help="The pause before the first retry."),
    click.option("--rate-limit", type=Number(min=0, min_open=True), metavar="X", help="Start at most X runs a second."),
    click.option(
        "--timeout",
        type=Number(min=0, min_open=True),
        metavar="SECONDS",
        help="The time limit of each run, goal command and scorer.  [default: 600]",
    ),
    max_calls_option,
    pace=Pace,
)
