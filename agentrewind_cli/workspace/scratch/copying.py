"""One run's scratch copy: today's project, with what a recording changed put back."""

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Literal

from msgspec import Struct

from agentrewind_cli.errors import RewindError, explain
from agentrewind_cli.progress import working
from agentrewind_cli.session.journal import JournalEntry, PathChange, net_changes
from agentrewind_cli.workspace.listing import is_below, is_folder
from agentrewind_cli.workspace.scratch.agent_files import Agent, AgentFiles
from agentrewind_cli.workspace.scratch.agent_past import rewind_agents
from agentrewind_cli.workspace.scratch.contents import Contents
from agentrewind_cli.workspace.scratch.relocating import Relocator, in_mirror
from agentrewind_cli.workspace.scratch.rewinding import Rewinder, WasLeft, real_path
from agentrewind_cli.workspace.scratch.slots import Slot
from agentrewind_cli.workspace.scratch.syncing import Syncer
from agentrewind_cli.workspace.scratch.today import Today, link_siblings
from agentrewind_cli.workspace.scratch.uv import UvPlaces
from agentrewind_cli.workspace.scratch.view import FileView
from agentrewind_cli.workspace.standard_folders import places_today

Mounts = Literal["none", "plain", "overlays"]
"""What the sandbox can show at a real path. With `none` there is no sandbox, and the copy is at another path."""


class Past(Struct, kw_only=True):
    """What a copy is rewound to."""

    journal: Sequence[JournalEntry] = ()
    was_left: WasLeft = lambda path, id: False
    sessions_before: str = ""
    """The store in the copy has the sessions that are older than this time."""
    whole_snapshot: str = ""
    """A snapshot to show in place of today's files."""
    filling_snapshot: str = ""
    """A snapshot whose files are added where today's folder has none."""
    adjust: Callable[[Today], None] = lambda today: None
    """It may change the blueprint, once the project is rewound."""
    agents: Sequence[Agent] = ()
    """The coding agents whose own files are copied too."""
    began_ms: int | None = None


class ScratchCopy:
    def __init__(
        self,
        root: Path,
        past: Past,
        left_out: Collection[str],
        mounts: Mounts,
        command: Sequence[str] = (),
        environ: Mapping[str, str] = os.environ,
    ) -> None:
        """`command` and `environ` are the program's. Raises FolderTooLarge if the project cannot be copied."""
        self._command, self._environ = command, environ
        self.root = str(root)
        self.problem = ""
        """Why the snapshot that was asked for could not be shown."""
        self._contents = Contents(self.root)
        self._slot: Slot | None = None
        try:
            with working("Making a scratch copy"):
                self._build(past, left_out, mounts)
        except BaseException as error:
            self.close()
            if isinstance(error, OSError):
                problem = f"Cannot make a scratch copy of {root}: {explain(error)}"
                raise RewindError(problem, "Nothing was run. XDG_CACHE_HOME says where the copies go.") from None
            raise

    @property
    def path(self) -> str:
        return in_mirror(self.mirror, self.root)

    @property
    def borrowed_places(self) -> list[str]:
        return [self.path + path.removeprefix(self.root) for path in self.not_copied]

    @property
    def lost(self) -> list[str]:
        """The paths that are not as the recording had them, because their content is nowhere to be had."""
        return self._shown(self._rewinder.lost)

    @property
    def edited(self) -> list[str]:
        return self._shown(self._rewinder.edited)

    def written(self) -> list[str]:
        return self._shown(list(self._syncer.written(self.root)))

    def place(
        self, changes: Sequence[PathChange], relocate: Callable[[bytes], bytes], *, is_needed: bool = True
    ) -> set[str]:
        """Returns the real paths that could not be placed. They count as lost if they are needed."""
        from agentrewind_cli.workspace.scratch.placing import place_changes

        lost = place_changes(changes, self.root, self.path, self._contents, relocate)
        self._rewinder.lost |= lost if is_needed else set()
        return lost

    def place_outside_git(self, change: PathChange, relocate: Callable[[bytes], bytes]) -> None:
        """The change is one of the repository to which the project belongs as a worktree or a submodule."""
        from agentrewind_cli.workspace.roots import outside_git_folder
        from agentrewind_cli.workspace.scratch.placing import place_git_state

        folder = outside_git_folder(self.root, self.root)
        if folder in self.moved and not place_git_state(
            change, folder, in_mirror(self.mirror, folder), self._contents, relocate
        ):
            self._rewinder.lost.add(folder)

    def move_on(self, old: str, new: str) -> bool:
        """Shows the snapshot `new` in place of `old`, and drops what was written. With False, make a new copy."""
        if not self._rewinder.move_on(old, new):
            return False
        self._adjust(self._today)
        self._syncer.sync(self._today.blueprint, Path(self.root).anchor, self._today.listed_at)
        return True

    def close(self) -> None:
        self._contents.close()
        if self._slot:
            self._slot.release()

    def _build(self, past: Past, left_out: Collection[str], mounts: Mounts) -> None:
        has_overlays = mounts == "overlays"
        today = Today(self.root, left_out, in_sandbox=mounts != "none")
        self._today, self._adjust = today, past.adjust
        uv = UvPlaces(today.blueprint, self.root, self._command, self._environ)
        self._rewinder = Rewinder(today.blueprint, self.root, self._contents)
        self._rewind_project(today, past, has_overlays=has_overlays)
        earlier = self._rewind_outside(today, past, uv.environments, has_overlays=has_overlays)
        self.agents = AgentFiles(past.agents, today.blueprint, self._contents, today.trees, in_sandbox=mounts != "none")
        logs = rewind_agents(self.agents, self._rewinder, past.journal, past.began_ms) if past.agents else []
        self.moved = list(dict.fromkeys([*today.trees, *self.outside, *self.agents.moved]))
        self.not_copied = [path for path in today.not_copied if today.blueprint.get(path)]
        environments = (*today.installed, *uv.environments)
        self.has_environment = any(os.path.exists(os.path.join(each, "pyvenv.cfg")) for each in environments)
        caches = [uv.cache] if uv.cache and not has_overlays else []
        if caches:
            uv.add_cache()
        if mounts == "none":
            link_siblings(today.blueprint, [*self.moved, *caches], self.agents.around if past.agents else ())

        self._slot = Slot(self.root)
        self.mirror = self._slot.mirror
        self.relocator = Relocator(self.mirror, self.moved) if mounts == "none" else None
        self.agents.adapt(self.relocator, logs)
        self._syncer = Syncer(self._slot, self._contents, self.relocator, today.installed)
        self._syncer.sync(today.blueprint, Path(self.root).anchor, today.listed_at)
        self.uv_cache = in_mirror(self.mirror, uv.cache) if caches else ""
        self.view = self._view(today, earlier, uv.cache)
        self.agents.show_in(self.view, self.mirror)

    def _rewind_project(self, today: Today, past: Past, *, has_overlays: bool) -> None:
        changes = net_changes(change for entry in past.journal for change in entry.changes)
        today.add_borrowed({real_path(self.root, change.path) for change in changes}, mounts=has_overlays)
        self.shows_snapshot = bool(past.whole_snapshot) and self._shows(past.whole_snapshot, only_missing=False)
        if not self.shows_snapshot:
            if past.filling_snapshot:
                self._shows(past.filling_snapshot, only_missing=True)
            self._rewinder.undo(changes, past.was_left)
        today.add_stores(past.sessions_before)
        past.adjust(today)

    def _rewind_outside(self, today: Today, past: Past, environments: list[str], *, has_overlays: bool) -> list[str]:
        """Returns the paths outside the project that the recording wrote, or that it did not find."""
        changes = {}
        for change in net_changes(change for entry in past.journal for change in entry.outside):
            for path in places_today(change, Path(self.root), self._environ):
                if path in today.trees[1:]:
                    self._rewinder.put_git_state(path, change.before)
                elif not (change.after or any(is_below(path, tree) or is_below(tree, path) for tree in today.trees)):
                    changes[path] = change
        self.outside = today.add_outside(changes, environments, mounts=has_overlays)
        """The real paths outside the project that have a twin in the mirror."""
        own = {path: change for path, change in changes.items() if not change.by_tool}
        self._rewinder.put({path: change.before for path, change in own.items() if not change.is_state_folder})
        kept = [path for path, change in changes.items() if change.by_tool or change.before]
        earlier = [path for path, change in changes.items() if not change.is_state_folder]
        for path, change in own.items():
            if change.before and change.is_state_folder:
                earlier += self._rewinder.hide_additions(path, change.before, kept)
        return earlier

    def _view(self, today: Today, earlier: list[str], uv_cache: str) -> FileView:
        def twin(path: str) -> Path:
            return Path(in_mirror(self.mirror, path))

        view = FileView(
            copies={Path(tree): twin(tree) for tree in (*today.trees, *today.environments)},
            borrowed=list(map(Path, self.not_copied)),
            earlier={},
        )
        for path in earlier:
            wanted = today.blueprint.get(path)
            if not (is_folder(wanted) or any(is_below(path, folder) for folder in today.environments)):
                view.earlier[Path(path)] = twin(path) if wanted else None
        if self.uv_cache:
            view.copies[Path(self.uv_cache)] = Path(self.uv_cache)
        elif uv_cache:
            view.borrowed.append(Path(uv_cache))
        return view

    def _shows(self, snapshot: str, *, only_missing: bool) -> bool:
        try:
            self._rewinder.start_from(snapshot, only_missing=only_missing)
        except RewindError as error:
            self.problem = error.message
        return not self.problem

    def _shown(self, paths: Collection[str]) -> list[str]:
        from agentrewind_cli.workspace.roots import shortened

        inside = (Path(path).relative_to(self.root).as_posix() for path in paths if is_below(path, self.root))
        return sorted([*inside, *(shortened(path) for path in paths if not is_below(path, self.root))])
