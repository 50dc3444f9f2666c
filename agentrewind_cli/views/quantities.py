"""Numbers and times as people read them. What is unknown is an empty text."""

from collections.abc import Iterable
from datetime import datetime
from pathlib import Path

from agentrewind_cli.analysis.cost import Spend
from agentrewind_cli.views.terminal import count_of

_WHOLE_ID, _SHORT_ID = 22, 8


def tokens(usage: Spend | None) -> str:
    parts = {"in": usage.input_tokens, "out": usage.output_tokens} if usage else {}
    return " ".join(f"{name}={count}{partial_mark(usage)}" for name, count in parts.items() if count is not None)


def token_total(usage: Spend | None) -> str:
    if usage is None or usage.tokens is None:
        return ""
    return f"{usage.tokens:,}+ tokens" if usage.unmetered_calls else count_of(usage.tokens, "token")


def partial_mark(usage: Spend | None) -> str:
    """A `+` marks a count that lacks tokens which the provider did not state."""
    return "+" if usage and usage.unmetered_calls else ""


def dollars(usage: Spend | None) -> str:
    """A `+` marks a sum that leaves out calls with no known price or tokens."""
    if usage is None or (cost := usage.cost_usd) is None:
        return ""
    amount = f"${cost:,.2f}" if cost >= 1 else f"${cost:.4f}"
    if 0 < cost < 0.0001:
        amount = "<$0.0001"
    return amount + ("+" if usage.unpriced_calls else partial_mark(usage))


def duration(milliseconds: float | None) -> str:
    """`report/assets/format.js` writes durations in the same way."""
    if milliseconds is None:
        return ""
    if milliseconds < 1000:
        return f"{milliseconds:.0f}ms"
    if milliseconds < 100_000:
        return f"{milliseconds / 1000:.1f}s"
    return f"{milliseconds / 60_000:.0f}min" if milliseconds < 6_000_000 else f"{milliseconds / 3_600_000:.1f}h"


def local_time(iso: str | None, layout: str = "%Y-%m-%d %H:%M") -> str:
    try:
        return datetime.fromisoformat(iso or "").astimezone().strftime(layout)
    except (ValueError, OverflowError, OSError):
        return iso or ""


def short_path(path: str) -> str:
    """Relative to the current folder if it is inside it."""
    here = Path.cwd()
    return str(Path(path).relative_to(here)) if Path(path).is_relative_to(here) else path


def short_ids(ids: Iterable[str]) -> dict[str, str]:
    """Shorten each long id to a prefix that no other id has. The prefix still selects the session."""
    ordered = ["", *sorted(set(ids)), ""]
    short = {}
    for before, id, after in zip(ordered, ordered[1:], ordered[2:], strict=False):
        starts = (id[:length] for length in range(_SHORT_ID, len(id)) if len(id) > _WHOLE_ID and id[length - 1] != "-")
        unique = (start for start in starts if not before.startswith(start) and not after.startswith(start))
        short[id] = next(unique, id)
    return short
