"""What a scorer sees of a run, and what it answers. The run is read from its session, so it has no secrets."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from msgspec import Struct

from agentrewind_cli.analysis.cost import Spend
from agentrewind_cli.analysis.timeline import Row
from agentrewind_cli.session import jsonio
from agentrewind_cli.session.events import ModelCall, ToolCall


class Evidence(Struct, kw_only=True, rename="camel"):
    outputs: list[str]
    """This has the text of each model call that counts towards the goal."""
    text: str
    tool_calls: list[dict[str, Any]]
    trace: list[dict[str, Any]]
    """This has every model call and tool call, including those of the prefix."""
    result: str
    """This is the program's standard output."""
    tokens_spent: Spend
    fork: dict[str, Any] = {}
    action: Any = None
    action_sequence: list[Any] = []
    depth: int = 1
    rollout: int = 0

    @staticmethod
    def of(rows: Sequence[Row], result: str, spent: Spend, *, whole: bool = False) -> "Evidence":
        """Live and edited steps count, and so do the wrapped tools after them. With `whole`, every step counts."""
        calls = [row for row in rows if isinstance(row.event, ModelCall | ToolCall)]
        first_end = min((row.event.ended for row in calls if row.event.provenance != "recorded"), default=None)

        def counts(row: Row) -> bool:
            event = row.event
            is_wrapped = isinstance(event, ToolCall) and not event.observed
            is_later = first_end is not None and event.began > first_end
            return whole or event.provenance != "recorded" or (is_wrapped and is_later)

        counted = list(filter(counts, calls))
        outputs = [row.reply.text for row in counted if row.reply and row.reply.text]
        return Evidence(
            outputs=outputs,
            text="\n".join(outputs),
            tool_calls=_tool_calls(counted),
            trace=list(map(_step, calls)),
            result=result,
            tokens_spent=spent,
        )


def _tool_calls(rows: Sequence[Row]) -> list[dict[str, Any]]:
    """Lists the tool calls that a model asked for, and the wrapped ones that the program made without being asked."""
    found: list[dict[str, Any]] = []
    awaited: list[str] = []
    for row in rows:
        if row.reply:
            found += ({"name": call.name, "args": call.args} for call in row.reply.tool_calls)
            awaited += (call.name for call in row.reply.tool_calls)
        elif isinstance(event := row.event, ToolCall):
            if event.name in awaited:
                awaited.remove(event.name)
            elif not event.observed:
                found.append({"name": event.name, "args": event.args})
    return found


def _step(row: Row) -> dict[str, Any]:
    event = row.event
    common = {"step": event.step, "kind": event.kind, "site": event.site, "provenance": event.provenance}
    if isinstance(event, ToolCall):
        return common | {"name": event.name, "args": event.args, "result": event.result, "error": row.error}
    asked = [{"name": call.name, "args": call.args} for call in row.reply.tool_calls] if row.reply else []
    text = row.reply.text if row.reply else ""
    return common | {"model": row.model, "text": text, "toolCalls": asked, "error": row.error}


class ScoringFailed(Exception):
    """One run could not be scored. The other runs can continue."""

    def __init__(self, problem: str, judge_usage: Spend | None = None) -> None:
        super().__init__(problem)
        self.judge_usage = judge_usage


class Score(Struct, kw_only=True):
    value: float
    reason: str = ""
    metadata: Any = None
    passed: bool | None = None
    """A scorer sets this if it decides by itself what passes."""
    judge_usage: Spend | None = None

    @staticmethod
    def of(answer: object, scorer: str) -> "Score":
        """Converts a scorer's answer, which is a number or an object with `score`."""
        fields = answer if isinstance(answer, Mapping) else {"score": answer}
        value = fields.get("score")
        if not isinstance(value, int | float) or not math.isfinite(value):
            raise ScoringFailed(f"{scorer} gave {answer!r:.80}, not a finite number or {{score, reason}}.")
        try:
            metadata = jsonio.loads(jsonio.dumps(fields.get("metadata")))
        except (TypeError, ValueError):
            raise ScoringFailed(f"The metadata that {scorer} gave is not JSON.") from None
        return Score(value=float(value), reason=str(fields.get("reason") or ""), metadata=metadata)
