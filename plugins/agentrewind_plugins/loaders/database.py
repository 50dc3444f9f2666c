"""Reads another program's SQLite database while that program writes to it."""

import time
from collections import Counter
from contextlib import closing, suppress
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from agentrewind.plugin import RewindError, open_log, read_lines
from agentrewind_plugins.loaders.sessions import COMPRESSED

if TYPE_CHECKING:
    import sqlite3
    from tempfile import TemporaryDirectory

MAGIC = b"SQLite format 3\0"
_WAL_VERSION = b"\2"
_COPY = "database"
_ATTEMPTS = 8
_PAUSE = 0.005


class Database:
    """Each query is fetched completely, so that no lock is kept and the writer never waits."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._connection: sqlite3.Connection | None = None
        self._rested_at: int | None = None
        """While the file is read without locks, this is its time of change when it was opened."""

    @cached_property
    def tables(self) -> set[str]:
        return {name for (name,) in self.rows("SELECT name FROM sqlite_master WHERE type = 'table'")}

    def columns(self, table: str) -> set[str]:
        return {name for (name,) in self.rows("SELECT name FROM pragma_table_info(?)", table)}

    def rows(self, query: str, *parameters: str | int) -> list[Any]:
        """The other program may start or quit at any moment, and the file must then be opened in another way."""
        import sqlite3

        problem = "it keeps changing"
        for attempt in range(_ATTEMPTS):
            try:
                rows = (self._connection or self._connect()).execute(query, parameters).fetchall()
                if self._rested_at is None or self._rested_at == self.path.stat().st_mtime_ns:
                    return rows
            except (sqlite3.Error, UnicodeError) as error:
                problem = str(error)
            self.close()
            if "locked" in problem:  # SQLite has waited already.
                break
            time.sleep(attempt * _PAUSE)
        fix = "Try again, or read a copy made together with its -wal file."
        raise RewindError(f"The database {self.path} cannot be read: {problem}.", fix)

    def close(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = self._rested_at = None

    def _connect(self) -> "sqlite3.Connection":
        import sqlite3

        self._connection = sqlite3.connect(self._uri(self.path.resolve()), uri=True, check_same_thread=False)
        self._connection.text_factory = lambda data: data.decode("utf-8", "replace")
        return self._connection

    def _uri(self, path: Path) -> str:
        """Even with `mode=ro`, SQLite would create the -wal and -shm files if missing, and write to the second."""
        with path.open("rb") as file:
            header, changed = file.read(20), path.stat().st_mtime_ns
        if header.startswith(MAGIC) and header[18:19] != _WAL_VERSION:
            return f"{path.as_uri()}?mode=ro"
        pending = _size(str(_journal_of(path)))
        if header.startswith(MAGIC) and pending is not None and _size(f"{path}-shm") is not None:
            return f"{path.as_uri()}?mode=ro&readonly_shm=1"
        if pending or not header.startswith(MAGIC):
            return f"{Path(_private_copy(path, changed, pending).name, _COPY).as_uri()}?mode=ro"
        self._rested_at = changed  # Nobody has it open, and every row is in the main file.
        return f"{path.as_uri()}?mode=ro&immutable=1"


def open_database(path: Path) -> closing[Database]:
    return closing(Database(path))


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
        # Claim a locked or damaged file by its first pages, so that loading it reports what is wrong.
        return all(name.encode() in head for name in names)


def _journal_of(path: Path) -> Path:
    """Returns the -wal file, which has the newest rows. It may have been compressed with its database, or left out."""
    plain = path.with_suffix("")
    if path.suffix not in COMPRESSED or Path(f"{path}-wal").exists():
        return Path(f"{path}-wal")
    packed = Path(f"{plain}-wal{path.suffix}")
    return packed if packed.exists() or plain.exists() else Path(f"{plain}-wal")


def _size(name: str) -> int | None:
    try:
        return Path(name).stat().st_size
    except FileNotFoundError:
        return None


@cache
def _private_copy(path: Path, changed: int, pending: int | None) -> "TemporaryDirectory[str]":
    """Copies a database that is compressed or lacks its -shm file. The copy is removed when the process ends."""
    import atexit
    from tempfile import TemporaryDirectory

    folder = TemporaryDirectory(prefix="agentrewind-")
    atexit.register(folder.cleanup)
    _unpack(path, Path(folder.name, _COPY))
    if pending:
        with suppress(FileNotFoundError):  # Its program has just quit, and moved these rows to the main file.
            _unpack(_journal_of(path), Path(folder.name, f"{_COPY}-wal"))
    return folder


def _unpack(path: Path, copy: Path) -> None:
    damage: Counter[str] = Counter()
    with copy.open("wb") as file:
        file.writelines(read_lines(path, damage, blank=True))
    if damage:
        raise RewindError(f"The database {path} is compressed and damaged, or cut short.", "Get another copy of it.")
