"""A session in numbers."""

from collections.abc import Iterable

from msgspec import field

from agentrewind_cli.analysis.cost import Spend, is_paid, spend_of
from agentrewind_cli.analysis.timeline import Row, values_of
from agentrewind_cli.session.events import ROUTE_ALIAS, Entropy, JsonStruct, ModelCall, ToolCall


class Counts(JsonStruct, kw_only=True, omit_defaults=False):
    """`toolCalls` includes observed tool calls, but not the commands that the user typed."""

    total_events: int = 0
    model_calls: int = 0
    tool_calls: int = 0
    entropy_draws: int = 0
    streams: int = 0
    errors: int = 0
    notes: int = 0
    messages: int = 0
    checkpoints: int = 0
    http_calls: int = 0

    def add(self, other: "Counts") -> None:
        for name in Counts.__struct_fields__:
            setattr(self, name, getattr(self, name) + getattr(other, name))


class Summary(JsonStruct, kw_only=True):
    provider: str = ""
    """The route of the first model call."""
    counts: Counts = field(default_factory=Counts)
    usage: Spend = field(default_factory=Spend.unknown)
    """Only live calls are included."""

    def see(self, row: Row) -> Spend | None:
        """Count the row, and give what it cost if it is a live call to a model."""
        self.count(row)
        if not is_paid(row):
            return None
        self.usage.add(spend := spend_of(row))
        return spend

    def count(self, row: Row) -> None:
        event, counts = row.event, self.counts
        counts.total_events += 1
        counts.streams += row.streamed
        counts.errors += bool(row.error)
        if isinstance(event, ModelCall):
            counts.model_calls += 1
            if event.request and not self.provider:
                self.provider = event.request.route.partition(ROUTE_ALIAS)[0]
        elif isinstance(event, ToolCall):
            counts.tool_calls += not event.by_user
        elif isinstance(event, Entropy):
            counts.entropy_draws += len(values_of(event))
        elif name := _COUNTERS.get(event.kind):
            setattr(counts, name, getattr(counts, name) + 1)


_COUNTERS = {"note": "notes", "message": "messages", "checkpoint": "checkpoints", "http": "http_calls"}


def summarise(rows: Iterable[Row]) -> Summary:
    summary = Summary()
    for row in rows:
        summary.see(row)
    return summary
