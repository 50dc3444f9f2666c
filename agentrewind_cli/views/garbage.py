"""What `gc` freed, and what stays."""

import shlex

from agentrewind_cli.views.terminal import count_of, plain
from agentrewind_cli.workspace.garbage import GcReport, Holdings
from agentrewind_cli.workspace.snapshots.limit import LIMIT_VARIABLE


def print_collected(report: GcReport) -> None:
    print(f"{'Would free' if report.dry_run else 'Freed'} {_described(report.freed)}.")
    print(f"{'Would keep' if report.dry_run else 'Kept'} {_described(report.kept)}.")
    if report.kept.snapshot_bytes > report.limit_bytes:
        print(
            f"The snapshots are over their limit of {_size(report.limit_bytes)}. "
            f"Delete sessions that you do not need and run gc again, or raise {LIMIT_VARIABLE}."
        )
    for folder in report.missing:
        sessions = count_of(folder.sessions, "session")
        print(plain(f"{folder.path} is not where it was, so the snapshots of its {sessions} stay."))
        print("  If it was moved, run `agentrewind gc` in its new place.")
        print(plain(f"  If it was deleted, run `agentrewind gc --forget {shlex.quote(folder.path)}`."))


def _described(holdings: Holdings) -> str:
    copies = f"{holdings.copies:,} scratch {'copy' if holdings.copies == 1 else 'copies'}"
    return (
        f"{_size(holdings.snapshot_bytes)} of snapshots ({count_of(holdings.sessions, 'session')}) "
        f"and {_size(holdings.copy_bytes)} in {copies}"
    )


def _size(size: int) -> str:
    if size >> 30:
        return f"{size / (1 << 30):.1f} GiB"
    return f"{size / (1 << 20):.1f} MiB" if size >> 20 else f"{size / 1024:.0f} KiB"
