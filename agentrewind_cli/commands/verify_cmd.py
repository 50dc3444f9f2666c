import re
from pathlib import Path

import click
import msgspec

from agentrewind_cli.commands.flags import gathered, running
from agentrewind_cli.commands.flags.sessions import cluster_named, executor_option, json_option, store_option
from agentrewind_cli.errors import EXIT_CHECK_FAILED, EXIT_USAGE, RewindError
from agentrewind_cli.explore.verify.check import VerifyJob
from agentrewind_cli.explore.verify.selection import select
from agentrewind_cli.explore.verify.suite import run_suite
from agentrewind_cli.progress import counted
from agentrewind_cli.run.planning import ReplayOptions
from agentrewind_cli.store.selectors import finder
from agentrewind_cli.views import verification
from agentrewind_cli.views.questions import confirm_rerun
from agentrewind_cli.views.terminal import print_json, say


def _shard(context: click.Context, parameter: click.Parameter, text: str) -> tuple[int, int]:
    if not (found := re.fullmatch(r"(\d+)/(\d+)", text)) or not 1 <= int(found[1]) <= int(found[2]):
        raise RewindError(f"{text!r} is not a shard.", "Write I/N with I from 1 to N, as in --shard 2/4.")
    return int(found[1]), int(found[2])


@click.command("verify", cls=running.RunsProgram)
@click.argument("selectors", metavar="[SESSION|STORE...]", nargs=-1)
@click.option("--tag", "tags", metavar="TAG", multiple=True, help="Only sessions with one of these tags.")
@click.option("--shard", default="1/1", metavar="I/N", callback=_shard, help="Run only part I of N, counting from 1.")
@click.option("-j", "--jobs", type=click.IntRange(min=1), metavar="N", help="Sessions at once.  [default: one per CPU]")
@click.option(
    "--timeout",
    "time_limit",
    type=click.FloatRange(min=0, min_open=True),
    default=600,
    metavar="SECONDS",
    help="The time limit of each session.  [default: 600]",
)
@click.option(
    "--stdout/--no-stdout",
    "compares_stdout",
    default=None,
    help="Require the recorded standard output, or do not.  [default: where it was recorded]",
)
@click.option("--junit", type=click.Path(dir_okay=False, path_type=Path), metavar="FILE", help="Write JUnit XML.")
@click.option("--update", is_flag=True, help="Record changed sessions again, live. Each is replaced only on success.")
@click.option("--redact", metavar="REGEX", multiple=True, help="With --update, treat matching text as a secret too.")
@running.max_calls_option
@executor_option
@running.replaying_options
@running.report_option
@running.upstream_option
@running.rerun_options
@store_option
@json_option
@gathered(replay=ReplayOptions, command=lambda program: program, job=VerifyJob)
def command(
    selectors: tuple[str, ...],
    job: VerifyJob,
    tags: tuple[str, ...],
    shard: tuple[int, int],
    jobs: int | None,
    junit: Path | None,
    executor: str | None,
    report: Path | None,
    yes: bool,
    store: str | None,
    as_json: bool,
) -> int:
    """Replay recordings as regression tests. By default, all in the store.

    A session passes if it is valid, has steps, replays without drift, and exits and prints as it did. Exits with 1 if
    a session fails, or if there is no session.
    """
    if job.replay.drift == "passthrough":
        raise RewindError(
            "A test cannot go live when a call is not in the recording.",
            "Pass --update to record drifted sessions again.",
        )
    if job.max_calls and not job.update:
        raise RewindError("--max-calls limits live calls, and a replay makes none.", "Add --update, or leave it out.")
    if (job.redact or job.replay.upstreams) and not job.update:
        raise RewindError("--redact and --upstream are for new recordings.", "Add --update, or leave them out.")
    running.check_report_path(report)
    everything = select(selectors, finder(store, say), tags, has_command=bool(job.command))
    chosen = everything.shard(*shard)
    verification.say_skipped_sessions(chosen.skipped)
    confirm_rerun(chosen.sessions, job.command, job.replay, yes=yes, is_remote=executor is not None)
    results = []
    suite = run_suite(chosen, job, jobs, say, cluster=cluster_named(executor))
    for result in counted(suite, "Verifying sessions", len(chosen.sessions) + len(chosen.unreadable)):
        results.append(result)
        if not as_json:
            verification.print_result(result)
    found = everything.verification(results)
    say(verification.summary(found) if everything else "There is no session to verify, which counts as a failure.")
    if junit:
        junit.parent.mkdir(parents=True, exist_ok=True)
        junit.write_bytes(verification.junit(found))
    running.write_report(report, msgspec.to_builtins(found))
    if as_json:
        print_json(found)
    if not (job.replay.trust or job.command) and any(session.meta.foreign for session in chosen.sessions):
        return EXIT_USAGE
    return 0 if found.ok else EXIT_CHECK_FAILED
