"""`resume`: a new log that ends before a step, and a new folder with the files of that moment."""

import contextlib
import os
import shutil
import stat
import uuid
from collections.abc import Mapping, Sequence
from itertools import count
from pathlib import Path

from msgspec.structs import replace

from agentrewind_cli.engine.coding_agents import LogCut
from agentrewind_cli.errors import RewindError
from agentrewind_cli.session.journal import JournalEntry
from agentrewind_cli.session.model import Session
from agentrewind_cli.session.structs import JsonStruct
from agentrewind_cli.store.files import replace_file
from agentrewind_cli.workspace import roots
from agentrewind_cli.workspace.history.checkout import check_out
from agentrewind_cli.workspace.history.moments import WorkspaceHistory, open_history
from agentrewind_cli.workspace.hooks.cuts import first_left_out
from agentrewind_cli.workspace.hooks.hooked import HookedLog
from agentrewind_cli.workspace.hooks.logs import agent_named, agents
from agentrewind_cli.workspace.hooks.marks import FormerSession, MarkFile
from agentrewind_cli.workspace.snapshots.needs import keep_needed
from agentrewind_cli.workspace.snapshots.trees import everything_in, root_state


class Resumed(JsonStruct, kw_only=True):
    """`dir` has the files. `command` goes on with the session if it is run in `cwd`, which is `dir` or a folder in it.

    `leftOut` has what no snapshot holds, such as `node_modules/`. `notes` says what else is missing or unsure.
    """

    session_id: str
    dir: str
    cwd: str
    command: list[str]
    log: str
    step: int
    left_out: list[str] = []
    notes: list[str] = []


def resume_log(
    session: Session, step: int, folder: Path | None, arguments: Sequence[str], *, will_run: bool
) -> Resumed:
    """Everything that can be refused is refused before the first write."""
    if session.meta.origin != "log":
        raise RewindError(f"{session.id} is a recording, and `resume` needs an agent's own log.", "Use `fork`.")
    if (agent := agent_named(session.meta.source)) is None:
        raise RewindError(f"A {session.meta.source} log cannot be resumed: only those of {', '.join(agents())} can.")
    with open_history(session) as history:
        log = history.session
        assert isinstance(log, HookedLog)
        history.check_step(step)
        before = first_left_out(log, step)
        snapshot = history.before(step)
        _check_quiet(history, log, step)
        target = _target(log.root, folder, step)
        start = target / (history.workspace.folder or ".")
        cut = LogCut(log.path, (log.id, str(uuid.uuid4())), before, start, _moves(log, target))
        files = agent.cut_log(cut, os.environ)
        command = agent.resume_command(cut.new_id, arguments)
        if will_run and not shutil.which(command[0]):
            raise RewindError(f"`{command[0]}` is not on your PATH.", "Add it, or pass --no-run.")
        with contextlib.ExitStack() as undo:
            for path, content in files.items():
                Path(path).parent.mkdir(0o700, parents=True, exist_ok=True)
                replace_file(Path(path), content, 0o600)
                undo.callback(os.unlink, path)
            checkout = check_out(log, target, step)
            undo.pop_all()
        start.mkdir(parents=True, exist_ok=True)
        _move_links(history, snapshot, target, cut)
        _copy_marks(history, log, cut, target, next(iter(files)), step)
    return Resumed(
        session_id=cut.new_id,
        dir=str(target),
        cwd=str(start),
        command=command,
        log=next(iter(files)),
        step=step,
        left_out=checkout.left_out,
        notes=checkout.notes,
    )


def _check_quiet(history: WorkspaceHistory, log: HookedLog, step: int) -> None:
    """The model would take an earlier step for done, and its changes would be missing."""
    has_passed = False
    for edit in history.edits:
        has_passed |= edit.position >= step
        first = edit.position if edit.since is None else edit.since
        # Beside a server that runs all day, every edit of the user has an unknown author.
        may_be_step = edit.author == "step" or (edit.author == "unknown" and first not in log.background)
        if has_passed and may_be_step and first < step and edit.changes:
            raise RewindError(f"Step {first} was still changing files when step {step} began.", "Choose another step.")


def _target(root: Path, folder: Path | None, step: int) -> Path:
    if folder is None:
        endings = (f"-{number}" if number > 1 else "" for number in count(1))
        beside = (root.with_name(f"{root.name}-step-{step}{ending}") for ending in endings)
        return next(path for path in beside if not os.path.lexists(path))
    target = Path(os.path.realpath(folder))
    if target.is_relative_to(root):
        raise RewindError(f"{folder} is inside the project, which must stay as it is.", "Name a folder outside it.")
    if os.path.lexists(folder) and not (folder.is_dir() and not any(folder.iterdir())):
        raise RewindError(f"{folder} is not empty, so name a new or an empty folder.")
    return target


def _moves(log: HookedLog, target: Path) -> Mapping[str, str]:
    """The log may name the project through a link, or from the home folder."""
    old = {str(log.root)}
    logged = Path(log.meta.project or log.root)
    old |= {str(each) for each in (logged, *logged.parents) if Path(os.path.realpath(each)) == log.root}
    if (short := roots.shortened(str(log.root))).startswith("~/"):
        old |= {home + short[1:] for home in ("~", "$HOME", "${HOME}", os.path.expanduser("~"))}
    return dict.fromkeys(old, str(target))


def _move_links(history: WorkspaceHistory, snapshot: str, target: Path, cut: LogCut) -> None:
    """A write through a link that names the old folder would change the project."""
    for path, state in everything_in(history.store, root_state(history.store, snapshot)):
        if stat.S_ISLNK(state.mode) and (link := target / path).is_symlink():
            named, real = os.readlink(link), Path(os.path.realpath(link))
            new = cut.moved(named)
            if history.root and real.is_relative_to(history.root):
                new = str(target / real.relative_to(history.root)) if new == named else new
            if new != named:
                link.unlink()
                link.symlink_to(new)


def _copy_marks(history: WorkspaceHistory, log: HookedLog, cut: LogCut, target: Path, path: str, step: int) -> None:
    """The steps before the cut keep their snapshots, so the new session can be rolled back and resumed as a whole."""
    marks, store = log.marks_before(step), history.store
    if not marks:
        return
    file = MarkFile.of(log.heading.agent, cut.new_id)
    origins = [*log.heading.origins, FormerSession(session=log.id, root=str(log.root), until=marks[-1].time)]
    heading = replace(
        log.heading, session=cut.new_id, log=path, folder=str(cut.folder), root=str(target), origins=origins
    )
    with store.writing():
        store.keep(file.uid, None, {mark.snapshot for mark in marks} - {""}, is_listing=True, is_needed=False)
        keep_needed(store, file.uid, None, JournalEntry(changes=[c for mark in marks for c in mark.changes or ()]))
        # The new folder is a repository of its own, and has none of the borrowed folders.
        file.append(heading, *(replace(mark, borrowed=[], git_folder="", git_state=None) for mark in marks))
