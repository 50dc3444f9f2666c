import os
from collections.abc import Iterable
from functools import partial

import click

from agentrewind_cli.analysis.stats.jobs import gather, run_here, run_on_cluster
from agentrewind_cli.commands.flags.many import SessionsChoice, selected, sessions_choice
from agentrewind_cli.commands.flags.sessions import cluster_named, executor_option, json_option, say_skipped
from agentrewind_cli.executors import local_executor
from agentrewind_cli.store.sources import SessionFile
from agentrewind_cli.views.terminal import count_of, print_json, say

_BYTES_PER_WORKER = 20 << 20
_BYTES_TO_OPEN = 50 << 10
"""Opening a session takes as long as reading this much of a log."""


@click.command("stats")
@sessions_choice
@click.option("--no-subagents", is_flag=True, help="Count each file alone, without its sub-agents' files.")
@click.option("--top", type=click.IntRange(min=1), default=10, show_default=True, metavar="N", help="Rows in a table.")
@executor_option
@json_option
def command(no_subagents: bool, top: int, executor: str | None, as_json: bool, which: SessionsChoice) -> None:
    """Count calls, tokens and cost, and find destructive commands and anomalies.

    SESSION may also be a store or a folder of logs. With none, the store and every agent's log on this machine
    are counted. A store includes its rollouts. An event that was replayed, or is in several files, counts once.
    """
    files = selected(which, rollouts=True)
    cluster = cluster_named(executor)
    with local_executor(1 if cluster else min(len(files), _work(files) // _BYTES_PER_WORKER)) as local:
        run = partial(run_on_cluster, cluster) if cluster else partial(run_here, local)
        stats = gather(files, which.within, run, say, subagents=not no_subagents)
    if as_json:
        print_json(stats)
    elif stats.sessions:
        from agentrewind_cli.views.stats import print_stats

        print_stats(stats, top)
    name = stats.by_session[0].id if stats.sessions == 1 else count_of(stats.sessions, "session")
    if not stats.sessions:
        say("No readable session passes these filters.")
    elif not stats.counts.total_events:
        say(f"There is no message and no call in {name}.")
    say_skipped(name, stats.skipped)


def _work(files: Iterable[SessionFile]) -> int:
    return sum(_BYTES_TO_OPEN + (os.path.getsize(each.path) if os.path.isfile(each.path) else 0) for each in files)
