"""From a session to the account of its undo."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from agentrewind_cli.analysis.effects.history import FileHistory
from agentrewind_cli.analysis.effects.steps import EffectStep, steps_to_undo
from agentrewind_cli.analysis.effects.words import Word, normal
from agentrewind_cli.analysis.timeline import timeline
from agentrewind_cli.installed import installed
from agentrewind_cli.session.model import Session
from agentrewind_cli.store.reader import StoredSession
from agentrewind_cli.store.vault import Vault, VaultLocked
from agentrewind_cli.workspace.project import Project, logged_folder
from agentrewind_cli.workspace.rollback.backup import Backup, undone_steps
from agentrewind_cli.workspace.rollback.plan import RollbackPlan, is_selected, plan_undo
from agentrewind_cli.workspace.rollback.walk import Walk


@dataclass
class RollbackReport:
    session: str
    root: Path | None = None
    """None when the project is not at hand, so that there is no plan for its files."""
    steps: Sequence[EffectStep] = ()
    plan: RollbackPlan = field(default_factory=RollbackPlan)
    applied: bool = False
    backup: Path | None = None


def preview(
    session: Session, project: Project | None, first: int, last: int | None, globs: Sequence[str]
) -> RollbackReport:
    """The undo of steps `first` to `last`. Nothing is written."""
    folder = project.folder if project else normal(logged_folder(session))
    history = FileHistory(project)
    events = (row.event for row in timeline(session, installed()))
    steps = steps_to_undo(events, history, Word(folder), first, last, _secrets(session))
    globs = [glob.removeprefix(f"{project.root}/" if project else "").removeprefix(f"{folder}/") for glob in globs]
    report = RollbackReport(session.id, steps=[step for step in steps if _concerns(step, folder, globs)])
    if project:
        undone, is_log = undone_steps(project.root, session), session.meta.origin == "log"
        report.root = project.root
        final = history.texts() if last is not None else {}
        report.plan = plan_undo(steps, Walk(project, undone, final), globs, trust_backups=is_log)
    return report


def reverted(backup: Backup) -> RollbackReport:
    """Puts the backup's files back."""
    left = backup.revert()
    plan = RollbackPlan([change for change in backup.reversal() if change.path not in left], left)
    return RollbackReport(
        backup.manifest.session, backup.root, plan=plan, applied=True, backup=backup.folder if left else None
    )


def _secrets(session: Session) -> dict[str, str]:
    if isinstance(session, StoredSession):
        with suppress(VaultLocked):
            return Vault(session.path, session.meta.uid).read()
    return {}


def _concerns(step: EffectStep, folder: str, globs: Sequence[str]) -> bool:
    paths = {word.text.removeprefix(f"{folder}/") for effect in step.effects for word in (effect.path, effect.source)}
    return step.is_opaque or any(is_selected(path, globs) for path in paths)
