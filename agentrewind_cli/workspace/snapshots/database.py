"""The snapshot store: one SQLite file with every content and listing, each under its hash.

SQLite's transactions are what keeps the store whole through a crash, a full disk, or several recordings at once.
"""

import contextlib
import marshal
import os
import sqlite3
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any

import zstandard

from agentrewind_cli import clock
from agentrewind_cli.errors import RewindError
from agentrewind_cli.store.locks import locked
from agentrewind_cli.store.own_folders import state_folder
from agentrewind_cli.workspace.snapshots.ids import CHUNK_SIZE, blob_hasher, blob_id
from agentrewind_cli.workspace.snapshots.places import SessionPlace

ID_SIZE = 20

_COMMIT_EVERY = 8 << 20
_BUSY_S = 60
_PAGES_AT_ONCE = 4096
_SCHEMA = """
PRAGMA auto_vacuum = INCREMENTAL;
PRAGMA journal_mode = WAL;
BEGIN IMMEDIATE;
-- If `is_chunked`, the data is the ids of the chunks. Otherwise it is the compressed content.
CREATE TABLE IF NOT EXISTS objects (id BLOB PRIMARY KEY, is_chunked INTEGER, data BLOB);
-- A copy of a session has the same uid. A bundle that was opened in place has an empty path.
CREATE TABLE IF NOT EXISTS sessions (uid TEXT, path BLOB, inode TEXT, used REAL, PRIMARY KEY (uid, path));
-- What each session keeps alive. The size limit never drops what `is_needed`: a replay or a rollback needs it.
CREATE TABLE IF NOT EXISTS kept (
    uid TEXT, id BLOB, is_listing INTEGER, is_needed INTEGER, PRIMARY KEY (uid, id, is_needed)
) WITHOUT ROWID;
-- For each folder, the stamps and the ids of the files in `snapshot`. A file with the same stamp is not read again.
CREATE TABLE IF NOT EXISTS caches (root BLOB PRIMARY KEY, snapshot BLOB, data BLOB);
-- How many bytes the size limit could not drop when it last tried, and how large the store was afterwards.
CREATE TABLE IF NOT EXISTS last_trim (needed INTEGER, size INTEGER);
PRAGMA user_version = 1;
COMMIT;
"""


class SnapshotError(RewindError):
    """The store cannot be used, or it lacks something."""


class UnusableStore(SnapshotError):
    """The fault is not in one snapshot, but in the store or its disk."""


class DamagedStore(UnusableStore):
    pass


def snapshots_folder() -> Path:
    return state_folder() / "snapshots"


class SnapshotStore:
    """It opens when it is first used. One thread may use it at a time."""

    def __init__(self) -> None:
        self.path = snapshots_folder() / "store.db"
        self._connection: sqlite3.Connection | None = None
        self._compressor = zstandard.ZstdCompressor(level=1)
        self._decompressor = zstandard.ZstdDecompressor()
        self._uncommitted = 0
        self._is_writing = False

    def query(self, statement: str, *values: object) -> sqlite3.Cursor:
        with self._explained():
            return self._open().execute(statement, values)

    @contextlib.contextmanager
    def writing(self, *, alone: bool = False) -> Iterator[None]:
        """What the block stores is safe from `gc` until the block ends. It must `keep` it by then."""
        if self._is_writing:  # A second lock would wait for the first one forever.
            yield
            return
        with self._explained():
            connection = self._open()
            with locked(self.path.with_name("lock"), exclusive=alone), connection:
                self._is_writing = True
                try:
                    yield
                finally:
                    self._is_writing = False

    def commit(self) -> None:
        with self._explained():
            self._open().commit()
        self._uncommitted = 0

    def put(self, data: bytes) -> str:
        name = blob_id(data)
        if len(data) > CHUNK_SIZE:
            chunks = [self.put(data[start : start + CHUNK_SIZE]) for start in range(0, len(data), CHUNK_SIZE)]
            self._insert(name, bytes.fromhex("".join(chunks)), is_chunked=True)
        elif not self.has(name):
            self._insert(name, self._compressor.compress(data), is_chunked=False)
        return name

    def put_file(self, file: IO[bytes]) -> str:
        """Stores an open file. One that grows meanwhile is stored up to the size that it had at first."""
        while (size := os.fstat(file.fileno()).st_size) > CHUNK_SIZE:
            hasher, chunks, left = blob_hasher(size), [], size
            while left and (chunk := file.read(min(left, CHUNK_SIZE))):
                hasher.update(chunk)
                chunks.append(self.put(chunk))
                left -= len(chunk)
            if not left:
                self._insert(hasher.hexdigest(), bytes.fromhex("".join(chunks)), is_chunked=True)
                return hasher.hexdigest()
            file.seek(0)
        return self.put(file.read(CHUNK_SIZE))

    def has(self, name: str) -> bool:
        return self.query("SELECT 1 FROM objects WHERE id = ?", _key(name)).fetchone() is not None

    def is_whole(self, name: str) -> bool:
        try:
            return all(chunk is not None for chunk in self.chunks(name))
        except SnapshotError:
            return False

    def read(self, name: str) -> bytes:
        return b"".join(self.chunks(name))

    def chunks(self, name: str) -> Iterator[bytes]:
        """Yields the content, and raises SnapshotError rather than yield a wrong byte."""
        with self._explained():
            row = self.query("SELECT is_chunked, data FROM objects WHERE id = ?", _key(name)).fetchone()
        if row is None:
            raise SnapshotError(f"The snapshot store {self.path} lacks a part of the snapshot.")
        if row[0]:
            for start in range(0, len(row[1]), ID_SIZE):
                yield from self.chunks(row[1][start : start + ID_SIZE].hex())
            return
        with contextlib.suppress(zstandard.ZstdError, TypeError):
            if blob_id(data := self._decompressor.decompress(row[1])) == name:
                yield data
                return
        with self.writing():  # Otherwise a later snapshot would take the damaged copy for a good one.
            self.query("DELETE FROM objects WHERE id = ?", _key(name))
            self.query("DELETE FROM caches")
            self.commit()
        raise SnapshotError(f"A file in the snapshot store {self.path} is damaged.")

    def keep(self, uid: str, session: Path | None, ids: Iterable[str], *, is_listing: bool, is_needed: bool) -> None:
        """Notes that the session with this uid, which is at `session`, uses these objects."""
        self._add_place(uid, SessionPlace.of(session) if session else None, clock.now())
        for name in ids:
            self.query("INSERT OR IGNORE INTO kept VALUES (?, ?, ?, ?)", uid, _key(name), is_listing, is_needed)

    def keeps(self, uid: str, listings: Iterable[str]) -> bool:
        """Whether these listings were all stored for the session with this uid."""
        rows = self.query("SELECT id FROM kept WHERE uid = ? AND is_listing", uid)
        return {id.hex() for (id,) in rows}.issuperset(listings)

    def release(self, uid: str, ids: Iterable[str]) -> None:
        """Lets the size limit drop these objects, which the session has needed so far."""
        for name in ids:
            self.query("UPDATE OR REPLACE kept SET is_needed = 0 WHERE uid = ? AND id = ?", uid, _key(name))

    def note_use(self, uid: str) -> None:
        self.query("UPDATE sessions SET used = ? WHERE uid = ?", clock.now(), uid)

    def uids(self) -> list[str]:
        """Returns the sessions that keep something, beginning with the one that was used last."""
        return [uid for (uid,) in self.query("SELECT uid FROM sessions GROUP BY uid ORDER BY max(used) DESC")]

    def places(self) -> dict[str, list[SessionPlace]]:
        places: dict[str, list[SessionPlace]] = {}
        for uid, path, inode in self.query("SELECT uid, path, inode FROM sessions WHERE length(path)"):
            places.setdefault(uid, []).append(SessionPlace(Path(os.fsdecode(path)), inode))
        return places

    def move(self, uid: str, places: Iterable[SessionPlace]) -> None:
        (used,) = self.query("SELECT max(used) FROM sessions WHERE uid = ?", uid).fetchone()
        self.query("DELETE FROM sessions WHERE uid = ?", uid)
        for place in places:
            self._add_place(uid, place, used)

    def size(self) -> int:
        """Returns the bytes of the file, once its log has been written into it."""
        return self._pragma("page_count") * self._pragma("page_size")

    def unmerged_size(self) -> int:
        """Returns the bytes of SQLite's log, which the last process to close the store writes into the file."""
        try:
            return os.path.getsize(f"{self.path}-wal")
        except OSError:
            return 0

    def shrink(self) -> None:
        """Gives the free pages back to the file system, a few at a time, so that the log stays small."""
        self.commit()
        with self._explained():
            for _ in range(0, self._pragma("freelist_count"), _PAGES_AT_ONCE):
                self._open().executescript(f"PRAGMA incremental_vacuum({_PAGES_AT_ONCE})")
        self.query("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()

    def read_cache(self, root: str) -> Any:
        row = self.query("SELECT data FROM caches WHERE root = ?", os.fsencode(root)).fetchone()
        try:
            return row and marshal.loads(self._decompressor.decompress(row[0]))
        except (zstandard.ZstdError, ValueError, EOFError, TypeError):
            return None

    def write_cache(self, root: str, snapshot: str, cache: Any) -> None:
        data = zstandard.ZstdCompressor(level=1, write_checksum=True).compress(marshal.dumps(cache))
        self.query("REPLACE INTO caches VALUES (?, ?, ?)", os.fsencode(root), _key(snapshot), data)

    def set_aside(self) -> Path:
        """Renames a damaged store, so that a new one can begin. Returns where it is now."""
        self.close()
        aside = self.path.with_name(f"damaged-{clock.now_ns()}.db")
        for suffix in ("", "-wal", "-shm"):
            with contextlib.suppress(FileNotFoundError):
                os.rename(f"{self.path}{suffix}", f"{aside}{suffix}")
        return aside

    def close(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None

    def _add_place(self, uid: str, place: SessionPlace | None, used: float) -> None:
        path, inode = place or ("", "")
        self.query("REPLACE INTO sessions VALUES (?, ?, ?, ?)", uid, os.fsencode(path), inode, used)

    def _pragma(self, name: str) -> int:
        return int(self.query(f"PRAGMA {name}").fetchone()[0])

    def _insert(self, name: str, data: bytes, *, is_chunked: bool) -> None:
        self.query("INSERT OR IGNORE INTO objects VALUES (?, ?, ?)", _key(name), is_chunked, data)
        self._uncommitted += len(data)
        if self._uncommitted > _COMMIT_EVERY:  # Another recording may be waiting to write.
            self.commit()

    def _open(self) -> sqlite3.Connection:
        if self._connection is None:
            self.path.parents[1].mkdir(0o700, parents=True, exist_ok=True)
            self.path.parent.mkdir(0o700, exist_ok=True)
            # Two processes that set up one new file at the same time would fail without waiting for each other.
            with locked(self.path.with_name("setup-lock"), exclusive=True):
                if not self.path.exists():
                    self.path.touch(0o600)
                connection = sqlite3.connect(self.path, _BUSY_S, isolation_level="IMMEDIATE", check_same_thread=False)
                if not connection.execute("PRAGMA user_version").fetchone()[0]:
                    connection.executescript(_SCHEMA)
            connection.execute("PRAGMA synchronous = NORMAL")
            connection.execute("PRAGMA temp_store = MEMORY")
            self._connection = connection
        return self._connection

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            kind = DamagedStore if type(error) is sqlite3.DatabaseError else UnusableStore
            raise kind(f"The snapshot store {self.path} cannot be used: {error}.") from None
        except OSError as error:
            raise UnusableStore(f"{error.filename or self.path} cannot be used: {error.strerror}.") from None


def _key(name: str) -> bytes:
    """An id that is not hexadecimal, as in an edited journal, names nothing."""
    try:
        return bytes.fromhex(name)
    except ValueError:
        return b""
