"""The backup of a rollback. It can put the files back, even if the process died while it changed them.

A backup holds the old and the new version of every file, and is complete before the first file is changed. Each file is
then replaced in one rename, so it is always one of the two versions. Applying and reverting use the same loop.
"""

import os
import shutil
import time
from contextlib import suppress
from pathlib import Path

import msgspec
import platformdirs

from agentrewind_cli.errors import RewindError
from agentrewind_cli.progress import counted
from agentrewind_cli.session import jsonio
from agentrewind_cli.session.events import JsonStruct
from agentrewind_cli.session.model import Session
from agentrewind_cli.store.files import replace_file
from agentrewind_cli.workspace.content import Content, Version, identity
from agentrewind_cli.workspace.project import is_in
from agentrewind_cli.workspace.rollback.git_state import GIT_CHANGED, git_folder_of, is_same_index
from agentrewind_cli.workspace.rollback.plan import PlannedChange, RollbackPlan
from agentrewind_cli.workspace.swapping import Swap, Swapper, save

_MANIFEST = "manifest.json"


class BackupManifest(JsonStruct, kw_only=True):
    root: str
    session: str
    log: str
    """`session` is the session's id, and `log` is its path."""
    typed_in: str
    """The user ran the command in this folder."""
    swaps: list[Swap]
    folders: list[Swap] = []
    named_folders: list[str] = []
    undone: dict[str, tuple[str, list[int]]]
    interrupted: bool = False
    """This is True while files are being changed, in either direction."""


class Backup:
    def __init__(self, folder: Path, manifest: BackupManifest) -> None:
        self.folder = folder
        self.manifest = manifest
        self.root = Path(manifest.root)

    @property
    def time(self) -> int:
        """When the rollback began, in Unix nanoseconds."""
        digits = self.folder.name.partition("-")[0]
        return int(digits) if digits.isdecimal() else 0

    def is_of(self, session: Session) -> bool:
        return (self.manifest.session, self.manifest.log) == (session.id, str(session.path.resolve()))

    def revert(self) -> dict[str, str]:
        """Puts the files back. Returns the paths left alone, with reasons. If there are any, the backup stays."""
        self._mark(interrupted=True)
        files, folders = ([*map(Swap.reversed, each)] for each in (self.manifest.swaps, self.manifest.folders))
        in_git = {git_folder_of(each.path) for each in files} - {""}
        left = {path: GIT_CHANGED for path in sorted(in_git) if not self._can_revert_git(path, files, folders)}
        files, folders = ([swap for swap in each if git_folder_of(swap.path) not in left] for each in (files, folders))
        left |= Swapper(self.root, self.folder).swap(files, folders)
        if left:
            self._mark(interrupted=False)
        else:
            (self.folder / _MANIFEST).unlink()
            shutil.rmtree(self.folder)
        return left

    def _can_revert_git(self, git: str, files: list[Swap], folders: list[Swap]) -> bool:
        """Git's files only make sense together. If git has only refreshed an index, its swap starts from that."""
        own = {each.path: each for each in files if git_folder_of(each.path) == git}
        try:
            for path, swap in own.items():
                present = Content.at(self.root / path)
                if identity(present) not in (identity(swap.before), identity(swap.after)):
                    if not (present and swap.before and path.endswith("/index")):
                        return False
                    if not is_same_index(present.data, (self.folder / swap.before.digest).read_bytes()):
                        return False
                    swap.before = present.version
        except OSError:
            return False
        if not any(each.path == git and each.after is None for each in folders):
            return True
        # The whole repository would go, so it must hold nothing new. A crash may have left a temporary file.
        found = (Path(parent, name) for parent, _, names in os.walk(self.root / git) for name in names)
        return all(each.relative_to(self.root).as_posix() in own or each.suffix == ".tmp" for each in found)

    def reversal(self) -> list[PlannedChange]:
        """Describes the changes that `revert` makes."""

        def kept(version: Version | None) -> Content | None:
            return Content(version, self.folder / version.digest) if version else None

        swaps = self.manifest.swaps
        return [PlannedChange(s.path, kept(s.after), kept(s.before), "the backup" if s.before else "") for s in swaps]

    def apply(self) -> None:
        """Changes all the files. If one fails, the others are put back."""
        self._mark(interrupted=True)
        if failed := Swapper(self.root, self.folder).swap(self.manifest.swaps, self.manifest.folders):
            self.manifest.swaps = [swap for swap in self.manifest.swaps if swap.path not in failed]
            fix = "Run `agentrewind rollback --revert`." if self.revert() else "Nothing was changed."
            path, reason = next(iter(failed.items()))
            raise RewindError(f"Cannot restore {path}: {reason}.", fix)
        self._mark(interrupted=False)

    def _mark(self, *, interrupted: bool) -> None:
        self.manifest.interrupted = interrupted
        replace_file(self.folder / _MANIFEST, jsonio.dumps(msgspec.to_builtins(self.manifest)))


def keep_backup(plan: RollbackPlan, root: Path, session: Session) -> Backup:
    """Copies the old and the new version of every file. The project is not changed yet."""
    folder = _home() / f"{time.time_ns():020}-{os.urandom(2).hex()}"
    try:
        _home().mkdir(parents=True, exist_ok=True, mode=0o700)
        folder.mkdir()
        # The present versions will soon exist nowhere else, so they are flushed to survive a power cut.
        swaps = [Swap(path=each.path, before=_keep(each.present, folder, flush=True)) for each in plan.changes]
        for swap, change in counted(zip(swaps, plan.changes, strict=True), "Backing up files", len(swaps)):
            swap.after = _keep(change.wanted, folder, flush=False)
    except BaseException as error:
        shutil.rmtree(folder, ignore_errors=True)
        if isinstance(error, OSError):
            raise RewindError(f"Cannot keep a backup in {_home()}: {error.strerror}.", "Nothing was changed.") from None
        raise
    earlier = _still_undone(root, session)
    undone = earlier | {
        path: (held, sorted({*steps, *earlier.get(path, ("", []))[1]})) for path, (held, steps) in plan.undone.items()
    }
    log = str(session.path.resolve())
    manifest = BackupManifest(
        root=str(root), session=session.id, log=log, typed_in=os.getcwd(), swaps=swaps, undone=undone
    )
    manifest.folders = [Swap(path=path, before=before, after=after) for path, (before, after) in plan.folders.items()]
    manifest.named_folders = plan.named_folders
    return Backup(folder, manifest)


def backups() -> list[Backup]:
    """Lists the backups, newest first. A folder without a manifest is skipped: its rollback changed no file."""
    found = []
    for path in sorted(_home().glob(f"*/{_MANIFEST}"), reverse=True):
        with suppress(OSError, ValueError, msgspec.ValidationError):
            found.append(Backup(path.parent, msgspec.convert(jsonio.loads(path.read_bytes()), BackupManifest)))
    return found


def last_backup(root: Path | None, session: Session | None) -> Backup:
    """Finds the newest backup of this project and session. Without `root`, the current folder decides."""
    here = Path.cwd().resolve()
    for backup in backups():
        is_near = is_in(backup.root, here) or here == Path(backup.manifest.typed_in).resolve()
        if (root == backup.root if root else is_near) and (session is None or backup.is_of(session)):
            return backup
    subject = f"of {session.id} in {root or here}" if session else f"in {root or here}"
    fix = "Name the project that was changed with --root DIR."
    raise RewindError(f"There is no rollback {subject} to put back.", fix)


def undone_steps(root: Path, session: Session) -> dict[str, list[int]]:
    """Maps each path that has not changed since an earlier rollback to the steps that were undone in it."""
    return {path: steps for path, (_, steps) in _still_undone(root, session).items()}


def _still_undone(root: Path, session: Session) -> dict[str, tuple[str, list[int]]]:
    done = (backup for backup in backups() if backup.root == root and not backup.manifest.interrupted)
    undone = next((backup.manifest.undone for backup in done if backup.is_of(session)), {})
    return {path: entry for path, entry in undone.items() if _holds(root / path, entry[0])}


def _holds(file: Path, held: str) -> bool:
    try:
        return identity(Content.at(file)) == held
    except OSError:
        return False


def _home() -> Path:
    """Backups are kept outside every project, where no `git clean` or commit reaches them."""
    return platformdirs.user_state_path("agentrewind", appauthor=False) / "rollback"


def _keep(content: Content | None, folder: Path, *, flush: bool) -> Version | None:
    if content is None:
        return None
    blob = folder / content.version.digest
    if not blob.exists():
        save(content.chunks(), blob, flush=flush)
        if (kept := Content.at(blob)) is None or kept.version.digest != content.version.digest:
            raise RewindError(f"{content.source!s} changed during the rollback.", "Nothing was changed; run it again.")
    return content.version
