"""The logs on this machine, as `logs` publishes them."""

import sys
from collections.abc import Sequence
from pathlib import PureWindowsPath

from agentrewind_cli.session.events import JsonStruct
from agentrewind_cli.session.meta import iso_time
from agentrewind_cli.store.sources import FoundLog
from agentrewind_cli.views.quantities import local_time, short_ids
from agentrewind_cli.views.terminal import print_styled, print_table


class ListedLog(JsonStruct, kw_only=True):
    """`pick` is its number for `--pick`."""

    pick: int
    id: str
    source: str
    modified_at: str
    project: str
    title: str
    path: str


def listed(log: FoundLog, pick: int) -> ListedLog:
    entry = log.entry
    return ListedLog(
        pick=pick,
        id=entry.id,
        source=log.source,
        modified_at=iso_time(entry.modified),
        project=entry.project,
        title=entry.title,
        path=str(entry.path),
    )


def print_logs(logs: Sequence[ListedLog], all_ids: Sequence[str], use: str) -> None:
    if not sys.stdout.isatty():
        rows = ([log.pick, log.id, log.source, log.modified_at, log.project, log.title, log.path] for log in logs)
        print_table(("pick", "id", "source", "modified", "project", "title", "path"), rows)
        return
    from agentrewind_cli.views.grid import Cell, Column, print_grid

    ids = short_ids(all_ids)

    def row(log: ListedLog) -> list[Cell]:
        project = PureWindowsPath(log.project).name  # This class accepts both / and \.
        tool = log.source.partition("-")[0]
        return [str(log.pick), ids[log.id], tool, local_time(log.modified_at), project, log.title]

    columns = [
        Column("pick", "green", "right"),
        Column("id", "dim", expendable=1),
        Column("source", "cyan"),
        Column("modified", "dim"),
        Column("project", least=8, most=24),
        Column("title", least=22),
    ]
    print_grid(columns, map(row, logs))
    print_styled((f"\nOpen one with `{use}`.", "dim"))
