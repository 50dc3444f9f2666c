"""What `stats` found."""

import sys
from collections.abc import Sequence

from agentrewind_cli.analysis.cost import Spend
from agentrewind_cli.analysis.stats.anomalies import Anomaly
from agentrewind_cli.analysis.stats.tally import Stats
from agentrewind_cli.views.grid import Cell, Column, print_grid
from agentrewind_cli.views.quantities import dollars, local_time, partial_mark, short_ids
from agentrewind_cli.views.terminal import count_of, one_line, print_fields, print_styled, print_table

_SPEND_COLUMNS = (Column("input", align="right"), Column("output", align="right"), Column("cost", align="right"))
_CALLS = Column("calls", align="right")
_Row = Sequence[str | int | None]


def print_stats(stats: Stats, top: int) -> None:
    _print_totals(stats)
    ids = [use.id for use in stats.by_session]
    names = {id: id for id in ids}
    if sys.stdout.isatty():  # A single session gets an empty name, which hides the column.
        names = short_ids(ids) if len(ids) > 1 else {ids[0]: ""}
    session, severity = Column("session", "dim"), Column("severity", expendable=1)
    anomalies = sorted(stats.anomalies, key=_urgency)
    _print_section(
        "Models",
        [Column("model", least=20), _CALLS, *_SPEND_COLUMNS],
        [[use.model or "(unknown)", use.calls, *_spend(use.usage)] for use in stats.models],
        top,
    )
    _print_section(
        "Tools",
        [Column("tool", least=20), _CALLS, Column("errors", "red", "right")],
        [[use.name, use.calls, use.errors or None] for use in stats.tools],
        top,
    )
    _print_section(
        "Destructive commands",
        [Column("command", "yellow"), _CALLS, session, Column("step", align="right"), Column("latest", least=20)],
        [[use.command, use.calls, names[use.session], str(use.step), use.example] for use in stats.destructive],
        top,
    )
    _print_section(
        "Anomalies",
        [Column("kind", "yellow"), severity, session, Column("steps"), Column("what", least=40)],
        [[each.kind, each.severity, names[each.session], _steps(each), each.message] for each in anomalies],
        top,
    )
    costliest = sorted(stats.by_session, key=lambda use: (-(use.usage.cost_usd or 0), -(use.usage.tokens or 0)))
    _print_section(
        "Sessions, costliest first",
        [session, Column("source"), Column("began", "dim", expendable=1), *_SPEND_COLUMNS, Column("title", least=20)],
        [[names[use.id], use.source, local_time(use.created_at), *_spend(use.usage), use.title] for use in costliest],
        top if stats.sessions > 1 else 0,
    )


def _print_totals(stats: Stats) -> None:
    counts, usage, first = stats.counts, stats.usage, stats.by_session[0]
    categories = ", ".join(f"{name} {count:,}" for name, count in stats.categories.items() if count)
    sources = ", ".join(sorted({use.source for use in stats.by_session}))
    cached = f" ({usage.cache_read_tokens:,} read from cache)" if usage.cache_read_tokens else ""
    unpriced = f" ({count_of(usage.unpriced_calls, 'call')} with no known price)" if usage.unpriced_calls else ""
    mark = partial_mark(usage)
    is_one = stats.sessions == 1
    repeated = stats.repeated_events
    print_fields(
        {
            "Session:" if is_one else "Sessions:": f"{first.id if is_one else format(stats.sessions, ',')} ({sources})",
            "Title:": one_line(first.title, 64) if is_one else "",
            "Model calls:": f"{counts.model_calls:,}",
            "Other requests:": f"{counts.http_calls:,}" if counts.http_calls else "",
            "Tool calls:": f"{counts.tool_calls:,}" + (f" ({categories})" if categories else ""),
            "Errors:": f"{counts.errors:,}",
            "Input tokens:": "unknown" if usage.input_tokens is None else f"{usage.input_tokens:,}{mark}{cached}",
            "Output tokens:": "unknown" if usage.output_tokens is None else f"{usage.output_tokens:,}{mark}",
            "Cost:": (dollars(usage) or "unknown") + unpriced,
            "Partial:": f"no full token count for {count_of(usage.unmetered_calls, 'call')}" if mark else "",
            "Not counted:": count_of(stats.unread_sessions, "damaged session") if stats.unread_sessions else "",
            "Counted once:": f"{count_of(repeated, 'event')} in several files" if repeated else "",
        }
    )


def _print_section(title: str, columns: Sequence[Column], rows: Sequence[_Row], top: int) -> None:
    if not rows[:top]:
        return
    print()
    more = f" ({top} of {len(rows):,}; --top shows more)" if len(rows) > top else ""
    print_styled((title, "bold cyan"), (more, "dim"))
    if sys.stdout.isatty():
        print_grid(columns, [list(map(_cell, row)) for row in rows[:top]])
    else:
        print_table([column.name for column in columns], rows[:top])


def _cell(value: str | int | None) -> Cell:
    return f"{value:,}" if isinstance(value, int) else value or ""


def _spend(usage: Spend) -> _Row:
    counts = usage.input_tokens, usage.output_tokens
    marked = (f"{count}+" if usage.unmetered_calls and count is not None else count for count in counts)
    return *marked, dollars(usage)


def _steps(anomaly: Anomaly) -> str:
    return f"{anomaly.step}-{anomaly.last_step}" if anomaly.last_step > anomaly.step else str(anomaly.step)


def _urgency(anomaly: Anomaly) -> tuple[bool, bool]:
    return anomaly.kind.endswith("spike"), anomaly.severity != "high"
