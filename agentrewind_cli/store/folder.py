"""The folder that holds sessions."""

import os
import time
from pathlib import Path

from agentrewind_cli import clock
from agentrewind_cli.errors import RewindError
from agentrewind_cli.patterns import lazy_pattern
from agentrewind_cli.session import jsonio
from agentrewind_cli.store.command_paths import folders_upward, home_folder
from agentrewind_cli.store.files import read_small, replace_file
from agentrewind_cli.store.own_folders import STORE_NAME
from agentrewind_cli.store.reader import EVENTS_FILE, META_FILE

RESERVED_IDS = ("latest", "report", "promote", "searches")
_ID = lazy_pattern(r"\w[\w.+@=-]{0,119}")
_GITIGNORE = "# Encrypted secrets, and files that can be rebuilt.\nvault.enc\n.cache/\n.new-*\n.replaced-*\n"
_FAILED_RUNS = ".failed-*\n"
_GITATTRIBUTES = "events.jsonl -text\nmeta.json -text\n**/blobs/*.json -text\n**/blobs/*.bin binary\n"


def check_id(session_id: str) -> str:
    if session_id.lower() in RESERVED_IDS:
        raise RewindError(f"{session_id!r} is reserved and cannot be a session's id.", "Choose another id.")
    if not _ID.fullmatch(session_id) or session_id.endswith("."):
        fix = "Use up to 120 letters, digits and . _ - + @ =, starting with a letter or a digit."
        raise RewindError(f"{session_id!r} is not a valid id.", fix)
    return session_id


def new_id() -> str:
    return f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime(clock.now()))}-{os.urandom(3).hex()}"


def is_session(path: Path) -> bool:
    """Whether the folder is meant as a session, valid or not."""
    return os.path.isfile(path / META_FILE) or os.path.isfile(path / EVENTS_FILE)


class Store:
    def __init__(self, path: Path) -> None:
        self.path = Path(os.path.abspath(path))

    @staticmethod
    def find(option: str | os.PathLike[str] | None = None) -> "Store":
        """The one named, else AGENTREWIND_STORE, else the nearest `.rewind` in the repository, else `./.rewind`."""
        if named := option or os.environ.get("AGENTREWIND_STORE"):
            return Store(Path(named))
        here = Path.cwd()
        nearest = (folder / STORE_NAME for folder in folders_upward(here) if os.path.isdir(folder / STORE_NAME))
        return Store(next(nearest, here / STORE_NAME))

    def names(self) -> list[str]:
        """The names of everything in the store that may be a session, sorted."""
        return sorted(name for name in os.listdir(self.path) if name[0] != ".") if self.path.is_dir() else []

    def session_paths(self) -> list[Path]:
        """Its sessions' folders by name, damaged ones included."""
        return [path for name in self.names() if is_session(path := self.path / name)]

    def rollout_paths(self) -> list[Path]:
        """The folders of its searches' and bisections' forks."""
        return list(filter(is_session, sorted(self.path.glob("searches/*/*"))))

    def prepare(self) -> None:
        """Create it, and make sure that git ignores the vaults."""
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            for name, rules, needed in (
                (".gitignore", _GITIGNORE + _FAILED_RUNS, "vault.enc"),
                (".gitignore", _FAILED_RUNS, ".failed-"),
                (".gitattributes", _GITATTRIBUTES, "events.jsonl"),
            ):
                file = self.path / name
                present = file.read_text("utf-8", "replace") if file.exists() else ""
                if not present:
                    replace_file(file, rules.encode())  # Several recorders may be here at once.
                elif needed not in present:
                    with file.open("a", encoding="utf-8") as out:
                        out.write("\n" + rules)
        except OSError as error:
            raise RewindError(
                f"Cannot write to the store {self.path}: {error.strerror}.", "Choose another with --store."
            ) from None


def relative_folder(folder: Path, session: Path) -> str:
    """The program's `folder` as `meta.cwd` stores it for a session at this path."""
    folder, store, home = folder.resolve(), session.parent.resolve(), Path(os.path.realpath(home_folder() or "/"))
    if folder.is_relative_to(home) and not store.is_relative_to(home):  # A relative path would contain the user's name.
        return f"~/{folder.relative_to(home).as_posix()}"
    try:
        return Path(os.path.relpath(folder, store)).as_posix()
    except ValueError:  # Another drive.
        return folder.as_posix()


def amended_meta(session: Path, **changes: object) -> bytes:
    """The session's meta.json with these keys set, or removed where the value is None.

    It edits the document and not the struct, so that the fields of later releases survive.
    """
    document = jsonio.loads(read_small(session / META_FILE))
    if not isinstance(document, dict):
        raise ValueError(f"{META_FILE} is not an object")
    removed = [key for key, value in changes.items() if value is None]
    return jsonio.pretty({key: value for key, value in (document | changes).items() if key not in removed})


def amend_meta(session: Path, **changes: object) -> None:
    replace_file(session / META_FILE, amended_meta(session, **changes))
