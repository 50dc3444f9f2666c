"""Finds the spans that stand for a real call, and groups them into sessions."""

from collections.abc import Iterator

from agentrewind_plugins.loaders.otlp.spans import Span

_DEPTH = 200


def ancestors(span: Span) -> Iterator[Span]:
    """Yields the nearest first. It ends even if the parents form a loop."""
    parent = span.parent
    for _ in range(_DEPTH):
        if parent is None or parent is span:
            return
        yield parent
        parent = parent.parent


def wrappers(span: Span) -> Iterator[Span]:
    """Yields the spans that other layers of instrumentation made for the same model call."""
    for parent in ancestors(span):
        if parent.role in ("tool", "agent"):
            return
        if parent.packed:
            yield parent


def by_session(spans: list[Span]) -> dict[str, list[Span]]:
    """Returns the model calls, tool calls and agents of each session, in order of beginning."""
    spans = sorted(spans, key=lambda span: (span.start, -span.end))
    named = {span.trace: span.session for span in reversed(spans) if span.session}
    _drop_repeats(spans)
    sessions: dict[str, list[Span]] = {}
    for span in (span for span in spans if span.role):
        inherited = span.session or next((parent.session for parent in ancestors(span) if parent.session), "")
        sessions.setdefault(inherited or named.get(span.trace) or span.trace or "trace", []).append(span)
    return {id: own for id, own in sessions.items() if any(x.role != "agent" or x.has_usage or x.error for x in own)}


def _drop_repeats(spans: list[Span]) -> None:
    """Nested spans repeat one call's usage, and an agent's span sums its calls. The innermost usage counts."""
    for parent in {parent for span in spans if span.has_usage for parent in ancestors(span)}:
        parent.has_usage = False
    calls = [span for span in spans if span.role == "model"]
    inner = {span for span in calls if not span.has_usage and any(parent.has_usage for parent in wrappers(span))}
    outer = {parent for span in calls if span not in inner for parent in wrappers(span) if not parent.has_usage}
    for span in inner | outer:
        span.role = ""
