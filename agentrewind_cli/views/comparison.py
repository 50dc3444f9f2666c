"""Recorded answers beside live ones."""

from typing import TYPE_CHECKING

from agentrewind_cli.engine.align import common_start
from agentrewind_cli.session import jsonio
from agentrewind_cli.views import forks, quantities
from agentrewind_cli.views.terminal import count_of, one_line, print_fields, print_table, say

if TYPE_CHECKING:
    from agentrewind_cli.explore.compare import ComparedAnswer, ComparedCall, ComparedTotals, ModelComparison

_LONGEST = 160
_LEAD_IN = 30


def print_comparison(found: "ModelComparison") -> None:
    if found.dry_run:
        print_fields({"would send": count_of(len(found.steps), "request"), "recorded": _total(found.recorded)})
        return say(forks.DRY_RUN)
    columns = ["step", "site", "differs", "similarity", "tokens", "live tokens", "latency", "live latency"]
    print_table(columns, map(_row, found.calls))
    for call in found.calls:
        if not call.same:
            old, new = _from_difference(_text_of(call.recorded), _text_of(call.live))
            print()
            print_fields({"step": call.step, "recorded": old, "live": new})
    print()
    print_fields(
        {
            "differing": f"{found.differing} of {count_of(len(found.calls), 'call')}",
            "recorded": _total(found.recorded),
            "live": _total(found.live),
            "skipped": f"steps {', '.join(map(str, found.skipped))}: no answer of a model" if found.skipped else "",
        }
    )


def _row(call: "ComparedCall") -> list[object]:
    sides = call.recorded, call.live
    differs = ",".join(call.differences) or "no"
    times = (quantities.duration(side.latency_ms) for side in sides)
    return [call.step, call.site, differs, f"{call.similarity:.2f}", *(side.usage.tokens for side in sides), *times]


def _text_of(answer: "ComparedAnswer") -> str:
    calls = (f"{call.name}({jsonio.dumps(call.args).decode()})" for call in answer.tool_calls)
    return f"error: {answer.error}" if answer.error else " ".join([*answer.text.split(), *calls])


def _from_difference(old: str, new: str) -> tuple[str, str]:
    """Both texts, from shortly before their first difference."""
    start = max(0, common_start(old, new) - _LEAD_IN)
    old, new = (one_line(f"...{text[start:]}" if start else text, _LONGEST) or "(nothing)" for text in (old, new))
    return old, new


def _total(totals: "ComparedTotals") -> str:
    parts = quantities.tokens(totals.usage), quantities.dollars(totals.usage), quantities.duration(totals.latency_ms)
    return ", ".join(filter(None, parts))
