"""Plans the rollback of a recording that has snapshots. Its traffic tells only what they cannot."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from os import environ

from msgspec.structs import replace

from agentrewind_cli.analysis.effects.hints import harmful
from agentrewind_cli.analysis.effects.steps import EffectStep
from agentrewind_cli.analysis.effects.texts import is_partial
from agentrewind_cli.errors import DamagedSession
from agentrewind_cli.session.journal import GIT_FOLDER, JournalEntry, PathChange, Workspace
from agentrewind_cli.session.model import Session
from agentrewind_cli.session.placeholders import restore_value
from agentrewind_cli.workspace.history.moments import changes_a_file
from agentrewind_cli.workspace.hooks.hooked import HookedLog, journal_of
from agentrewind_cli.workspace.listing import FolderTooLarge
from agentrewind_cli.workspace.project import Project, was_stored_here
from agentrewind_cli.workspace.rollback import unlisted
from agentrewind_cli.workspace.rollback.histories import ChosenSteps, Histories
from agentrewind_cli.workspace.rollback.journal_plan import JournalPlanner, JournalSource
from agentrewind_cli.workspace.rollback.plan import PlannedChange, RollbackPlan, is_selected
from agentrewind_cli.workspace.rollback.targets import NOT_KEPT
from agentrewind_cli.workspace.rollback.walk import BY_HAND, OUTSIDE
from agentrewind_cli.workspace.roots import own_paths
from agentrewind_cli.workspace.snapshots.database import SnapshotError
from agentrewind_cli.workspace.snapshots.trees import changes_between

_AFTER_THE_END = "it changed after the last snapshot, and nothing shows whether the run or you did that"
_MOST_NAMED = 10
_OTHER_REPOSITORY = "git keeps this worktree's commits and index there, so they stay as the run left them"


@dataclass(frozen=True)
class Traffic:
    """What a session's calls show."""

    steps: Sequence[EffectStep]
    """Those that are undone."""
    last_step: int
    secrets: Mapping[str, str]
    plan: Callable[[], RollbackPlan]


class RecordedRun:
    def __init__(self, session: Session, workspace: Workspace, project: Project, traffic: Traffic) -> None:
        self.notes: list[str] = []
        self._session = session
        self._workspace = workspace
        self._project = project
        self._traffic = traffic
        self._store = project.contents.store

    def plan(self, chosen: ChosenSteps, globs: Sequence[str], undone: Mapping[str, list[int]]) -> RollbackPlan | None:
        """Returns None if the journal cannot be used."""
        name, journal = self._session.id, self._journal()
        if journal is None:
            self.notes.append(f"The snapshots of {name} are missing or damaged, so only what its calls show is undone.")
            return None
        borrowed, is_whole = [], True
        try:
            borrowed = self._in_project(unlisted.borrowed_folders(self._store, self._workspace.start))
            entries = unlisted.completed(journal, self._workspace, self._traffic.last_step, self._store)
        except SnapshotError:
            entries, is_whole = journal, False
        patched = self._patched()
        if isinstance(self._session, HookedLog):
            earlier = {
                self._project.from_workspace(path) or path: steps for path, steps in self._session.undone().items()
            }
            undone = {path: [*earlier.get(path, ()), *undone.get(path, ())] for path in {*earlier, *undone}}
        source = JournalSource(
            entries=[replace(entry, changes=self._moved(entry.changes)) for entry in entries],
            is_own=lambda state: was_stored_here(self._session, state.id, self._store, is_listing=state.is_folder),
            # In a log, an edit after the last turn is like one between two turns.
            may_merge=lambda path: isinstance(self._session, HookedLog) or path in patched,
            checkout=f"agentrewind checkout {name}",
            other_copy=lambda path: from_traffic().get(path),
            undone=undone,
        )

        @cache
        def from_traffic() -> dict[str, PlannedChange]:
            return {change.path: change for change in self._traffic.plan().changes}

        planner = JournalPlanner(source, self._project, chosen)
        plan = planner.plan(globs)
        if planner.lacks_content or not is_whole:
            self.notes.append(
                f"The snapshots of {name} are missing or damaged here, so content also comes from git and its calls."
            )
        others = self._above_the_root(journal, chosen) | self._unseen(borrowed) | self._after_the_end(journal)
        others = {path: why for path, why in others.items() if path not in undone and is_selected(path, globs)}
        repositories = (
            each.path for entry in journal if entry.author != "other" for each in entry.outside if each.after
        )
        others |= {path: _OTHER_REPOSITORY for path in repositories if plan.changes and is_selected(path, globs)}
        plan.left = others | plan.left
        if isinstance(self._session, HookedLog):
            self._add_gaps(plan, self._session, chosen, globs)
        outside = (each.path for entry in journal for each in entry.outside if not (each.after or each.is_state_folder))
        plan.not_covered = [path for path in dict.fromkeys([*borrowed, *outside]) if is_selected(path, globs)]
        return plan

    def _add_gaps(self, plan: RollbackPlan, log: HookedLog, chosen: ChosenSteps, globs: Sequence[str]) -> None:
        """Names the steps that lack a snapshot, and the files that changed while no tool ran."""
        lacking = {step: why for step, why in sorted(log.lacking.items()) if chosen.hold_any(step, step)}
        plan.left |= {f"step {step}": f"it lacks a snapshot: {why}" for step, why in lacking.items()}
        between = [each for each in log.journal if each.author == "other" and chosen.hold_any(*[each.step or 0] * 2)]
        ours = set(map(id, log.rolled_back))
        changes = (each for entry in between for each in entry.changes if id(each) not in ours)
        paths = self._in_project([each.path for each in changes if changes_a_file(each)])
        if paths := sorted({path for path in paths if is_selected(path, globs)}):
            more = f" and {len(paths) - _MOST_NAMED} more" if len(paths) > _MOST_NAMED else ""
            self.notes.append(f"What you or another program changed stays: {', '.join(paths[:_MOST_NAMED])}{more}.")

    def _journal(self) -> list[JournalEntry] | None:
        start, end = self._workspace.start, self._workspace.end
        try:
            journal = [entry for entry in journal_of(self._session) if not entry.inherited]
            # Without this check, a lost journal would look like a run that changed nothing.
            if not journal and end not in ("", start) and changes_between(self._store, start, end):
                return None
        except (DamagedSession, SnapshotError):
            return None
        for change in (change for entry in journal for change in entry.changes):
            change.path = restore_value(change.path, self._traffic.secrets)
        return journal

    def _moved(self, changes: Sequence[PathChange]) -> list[PathChange]:
        return [replace(each, path=path) for each in changes if (path := self._project.from_workspace(each.path))]

    def _in_project(self, paths: Sequence[str]) -> list[str]:
        return list(filter(None, map(self._project.from_workspace, paths)))

    def _above_the_root(self, journal: Sequence[JournalEntry], chosen: ChosenSteps) -> dict[str, str]:
        """`--root` may name a folder inside the workspace."""
        if self._project.workspace.is_relative_to(self._project.root):
            return {}
        histories = Histories(journal, chosen, {}).paths
        files = (path for path, each in histories.items() if each.stretches and not (each.last and each.last.is_folder))
        return {
            str(self._project.workspace / path): OUTSIDE for path in files if not self._project.from_workspace(path)
        }

    def _patched(self) -> set[str]:
        paths: dict[str | None, bool] = {}
        for effect in (effect for step in self._traffic.steps for effect in harmful(step.effects)):
            path = self._project.relative(effect.path.text)
            paths[path] = paths.get(path, True) and is_partial(effect)
        return {path for path, is_patched in paths.items() if path and is_patched}

    def _unseen(self, borrowed: Sequence[str]) -> dict[str, str]:
        """Returns what the calls destroyed in places of which there is no snapshot."""
        found: dict[str, str] = {}
        project = self._project
        for step in self._traffic.steps:
            for effect in harmful(step.effects):
                path, text = project.relative(effect.path.text), effect.path.text
                if effect.kind == "other":
                    found |= {f"{effect.label} (step {step.number})": BY_HAND} if "push" in effect.label else {}
                elif not effect.path.known or GIT_FOLDER in text.split("/"):
                    continue
                elif path is None:
                    found |= {} if self._stays_in_project(text) else {text: OUTSIDE}
                elif not (project.root / path).is_relative_to(project.workspace):
                    found[path] = "it is outside the folder of which snapshots were taken"
                elif any(path.startswith(f"{folder}/") for folder in borrowed):
                    found[path] = NOT_KEPT
        return found

    def _stays_in_project(self, logged: str) -> bool:
        """A link in the project may lead out of it."""
        project = self._project
        inside = logged.removeprefix(f"{project.folder}/")
        return inside != logged and (project.root / inside).resolve().is_relative_to(project.workspace)

    def _after_the_end(self, journal: Sequence[JournalEntry]) -> dict[str, str]:
        if self._workspace.end:
            return {}
        self.notes.append(f"The snapshots of {self._session.id} stopped before its end. Later changes are not undone.")
        last = next((entry.snapshot for entry in reversed(journal) if entry.snapshot), self._workspace.start)
        root = self._project.workspace
        with suppress(SnapshotError, FolderTooLarge, OSError):
            changed = unlisted.changed_since(self._store, last, root, own_paths(self._session.path, root, environ))
            return dict.fromkeys(self._in_project(changed), _AFTER_THE_END)
        return {"the end of the run": "there is no snapshot of it"}
