"""Runs the chosen sessions side by side."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed

from agentrewind_cli.explore.verify.check import Check, run_check
from agentrewind_cli.explore.verify.results import Result
from agentrewind_cli.explore.verify.selection import Selection
from agentrewind_cli.explore.verify.update import updated
from agentrewind_cli.gateway.child import stopping_children
from agentrewind_cli.gateway.plan import Say


def run_suite(
    chosen: Selection, check: Check, jobs: int, say: Say, *, update: bool = False, redact: Sequence[str] = ()
) -> Iterator[Result]:
    """Each result as it comes. Live runs take turns, since their tools are real."""
    yield from chosen.unreadable
    drifted = []
    with ThreadPoolExecutor(jobs) as executor, stopping_children():
        pending = {executor.submit(run_check, session, check): session for session in chosen.sessions}
        try:
            for future in as_completed(pending):
                if (result := future.result()).drifts and update:
                    drifted.append((pending[future], result))
                else:
                    yield result
        finally:
            for future in pending:
                future.cancel()
    for session, result in sorted(drifted, key=lambda pair: pair[0].path):
        yield updated(session, result, check, redact, say)
