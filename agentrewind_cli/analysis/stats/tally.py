"""Sessions in numbers: calls, tokens, cost, destructive commands and anomalies."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import get_args

from msgspec import Struct, field
from msgspec.structs import replace

from agentrewind_cli.analysis.cost import Spend
from agentrewind_cli.analysis.effects.destruction import destruction_of, hint_of
from agentrewind_cli.analysis.stats.anomalies import Anomaly, Watch
from agentrewind_cli.analysis.summary import Counts, Summary
from agentrewind_cli.analysis.timeline import Row
from agentrewind_cli.session.events import Category, JsonStruct, ToolCall
from agentrewind_cli.session.model import Session
from agentrewind_cli.store.session_filter import source_of
from agentrewind_cli.store.sources import address

_LONGEST_EXAMPLE = 1000


class ModelUse(JsonStruct, kw_only=True):
    model: str
    calls: int
    usage: Spend


class ToolUse(JsonStruct, kw_only=True):
    name: str
    calls: int
    errors: int


class Destruction(JsonStruct, kw_only=True):
    """One kind of destructive command, such as `rm`. `example`, `session` and `step` are of its latest use."""

    command: str
    calls: int
    example: str
    session: str
    step: int


class SessionUse(JsonStruct, kw_only=True):
    id: str
    path: str
    source: str
    title: str
    created_at: str
    counts: Counts
    usage: Spend


class Stats(JsonStruct, kw_only=True):
    """`repeatedEvents` were in several files and are counted once. `skipped` has unusable records, by reason."""

    sessions: int
    counts: Counts
    categories: dict[str, int]
    usage: Spend
    models: list[ModelUse]
    tools: list[ToolUse]
    destructive: list[Destruction]
    anomalies: list[Anomaly]
    by_session: list[SessionUse]
    repeated_events: int
    skipped: dict[str, int]
    unread_sessions: int = 0
    """The number of damaged sessions. They are in no other number."""


class Tally(Struct):
    """The numbers of one session."""

    session: SessionUse
    categories: Counter[str] = field(default_factory=Counter)
    models: dict[str, ModelUse] = {}
    tools: dict[str, ToolUse] = {}
    destructive: dict[str, Destruction] = {}
    anomalies: list[Anomaly] = []
    skipped: Counter[str] = field(default_factory=Counter)


def tally_of(session: Session, rows: Iterable[Row]) -> Tally:
    """Reads the rows once and keeps none of them."""
    meta = session.meta
    summary, watch = Summary(), Watch(session.id, is_log=bool(meta.source))
    use = SessionUse(
        id=session.id,
        path=address(session),
        source=source_of(session),
        title=meta.title,
        created_at=meta.created_at,
        counts=summary.counts,
        usage=summary.usage,
    )
    tally = Tally(use)
    for row in rows:
        watch.see(row)
        if spend := summary.see(row):
            _add_model(tally.models, row.model, 1, spend)
        elif isinstance(row.event, ToolCall):
            _count_tool(tally, row.event, row)
    tally.anomalies, tally.skipped = watch.anomalies(), session.skipped.copy()
    return tally


def _count_tool(tally: Tally, call: ToolCall, row: Row) -> None:
    if not call.by_user:
        tally.categories[call.category or "other"] += 1
        _add_tool(tally.tools, call.name, 1, bool(row.error))
    # Edits are left out here. Each one overwrites something, so they would hide the commands in the list.
    removed = [change.path for change in call.changes if change.action == "delete"] if call.changes else []
    for label in destruction_of(hint_of(row)) if call.command or removed else ():
        if call.command or label not in ("edit", "write"):
            example = (call.command or " ".join([call.name, *removed]))[:_LONGEST_EXAMPLE]
            use = Destruction(command=label, calls=1, example=example, session=tally.session.id, step=call.step)
            _add_destruction(tally.destructive, use)


def total(tallies: Sequence[Tally], repeated_events: int = 0) -> Stats:
    """Models, tools and commands are sorted by use. Sessions and anomalies have the newest session first."""
    counts, usage = Counts(), Spend.unknown()
    categories: Counter[str] = Counter(dict.fromkeys(get_args(Category), 0))
    skipped: Counter[str] = Counter()
    models: dict[str, ModelUse] = {}
    tools: dict[str, ToolUse] = {}
    destructive: dict[str, Destruction] = {}
    ordered = sorted(tallies, key=lambda tally: (tally.session.created_at, tally.session.id))
    for tally in ordered:
        counts.add(tally.session.counts)
        usage.add(tally.session.usage)
        categories.update(tally.categories)
        skipped.update(tally.skipped)
        for model in tally.models.values():
            _add_model(models, model.model, model.calls, model.usage)
        for tool in tally.tools.values():
            _add_tool(tools, tool.name, tool.calls, tool.errors)
        for use in tally.destructive.values():
            _add_destruction(destructive, use)
    return Stats(
        sessions=len(ordered),
        counts=counts,
        categories=dict(categories),
        usage=usage,
        models=sorted(models.values(), key=lambda use: (-use.calls, use.model)),
        tools=sorted(tools.values(), key=lambda use: (-use.calls, use.name)),
        destructive=sorted(destructive.values(), key=lambda use: (-use.calls, use.command)),
        anomalies=[anomaly for tally in reversed(ordered) for anomaly in tally.anomalies],
        by_session=[tally.session for tally in reversed(ordered)],
        repeated_events=repeated_events,
        skipped=dict(skipped),
    )


def _add_model(models: dict[str, ModelUse], model: str, calls: int, spend: Spend) -> None:
    use = models.get(model) or models.setdefault(model, ModelUse(model=model, calls=0, usage=Spend.unknown()))
    use.calls += calls
    use.usage.add(spend)


def _add_tool(tools: dict[str, ToolUse], name: str, calls: int, errors: int) -> None:
    use = tools.get(name) or tools.setdefault(name, ToolUse(name=name, calls=0, errors=0))
    use.calls += calls
    use.errors += errors


def _add_destruction(known: dict[str, Destruction], latest: Destruction) -> None:
    before = known[latest.command].calls if latest.command in known else 0
    known[latest.command] = replace(latest, calls=before + latest.calls)
