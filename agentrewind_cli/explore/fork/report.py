"""The JSON output of `fork`, for a dry run and for a real one."""

from collections import Counter
from collections.abc import Iterable, Sequence

from msgspec import field

from agentrewind_cli.analysis.cost import Spend, is_paid, spend_of, used_a_model
from agentrewind_cli.analysis.timeline import Row
from agentrewind_cli.engine.drift import Drift
from agentrewind_cli.gateway.files import WorkspaceReport
from agentrewind_cli.run.outcome import BlockedAddress
from agentrewind_cli.session.events import JsonStruct


class Overridden(JsonStruct, kw_only=True):
    system: bool
    model: str | None = None
    append_system: bool = False
    replace: bool = False
    say: bool = False
    only_here: bool = False
    reply: bool = False
    tool_result: bool = False
    inject: str | None = None


class ChildSteps(JsonStruct, kw_only=True):
    """Counts the child's steps. Observed tool calls are not counted."""

    model_calls: int
    live_model_calls: int
    recorded_model_calls: int
    live_http_calls: int
    """Counts the requests that are not model calls, such as embeddings."""
    tool_calls: int
    recorded_tool_calls: int
    live_tool_calls: int
    entropy_draws: int
    live_entropy_draws: int
    stubs: int

    @staticmethod
    def of(rows: Sequence[Row]) -> "ChildSteps":
        events = [row.event for row in rows if row.event.numbered]
        kinds = Counter(event.kind for event in events)
        sources = Counter((event.kind, event.provenance) for event in events)
        return ChildSteps(
            model_calls=kinds["model_call"],
            live_model_calls=sources["model_call", "live"],
            recorded_model_calls=sources["model_call", "recorded"],
            live_http_calls=sources["http", "live"],
            tool_calls=kinds["tool_call"],
            recorded_tool_calls=sources["tool_call", "recorded"],
            live_tool_calls=sources["tool_call", "live"],
            entropy_draws=kinds["entropy"],
            live_entropy_draws=sources["entropy", "live"],
            stubs=sum(event.provenance == "stub" for event in events),
        )


class Planned(JsonStruct, kw_only=True):
    """The keys that `fork` and `search` share."""

    ok: bool
    dry_run: bool = False
    parent: str
    provider: str
    client: str
    """This names the codec of the program's requests."""
    at_step: int
    site: str
    step_model: str
    tool_miss: str
    provider_checked: bool
    api_key_env: str | None = None
    base_url: str | None = field(default=None, name="baseURL")
    command: list[str]
    """This is empty if no command runs."""


class ForkReport(Planned, kw_only=True):
    overrides: Overridden
    child: str | None = None
    session_id: str | None = None
    child_exit: int | None = None
    tokens_spent: Spend | None = None
    """Only the live calls are counted."""
    diverged_at_step: int | None = None
    drifts: list[Drift] = []
    error: str = ""
    trace: ChildSteps | None = None
    blocked: list[BlockedAddress] = []
    workspace: WorkspaceReport | None = None
    next_commands: list[str] = []


def no_spend() -> Spend:
    return Spend(input_tokens=0, output_tokens=0, cost_usd=None)


def total_spend(parts: Iterable[Spend]) -> Spend:
    """The total is zero if there are no parts, and unknown if no part is known."""
    total, is_empty = Spend.unknown(), True
    for part in parts:
        total.add(part)
        is_empty = False
    return no_spend() if is_empty else total


def live_spend(rows: Sequence[Row]) -> Spend:
    return total_spend(spend_of(row) for row in rows if is_paid(row) and (row.reply or used_a_model(row)))
