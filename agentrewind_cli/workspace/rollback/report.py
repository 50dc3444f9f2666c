"""Builds the report of a rollback: the steps to undo, and the plan for the files."""

from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from agentrewind_cli.analysis.effects.history import FileHistory
from agentrewind_cli.analysis.effects.steps import EffectStep, steps_to_undo
from agentrewind_cli.analysis.effects.words import Word, normal
from agentrewind_cli.analysis.redacted import RedactedSession
from agentrewind_cli.analysis.timeline import timeline
from agentrewind_cli.config.secret_rules import secret_rules
from agentrewind_cli.engine.redaction import shown
from agentrewind_cli.installed import installed
from agentrewind_cli.session.model import Session
from agentrewind_cli.store.reader import StoredSession
from agentrewind_cli.store.vault import Vault, VaultLocked
from agentrewind_cli.workspace.project import Project, logged_folder
from agentrewind_cli.workspace.rollback.backup import undone_steps
from agentrewind_cli.workspace.rollback.plan import RollbackPlan, is_selected, plan_undo
from agentrewind_cli.workspace.rollback.walk import Walk


@dataclass
class RollbackReport:
    session: str
    root: Path | None = None
    """This is None if the project's folder is not available. Then there is no plan for the files."""
    steps: Sequence[EffectStep] = ()
    plan: RollbackPlan = field(default_factory=RollbackPlan)
    applied: bool = False
    backup: Path | None = None


def preview(
    session: Session, project: Project | None, first: int, last: int | None, globs: Sequence[str]
) -> RollbackReport:
    """Plans the undo of steps `first` to `last`. Nothing is written."""
    folder = project.folder if project else normal(logged_folder(session))
    history = FileHistory(project)
    events = (row.event for row in timeline(session, installed()))
    steps = steps_to_undo(events, history, Word(folder), first, last, _secrets(session))
    globs = [glob.removeprefix(f"{project.root}/" if project else "").removeprefix(f"{folder}/") for glob in globs]
    report = RollbackReport(session.id, steps=[step for step in steps if _concerns(step, folder, globs)])
    if project:
        undone = undone_steps(project.root, session)
        is_log = session.meta.origin == "log"
        report.root = project.root
        final = history.texts() if last is not None else {}
        report.plan = plan_undo(steps, Walk(project, undone, final), globs, trust_backups=is_log)
    return report


def redacted_text(report: RollbackReport, session: Session, render: Callable[[RollbackReport], str]) -> str:
    """Renders the report without secrets. Steps are redacted first, because rendering may escape or cut a secret."""
    rules = secret_rules(sessions=[session], folder=report.root)
    # Read the whole session, so that the rules learn the secrets that only a tool's output reveals.
    deque(RedactedSession(session, rules, installed()).events(), maxlen=0)
    steps = []
    for step in report.steps:
        command = shown(step.command, rules)
        hint = step.hint and replace(step.hint, text=shown(step.hint.text, rules))
        steps.append(replace(step, command=command, hint=hint))
    text: str = shown(render(replace(report, steps=steps)), rules)
    return text


def _secrets(session: Session) -> dict[str, str]:
    if isinstance(session, StoredSession):
        with suppress(VaultLocked):
            return Vault(session.path, session.meta.uid).read()
    return {}


def _concerns(step: EffectStep, folder: str, globs: Sequence[str]) -> bool:
    paths = {word.text.removeprefix(f"{folder}/") for effect in step.effects for word in (effect.path, effect.source)}
    return step.is_opaque or any(is_selected(path, globs) for path in paths)
