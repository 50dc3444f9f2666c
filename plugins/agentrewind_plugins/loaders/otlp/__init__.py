"""OpenTelemetry traces in OTLP JSON, with the GenAI or the OpenInference attributes."""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

from agentrewind.plugin import Event, LoadedSession, Loader, RewindError, as_object
from agentrewind_plugins.loaders.otlp.reader import OtlpReader
from agentrewind_plugins.loaders.otlp.spans import Span, batches, by_session, read_spans
from agentrewind_plugins.loaders.records import opening
from agentrewind_plugins.loaders.sessions import Synopsis, first_prompt
from agentrewind_plugins.values import Json


class OtlpLoader(Loader):
    name = "otlp"

    def recognises(self, path: Path, head: bytes) -> bool:
        return any(map(_is_export, opening(head)))

    def load(self, path: Path, *, subagents: bool = True) -> Iterable[LoadedSession]:
        """Spans are written when they end, and sessions are mixed. So the whole file is read at once."""
        skipped: Counter[str] = Counter()
        spans = read_spans(path, skipped)
        if not (sessions := by_session(spans)):
            problem = f"{path} is an OTLP export, but none of its {len(spans)} spans is a model call or a tool call."
            raise RewindError(problem, "Export traces from a program whose spans have gen_ai attributes.")
        # What was skipped belongs to no session, and must be counted once.
        return [
            _describe(id, path, own).session(self.name, partial(_read, own, Counter() if position else skipped))
            for position, (id, own) in enumerate(sessions.items())
        ]


def _is_export(document: Json) -> bool:
    if any(batch.keys() & {"resource", "scopeSpans", "instrumentationLibrarySpans"} for batch in batches(document)):
        return True
    export = as_object(document, "result") or document
    return bool(export.keys() & {"resourceSpans", "resourceLogs", "resourceMetrics"})


def _describe(id: str, path: Path, spans: list[Span]) -> Synopsis:
    title = first_prompt(OtlpReader().events(spans[:10])) or spans[0].name
    return Synopsis(id, path, title, started=spans[0].time, modified=spans[-1].time)


def _read(spans: list[Span], lost: Counter[str], skipped: Counter[str]) -> Iterator[Event]:
    skipped.update(lost)
    return OtlpReader().events(spans)
