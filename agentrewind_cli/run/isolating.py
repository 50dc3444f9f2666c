"""Chooses where a run's program works: the real folder with snapshots, or a scratch copy at some level of isolation."""

import contextlib
import os
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from msgspec.structs import replace

from agentrewind_cli.config.file import Isolation, load_config
from agentrewind_cli.engine.interfaces import Preset
from agentrewind_cli.engine.presets import chosen_folder
from agentrewind_cli.errors import RewindError, Say
from agentrewind_cli.gateway.files import RunFiles
from agentrewind_cli.gateway.source import Source
from agentrewind_cli.program.child import Program
from agentrewind_cli.program.sandbox.probe import has_overlays, why_no_sandbox
from agentrewind_cli.run.agents import agents_of, own_files
from agentrewind_cli.run.rerun import program_for
from agentrewind_cli.run.unwrapped import names_of, unwrapped_calls
from agentrewind_cli.session.journal import FileState, JournalEntry, is_inside_path, net_changes
from agentrewind_cli.session.meta import sessions_before, unix_ms
from agentrewind_cli.session.model import Session
from agentrewind_cli.session.placeholders import restore_value
from agentrewind_cli.store.command_paths import home_folder
from agentrewind_cli.store.folder import Store
from agentrewind_cli.store.journal import read_journal
from agentrewind_cli.store.reader import StoredSession
from agentrewind_cli.store.recorder import Recorder
from agentrewind_cli.store.sources import BundledSession
from agentrewind_cli.workspace import roots
from agentrewind_cli.workspace.listing import FolderTooLarge
from agentrewind_cli.workspace.scratch.view import FileView

if TYPE_CHECKING:
    from agentrewind_cli.workspace.scratch.copying import Mounts, Past, ScratchCopy
    from agentrewind_cli.workspace.scratch.rewinding import WasLeft

_WAYS_OUT = "Record it with --workspace DIR to name the folder that it works in, or pass --isolation none."
_MOST_NAMED = 5


def choose_isolation(asked: Isolation | None, folder: Path) -> Isolation:
    """Returns the level of a flag or of agentrewind.toml, which never weakens, or else the strongest that works."""
    level = asked or load_config(folder, Path.cwd()).replay.isolation
    if level not in (None, "sandbox"):
        return level
    if (reason := why_no_sandbox()) and level:
        raise RewindError(f"No sandbox can run here: {reason}.", "Or choose --isolation copy.")
    return "copy" if reason else "sandbox"


def recording_files(
    recorder: Recorder, program: Program, workspace: Path | Literal[False] | None, say: Say, preset: Preset | None
) -> RunFiles:
    """Takes the first snapshot of a recording in the real folder. `workspace` is the user's choice, if there is one."""
    files = RunFiles()
    if program.command and workspace is not False:
        from agentrewind_cli.workspace.tracking import start_tracking

        works_in = program.folder / chosen_folder(program.command, preset)
        candidates = [workspace] if workspace else roots.usual_roots(works_in if works_in.is_dir() else program.folder)
        if tracker := start_tracking(
            recorder, candidates, program.folder, program.environ, say, is_chosen=bool(workspace)
        ):
            has_shims = recorder.meta.entropy is not None
            files.track(tracker, program, every_step=bool(preset or workspace), has_shims=has_shims)
            if preset:
                own = own_files(preset, program)
                tracker.keep_agents_files(own.memory, own.continued or ())
    return files


def rerun_files(source: Source, asked: Isolation | None, *, tests_todays_code: bool = False) -> RunFiles:
    """Makes the scratch copy in which the source's program runs again, and tells the source where that is."""
    program = source.program
    if not program.command:
        if asked not in (None, "none"):
            raise RewindError("--isolation needs a command that agentrewind starts.", "Leave it out.")
        return RunFiles()
    level = choose_isolation(asked, program.folder)
    if level == "none":
        return _with_file_check(_with_agents_files(RunFiles(level), source), source)
    session = source.session
    past = _with_agents(_past(source, tests_todays_code=tests_todays_code), source)
    candidates = roots_for(session, program.folder)
    copy = _first_copy(candidates, past, source, level)
    if copy is None:
        is_asked = bool(asked or source.config.replay.isolation)
        files = _without_a_copy(source, level, candidates[-1] if candidates else program.folder, is_asked=is_asked)
        return _with_file_check(_with_agents_files(files, source), source)
    _say_what_is_missing(copy, source)
    if past.filling_snapshot and not copy.problem and Path(copy.root) == program.folder.resolve():
        source.program = _in_recorded_subfolder(session, program)
    files = RunFiles(level, copy, past.journal)
    source.run_at(_moved_folders(source, files))
    return _with_file_check(files, source)


def _with_file_check(files: RunFiles, source: Source) -> RunFiles:
    if source.has_ignored_tools:
        from agentrewind_cli.run.checking import add_file_check

        add_file_check(files, source, journal_of(source), roots_for(source.session, source.program.folder))
    return files


def track_rerun(files: RunFiles, source: Source, recorder: Recorder) -> None:
    """Gives the session that a re-run writes its own snapshots, and what it needs of its source's journal."""
    from agentrewind_cli.workspace.snapshots.database import SnapshotError
    from agentrewind_cli.workspace.tracking import Tracker, start_tracking

    program, copy = source.program, files.copy
    tracker = None
    if copy:
        recorder.runs_in(files.place_of(program.folder), files.place_of(Path(copy.root)), _moved_home(source, files))
        try:
            tracker = Tracker(
                recorder, Path(copy.path), program.environ, source.say, copy.borrowed_places, real_root=Path(copy.root)
            )
        except (FolderTooLarge, SnapshotError) as error:
            source.say(f"The new session has no snapshots. {error}".rstrip())
        else:
            described = roots.described(Path(copy.root), program.folder, tracker.start)
            # Today's folder lacks a bundle's files for a re-run of the new session too.
            is_packed = source.is_trusted and (source.session.meta.workspace or described).packed
            recorder.keep_workspace(
                replace(described, in_copy=True, packed=is_packed, sessions_before=sessions_before(source.session.meta))
            )
            tracker.add(inherited_entry(list(files.journal)))
    elif files.isolation == "none" and source.session.meta.workspace:
        candidates = roots_for(source.session, program.folder)
        tracker = start_tracking(recorder, candidates, program.folder, program.environ, source.say, is_chosen=False)
        if tracker and files.agent_copy:
            recorder.runs_in(str(program.folder), str(tracker.root), _moved_home(source, files))
            kept = (entry for entry in journal_of(source) if entry.inherited)
            tracker.add(JournalEntry(inherited=True, outside=inherited_entry(list(kept)).outside))
    if tracker:
        files.track(tracker, program, every_step=source.preset is not None, has_shims=recorder.meta.entropy is not None)


def inherited_entry(journal: list[JournalEntry]) -> JournalEntry:
    """The real folder still has what the source's run left. So a re-run of its fork must undo that too."""
    changes = net_changes(change for entry in journal for change in entry.changes)
    outside = net_changes(change for entry in journal for change in entry.outside)
    return JournalEntry(inherited=True, changes=changes, outside=outside)


def journal_of(source: Source) -> list[JournalEntry]:
    session = source.session
    journal = read_journal(session.path) if session.meta.workspace else []
    for change in (change for entry in journal for change in (*entry.changes, *entry.outside)):
        change.path = restore_value(change.path, source.vault) if not session.meta.foreign else change.path
    return journal


def _past(source: Source, *, tests_todays_code: bool) -> "Past":
    from agentrewind_cli.workspace.scratch.copying import Past

    session, workspace = source.session, source.session.meta.workspace
    if workspace is None:
        return Past()
    journal = journal_of(source)
    if not source.is_trusted:  # A stranger's files may be code, which the user's own command would then run.
        if journal or workspace.packed:
            source.say(f"The files of {session.id} are not put back, because it is not your own. --trust does that.")
        return Past()
    for entry in journal if workspace.in_copy else ():
        if not entry.inherited:  # What git did in that copy never reached the real repository.
            entry.outside = [change for change in entry.outside if not change.after]
    is_whole = source.preset is not None and not tests_todays_code and not workspace.packed
    if is_whole or workspace.packed:
        _prepare_first_snapshot(session)
    return Past(
        journal=journal,
        sessions_before=sessions_before(session.meta),
        was_left=_was_left(session.path.parent, journal),
        whole_snapshot=workspace.start if is_whole else "",
        filling_snapshot=workspace.start if workspace.packed else "",
    )


def _with_agents(past: "Past", source: Source) -> "Past":
    return replace(past, agents=agents_of(source), began_ms=unix_ms(source.session.meta.created_at))


def _with_agents_files(files: RunFiles, source: Source) -> RunFiles:
    """A coding agent that works in the real folder still gets a copy of its own files."""
    if not (source.preset or source.recognised):
        return files
    from agentrewind_cli.workspace.scratch.agent_copy import AgentCopy
    from agentrewind_cli.workspace.scratch.copying import Past

    past = _with_agents(Past(journal=journal_of(source) if source.is_trusted else ()), source)
    if past.agents:
        files.agent_copy = copy = AgentCopy(past, in_sandbox=files.view is not None)
        _say_what_is_left_out(copy.agents.too_large, source)
        if files.view:
            copy.agents.show_in(files.view, copy.mirror)
        else:
            meta, folder = source.session.meta, str(source.program.folder)
            projects = {str(root): str(root) for root in roots_for(source.session, source.program.folder)}
            source.run_at(_moved_homes(source, files) | projects | {meta.project or folder: folder})
    return files


def _prepare_first_snapshot(session: Session) -> None:
    from agentrewind_cli.workspace.snapshots.database import SnapshotError, SnapshotStore

    if isinstance(session, BundledSession):
        from agentrewind_cli.workspace.packing.receiving import receive_opened

        receive_opened(session)
    with contextlib.suppress(SnapshotError), contextlib.closing(SnapshotStore()) as store, store.writing():
        store.note_use(session.meta.uid)


def _in_recorded_subfolder(session: Session, program: Program) -> Program:
    """Moves a program that was started at the root of a bundle's workspace to the folder in which it was recorded."""
    inside = session.meta.workspace and session.meta.workspace.folder
    if not (inside and is_inside_path(inside)):
        return program
    folder, command = program.folder / inside, program.command
    if session.meta.command and command == program_for(session, (), trust=True, folder=program.folder).command:
        command = program_for(session, (), trust=True, folder=folder).command
    return replace(program, folder=folder, command=command)


def _was_left(store: Path, own: list[JournalEntry]) -> "WasLeft":
    @cache
    def left() -> set[tuple[str, str | None]]:
        entries = list(own)
        for path in Store(store).session_paths():
            with contextlib.suppress(RewindError, OSError):
                entries += read_journal(path)
        return {(change.path, id) for entry in entries for change in entry.changes for id in _ids(change.after)}

    return lambda path, id: (path, id) in left()


def _ids(state: FileState | None) -> list[str | None]:
    return [state.id, state.lf_id] if state else [None]


def roots_for(session: Session, folder: Path) -> list[Path]:
    """The folders that may be copied for a run in `folder`. The session's own workspace comes first."""
    workspace, folder = session.meta.workspace, folder.resolve()
    own = None
    if workspace and isinstance(session, StoredSession) and not session.meta.foreign:
        recorded = roots.root_of(workspace, session.folder)
        if recorded.is_dir() and (folder == session.folder.resolve() or folder.is_relative_to(recorded)):
            own = recorded
    if workspace and own is None:
        own = folder if workspace.folder == "." else roots.root_above(workspace, folder)
    if workspace and workspace.packed and workspace.folder and own is None:
        own = folder
    candidates = dict.fromkeys([own, *roots.usual_roots(folder)])
    return [root for root in candidates if root and not roots.is_home(root)]


def _first_copy(candidates: list[Path], past: "Past", source: Source, level: Isolation) -> "ScratchCopy | None":
    from agentrewind_cli.workspace.scratch.copying import Past, ScratchCopy

    mounts: Mounts = "none"
    if level == "sandbox":
        mounts = "overlays" if has_overlays() else "plain"
    session, environ = source.session, source.program.environ
    for root in candidates:
        with contextlib.suppress(FolderTooLarge):
            return ScratchCopy(
                root, past, roots.own_paths(session.path, root, environ), mounts, source.program.command, environ
            )
        if past.journal:
            source.say(f"{root} is too large to copy, so the files of {session.id} are not put back.")
            past = Past(agents=past.agents, began_ms=past.began_ms)
    return None


def _without_a_copy(source: Source, level: Isolation, folder: Path, *, is_asked: bool) -> RunFiles:
    folder = folder.resolve()
    reason = f"{folder} is {'the home folder' if roots.is_home(folder) else 'too large'}, so it is not copied."
    if level == "sandbox":
        files = RunFiles(level)
        files.view = FileView(borrowed=[] if folder == folder.parent else [folder])
        return files
    if is_asked:
        raise RewindError(reason, _WAYS_OUT)
    if names := names_of(unwrapped_calls(source.session)):
        raise RewindError(f"{reason} These tools would run again in it: {', '.join(names[:_MOST_NAMED])}.", _WAYS_OUT)
    source.say(f"{reason} The program runs in the real folder.")
    return RunFiles("none")


def _say_what_is_missing(copy: "ScratchCopy", source: Source) -> None:
    name, workspace = source.session.id, source.session.meta.workspace
    if copy.problem:
        source.say(f"The first snapshot of {name} is missing or damaged, so the run starts from today's files.")
    if workspace and not workspace.end and source.session.meta.finished:
        source.say(f"The snapshots of {name} stopped before its end, so some of its changes are not put back.")
    _say_what_is_left_out(copy.agents.too_large, source)
    if copy.relocator and (linked := [os.path.relpath(path, copy.root) for path in copy.not_copied]):
        source.say(
            f"These are too large to copy, so the copy links to the real ones: {', '.join(linked[:_MOST_NAMED])}."
        )


def _say_what_is_left_out(paths: list[str], source: Source) -> None:
    if paths:
        names = ", ".join(map(roots.shortened, paths[:_MOST_NAMED]))
        source.say(f"These of the agent's own files are too large to copy, so it does not see them: {names}.")


def _moved_homes(source: Source, files: RunFiles) -> dict[str, str]:
    """Maps the home folder, and a coding agent's folders elsewhere, to where the program finds them now."""
    moved: dict[str, str] = {}
    home, meta = home_folder(), source.session.meta
    if copy := files.copy or files.agent_copy:
        # A session that was made in a copy names that copy's folders.
        real = ((meta.project, str(source.program.folder.resolve())), (meta.home, os.path.realpath(home)))
        old_mirror = next((seen.removesuffix(path) for seen, path in real if seen.endswith(path) and seen != path), "")
        for folder in (*copy.agents.variables().values(), *copy.agents.tops):
            if not (home and Path(folder).is_relative_to(home)):  # What is in the home folder moves with it.
                place = copy.relocator.twin(folder) if copy.relocator else folder
                moved |= {each: place for each in (folder, old_mirror + folder) if each != place}
    if new_home := _moved_home(source, files):
        moved[home] = new_home
    if home and source.recorded_home:
        moved[source.recorded_home] = new_home or home
    return moved


def _moved_home(source: Source, files: RunFiles) -> str:
    home = files.placed(source.program).environ.get("HOME", "")
    return "" if home == source.program.environ.get("HOME") else home


def _moved_folders(source: Source, files: RunFiles) -> dict[str, str]:
    """Maps each folder that the recording may name to where the program finds it now."""
    assert files.copy
    meta, root, folder = source.session.meta, Path(files.copy.root), source.program.folder
    moved = {str(root): files.place_of(root)} | _moved_homes(source, files)
    if meta.project and meta.workspace and (recorded := roots.root_above(meta.workspace, Path(meta.project))):
        moved[str(recorded)] = files.place_of(root)
    is_same_project = isinstance(source.session, StoredSession) and meta.project == str(source.session.folder)
    if meta.project and not (is_same_project and Path(meta.project).is_relative_to(root)):
        moved[meta.project] = files.place_of(folder)
    return moved
