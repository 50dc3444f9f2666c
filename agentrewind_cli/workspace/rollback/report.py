"""Builds the report of a rollback: the steps to undo, and the plan for the files."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from agentrewind_cli.analysis.effects.hints import Hint
from agentrewind_cli.analysis.effects.history import FileHistory
from agentrewind_cli.analysis.effects.steps import EffectStep, steps_to_undo
from agentrewind_cli.analysis.effects.words import Word, normal
from agentrewind_cli.analysis.redacted import RedactedSession
from agentrewind_cli.analysis.timeline import timeline
from agentrewind_cli.config.secret_rules import secret_rules
from agentrewind_cli.engine.redaction import shown
from agentrewind_cli.installed import installed
from agentrewind_cli.session.events import Event, ModelCall, ToolCall
from agentrewind_cli.session.model import Session
from agentrewind_cli.store.reader import StoredSession
from agentrewind_cli.store.vault import Vault, VaultLocked
from agentrewind_cli.workspace.history.moments import changes_a_file
from agentrewind_cli.workspace.hooks.hooked import HookedLog, lacking_in_words, lacking_steps
from agentrewind_cli.workspace.hooks.installing import has_hooks
from agentrewind_cli.workspace.hooks.marks import MarkFile
from agentrewind_cli.workspace.project import Project, logged_folder
from agentrewind_cli.workspace.rollback.backup import undone_steps
from agentrewind_cli.workspace.rollback.git_state import git_folder_of
from agentrewind_cli.workspace.rollback.histories import ChosenSteps
from agentrewind_cli.workspace.rollback.plan import RollbackPlan, is_selected, plan_undo
from agentrewind_cli.workspace.rollback.recorded import RecordedRun, Traffic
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
    from_snapshots: bool = False
    notes: list[str] = field(default_factory=list)
    """What the user must know about the source of the plan."""

    @property
    def unknown_scripts(self) -> list[EffectStep]:
        return [] if self.from_snapshots else [step for step in self.steps if step.is_opaque]


class _Askers:
    """Finds the model step that asked for each wrapped tool: the last one before it, if possible in its lane."""

    def __init__(self) -> None:
        self.last_step = 0
        self.tools: dict[int, list[int]] = {}

    def follow(self, events: Iterable[Event]) -> Iterator[Event]:
        in_lane: dict[tuple[object, ...], int] = {}
        for event in events:
            self.last_step = max(self.last_step, event.step)
            keys = (event.parent, event.lane), (event.parent,)
            if isinstance(event, ModelCall):
                in_lane |= dict.fromkeys(keys, event.step)
            elif isinstance(event, ToolCall) and (askers := [in_lane[key] for key in keys if key in in_lane]):
                self.tools.setdefault(askers[0], []).extend([] if event.observed else [event.step])
            yield event


def preview(
    session: Session, project: Project | None, first: int, last: int | None, globs: Sequence[str]
) -> RollbackReport:
    """Plans the undo of steps `first` to `last`. Nothing is written."""
    workspace, secrets, askers = session.meta.workspace, _secrets(session), _Askers()
    if workspace and workspace.in_copy:
        note = f"{session.id} ran in a scratch copy, so it changed none of your files."
        return RollbackReport(session.id, notes=[note])
    started_in = normal(logged_folder(session) or (project.folder if project else ""))
    folder, history = project.folder if project else started_in, FileHistory(project)
    events = askers.follow(row.event for row in timeline(session, installed()))
    steps = steps_to_undo(events, history, Word(started_in), first, None if workspace else last, secrets)
    chosen = ChosenSteps(first, frozenset(() if last is None else [last, *askers.tools.get(last, ())]))
    steps = [step for step in steps if chosen.hold_any(step.number, step.number)]
    globs = [glob.removeprefix(f"{project.root}/" if project else "").removeprefix(f"{folder}/") for glob in globs]
    if workspace and project and project.root in Path.cwd().resolve().parents:
        globs += [f"{Path.cwd().resolve().relative_to(project.root).as_posix()}/{glob}" for glob in globs]
    report = RollbackReport(session.id, steps=[step for step in steps if _concerns(step, folder, globs)])
    report.from_snapshots = workspace is not None
    if project:
        undone = undone_steps(project.root, session)

        def from_traffic() -> RollbackPlan:
            walk = Walk(project, undone, history.texts() if last is not None else {})
            return plan_undo(steps, walk, globs, trust_backups=session.meta.origin == "log")

        plan = None
        if workspace and not _has_only_gaps(session, chosen):
            run = RecordedRun(session, workspace, project, Traffic(steps, askers.last_step, secrets, from_traffic))
            plan, report.notes = run.plan(chosen, globs, undone), run.notes
        report.root, report.plan, report.from_snapshots = project.root, plan or from_traffic(), plan is not None
        if plan is None and session.meta.origin == "log":
            _add_gaps(report, session, project.root, chosen)
    if report.from_snapshots:
        changed = _paths_by_step(session, project) if project else None
        report.steps = [_with_snapshot_hint(step, report.plan, changed) for step in report.steps]
    return report


def _has_only_gaps(session: Session, chosen: ChosenSteps) -> bool:
    """Whether the hooks saw none of the changes that are undone. The log alone may then do better."""
    if not isinstance(session, HookedLog):
        return False
    seen = (each.step or 0 for each in session.journal if each.author == "step" and each.changes)
    unseen = session.lacking.keys() & session.blind.keys()
    return any(chosen.hold_any(n, n) for n in unseen) and not any(chosen.hold_any(n, n) for n in seen)


def _add_gaps(report: RollbackReport, log: Session, root: Path, chosen: ChosenSteps) -> None:
    """A user who has installed hooks expects an exact rollback."""
    if not (MarkFile.of(log.meta.source, log.id).path.exists() or has_hooks(log.meta.source, root)):
        return
    if lacking := {step: why for step, why in lacking_steps(log).items() if chosen.hold_any(step, step)}:
        report.notes += [*lacking_in_words(lacking), "So only what the log shows is undone."]
    unknown = (step.number for step in report.unknown_scripts if step.number in lacking)
    report.plan.left |= {f"step {step}": f"it lacks a snapshot: {lacking[step]}" for step in sorted(unknown)}


def _paths_by_step(session: Session, project: Project) -> dict[int, set[str]] | None:
    """Returns the files that each step of a log with hooks may have changed."""
    if not isinstance(session, HookedLog):
        return None
    paths: dict[int, set[str]] = {step: {f"step {step}"} for step in session.lacking}
    for entry in session.journal:
        if entry.step is not None and entry.author != "other":
            own = (each.path for each in entry.changes if changes_a_file(each) or each.is_git_state)
            paths.setdefault(entry.step, set()).update(filter(None, map(project.from_workspace, own)))
    return paths


def _with_snapshot_hint(step: EffectStep, plan: RollbackPlan, changed: Mapping[int, set[str]] | None) -> EffectStep:
    """A hint knows only the call, so it may say that a file cannot be restored. No snapshot helps with a push."""
    own = changed.get(step.number, set()) if changed else set()
    restored = (git_folder_of(change.path) or change.path for change in plan.changes)
    hint = step.hint or (None if own.isdisjoint(restored) else Hint("", restorable=True, labels=()))
    if hint is None or any("push" in label for label in hint.labels):
        return step
    # What the journal does not have, such as a file outside the workspace, may be any step's.
    is_partial = any(path in own or not any(path in each for each in (changed or {}).values()) for path in plan.left)
    text = "The snapshots undo this" + (", except for what is left alone." if is_partial else ".")
    return replace(step, hint=replace(hint, text=text))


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
