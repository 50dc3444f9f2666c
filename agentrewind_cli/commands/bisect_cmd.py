from typing import Any

import click

from agentrewind_cli.commands.flags import exploring, running, scoring
from agentrewind_cli.commands.flags.number import Number
from agentrewind_cli.commands.flags.sessions import json_option, open_selected, session_argument
from agentrewind_cli.errors import EXIT_CHECK_FAILED, EXIT_DRIFT
from agentrewind_cli.explore.bisect.bisecting import CONFIDENCE, Bisecting, BisectOptions, Drifted
from agentrewind_cli.explore.fork.options import ForkOptions
from agentrewind_cli.explore.rollouts.trials import Pace
from agentrewind_cli.explore.scorers.scoring import GoalOptions
from agentrewind_cli.store.folder import Store
from agentrewind_cli.views import bisection, forks
from agentrewind_cli.views.questions import confirm_rerun
from agentrewind_cli.views.terminal import print_json, say


@click.command("bisect", cls=running.RunsProgram)
@scoring.goal_options
@click.option(
    "--confidence",
    type=Number(0, 1, min_open=True, max_open=True),
    default=CONFIDENCE,
    metavar="P",
    help=f"Stop once a verdict is this likely.  [default: {CONFIDENCE}]",
)
@click.option(
    "--max-forks", type=scoring.COUNT, metavar="N", help="Stop after N forks.  [default: 48; more for long runs]"
)
@click.option("--repeats", type=scoring.COUNT, default=1, metavar="N", help="The least number of forks at a step.")
@exploring.system_options
@exploring.model_option
@exploring.tool_miss_option
@scoring.pace_options
@exploring.live_options
@running.consent_options
@session_argument
@json_option
def command(
    selector: str | None,
    program: list[str],
    goals: GoalOptions,
    pace: Pace,
    confidence: float,
    max_forks: int | None,
    repeats: int,
    yes: bool,
    store: str | None,
    session_id: str | None,
    pick: int | None,
    as_json: bool,
    **choices: Any,
) -> int:
    """Find the model call that cost a run its goal: the last one from which going live still reaches it.

    Exits with 1 if it is unsure, if the recording meets the goal or if no fork does, and with 3 on drift.
    """
    session = open_selected(selector, store, session_id, pick)
    name = running.name_of(session, selector)
    fork = ForkOptions(command=program, **choices)
    options = BisectOptions(
        fork=fork, goals=goals, pace=pace, confidence=confidence, max_forks=max_forks, repeats=repeats
    )
    bisecting = Bisecting(session, Store.find(store), options, say)
    forks.say_changes(bisecting.forking)
    confirm_rerun([session], yes=yes)
    try:
        found = bisecting.run(bisection.say_probe)
    except Drifted as error:
        forks.say_prefix_drift(error.drifts, name, None)
        return EXIT_DRIFT
    found.next_commands = bisection.next_commands(found, name)
    print_json(found) if as_json else bisection.print_verdict(found)
    return 0 if found.ok else EXIT_CHECK_FAILED
