"""Reading another program's SQLite database while that program writes to it."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from agentrewind.plugin import RewindError, open_log

if TYPE_CHECKING:
    import sqlite3
    from tempfile import TemporaryDirectory

MAGIC = b"SQLite format 3\0"
_WAL_VERSION = b"\2"


class Database:
    """Each query is fetched whole, so no lock outlasts it and the writer is never held up."""

    def __init__(self, connection: "sqlite3.Connection") -> None:
        self._connection = connection
        self.tables = {name for (name,) in self.rows("SELECT name FROM sqlite_master WHERE type = 'table'")}

    def rows(self, query: str, *parameters: str) -> list[Any]:
        return self._connection.execute(query, parameters).fetchall()


@contextmanager
def open_database(path: Path) -> Iterator[Database]:
    import sqlite3

    try:
        with closing(sqlite3.connect(_uri(path.resolve()), uri=True, check_same_thread=False)) as connection:
            connection.text_factory = lambda data: data.decode("utf-8", "replace")
            yield Database(connection)
    except sqlite3.Error as error:
        fix = "Try again, or read a copy made together with its -wal file."
        raise RewindError(f"The database {path} cannot be read: {error}.", fix) from error


def is_database(path: Path) -> bool:
    with open_log(path) as stream:
        return stream.read(len(MAGIC)) == MAGIC


def has_tables(path: Path, head: bytes, *names: str) -> bool:
    if not head.startswith(MAGIC):
        return False
    try:
        with open_database(path) as database:
            return database.tables.issuperset(names)
    except RewindError:
        # Claim a locked or damaged file by its first pages, so that loading it says what is wrong.
        return all(name.encode() in head for name in names)


def _uri(path: Path) -> str:
    with path.open("rb") as file:
        header = file.read(20)
    if not header.startswith(MAGIC):
        return f"{Path(_unpacked(path).name, 'database').as_uri()}?mode=ro&immutable=1"
    # With no -wal file nobody has it open and every row is in the main file. SQLite would create a -wal and a -shm
    # file even to read it, and fail in a read-only folder.
    is_at_rest = header[18:19] == _WAL_VERSION and not Path(f"{path}-wal").exists()
    return f"{path.as_uri()}?mode=ro{'&immutable=1' if is_at_rest else ''}"


@cache
def _unpacked(path: Path) -> "TemporaryDirectory[str]":
    """A private copy of a compressed database, which goes when the process ends."""
    import shutil
    from tempfile import TemporaryDirectory

    folder = TemporaryDirectory(prefix="agentrewind-")
    with open_log(path) as source, Path(folder.name, "database").open("wb") as copy:
        shutil.copyfileobj(source, copy)
    return folder
