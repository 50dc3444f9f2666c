"""One session as the page shows it."""

import shlex
from contextlib import suppress

import msgspec

from agentrewind_cli.analysis.effects.destruction import with_hints
from agentrewind_cli.analysis.redacted import RedactedSession
from agentrewind_cli.analysis.steps import with_turns
from agentrewind_cli.analysis.summary import Summary
from agentrewind_cli.analysis.timeline import folded, timeline
from agentrewind_cli.analysis.transcript import transcript
from agentrewind_cli.engine.registry import Registry
from agentrewind_cli.errors import RewindError
from agentrewind_cli.session.events import JsonStruct
from agentrewind_cli.session.model import Session
from agentrewind_cli.store.annotations import Annotation
from agentrewind_cli.views.report.rows import ReportRow, report_row
from agentrewind_cli.views.report.texts import Texts


class RunData(JsonStruct, kw_only=True, omit_defaults=False):
    id: str
    title: str
    created_at: str
    facts: dict[str, str]
    summary: Summary
    steps: int
    first_step: int
    """Earlier steps are left out, since the report has them in the session that this one was forked from."""
    rows: list[ReportRow]
    annotations: list[Annotation]
    output: int


def run_of(source: Session, session: RedactedSession, texts: Texts, registry: Registry, first_step: int) -> RunData:
    """`session` is the redacted view of `source`."""
    summary, rows, steps = Summary(), [], 0
    for row in transcript(with_turns(folded(with_hints(timeline(session, registry), session.meta.project)))):
        summary.see(row)
        steps = max(steps, row.event.step + 1)
        if max(row.event.step, 0) >= first_step:
            rows.append(report_row(row, texts, registry, session.meta.project))
    annotations = session.redactor.shown(msgspec.to_builtins(session.annotations()))
    return RunData(
        id=session.id,
        title=session.meta.title,
        created_at=session.meta.created_at,
        facts=session.redactor.shown(_facts(source, summary)),
        summary=summary,
        steps=steps,
        first_step=first_step,
        rows=rows,
        annotations=msgspec.convert(annotations, list[Annotation]),
        output=texts.add(session.redactor.shown(_output(source)), "output"),
    )


def _facts(session: Session, summary: Summary) -> dict[str, str]:
    meta = session.meta
    is_unfinished = bool(meta.command) and not meta.finished
    exit_status = "" if meta.exit_status is None else str(meta.exit_status)
    facts = {
        "Source": meta.source or summary.provider,
        "Forked from": f"{meta.parent.id} at step {meta.parent.step}" if meta.parent else "",
        "Command": shlex.join(meta.command),
        "Exit": "did not finish" if is_unfinished else exit_status,
        "Project": meta.project,
        "Tags": ", ".join(meta.tags),
        "Unreadable records": str(sum(session.skipped.values()) or ""),
    }
    return {name: value for name, value in facts.items() if value}


def _output(session: Session) -> str:
    with suppress(KeyError, OSError, RewindError):
        return session.blob(session.meta.stdout).decode("utf-8", "replace") if session.meta.stdout else ""
    return ""
