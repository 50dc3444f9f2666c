"""What `hooks` prints."""

from agentrewind_cli.views.terminal import count_of, print_styled, print_table
from agentrewind_cli.workspace.hooks.hooked import lacking_in_words
from agentrewind_cli.workspace.hooks.installing import HooksChange
from agentrewind_cli.workspace.hooks.status import HooksStatus, Installation


def print_change(change: HooksChange, what: str) -> None:
    print_styled(f"{what} {change.file}.")
    for note in change.notes:
        print_styled(note)


def print_status(status: HooksStatus) -> None:
    rows = ([each.agent, each.scope, _state(each), each.file] for each in status.hooks)
    print_table(["agent", "scope", "state", "file"], rows)
    for problem in filter(None, (each.problem for each in status.hooks)):
        print_styled((problem, "red"))
    for log in status.logs:
        print_styled(f"\nThe {log.agent} log ", (log.id, "bold"), f" has {count_of(log.snapshots, 'snapshot')}.")
        for line in lacking_in_words({each.step: each.reason for each in log.lacking}):
            print_styled((f"  {line}", "yellow"))


def _state(installation: Installation) -> str:
    if installation.problem:
        return "broken"
    return "installed" if installation.installed else "not installed"
