"""Finds the objects that sessions keep alive, and deletes the rest. Use it inside `store.writing(alone=True)`."""

from collections.abc import Iterable

from agentrewind_cli.workspace.snapshots.database import ID_SIZE, SnapshotError, SnapshotStore, UnusableStore
from agentrewind_cli.workspace.snapshots.trees import read_listing

_BATCH_SIZE = 16 << 20
"""Deleting is logged before it frees anything, and the disk may be nearly full."""
_ROW_SIZE = 60
_SIZE = f"length(data) + {_ROW_SIZE}"


class Survey:
    """Ranks the objects. Each gets the rank of the first group that uses it, and the first rank is 0."""

    def __init__(self, store: SnapshotStore) -> None:
        self._store = store
        self._groups = 0
        self._listings: dict[str, int] = {}
        store.query("DROP TABLE IF EXISTS temp.ranks")
        store.query("CREATE TEMP TABLE ranks (id BLOB PRIMARY KEY, rank INTEGER) WITHOUT ROWID")

    def add_group(self, uids: Iterable[str], *, only_needed: bool = False) -> None:
        question = "SELECT id, is_listing FROM kept WHERE uid = ? AND is_needed >= ?"
        for uid in uids:
            waiting = [(id.hex(), is_listing) for id, is_listing in self._store.query(question, uid, only_needed)]
            while waiting:
                id, is_listing = waiting.pop()
                self._store.query("INSERT OR IGNORE INTO ranks VALUES (?, ?)", bytes.fromhex(id), self._groups)
                if is_listing and id not in self._listings:
                    self._listings[id] = self._groups
                    waiting += self._inside(id)
        self._groups += 1

    def sizes(self) -> list[int]:
        """Returns the bytes of the file that each group adds, and last those that no group uses."""
        self._rank_chunks()
        sizes = [0] * (self._groups + 1)
        question = f"SELECT coalesce(rank, ?), sum({_SIZE}) FROM objects LEFT JOIN ranks USING (id) GROUP BY rank"
        for rank, size in self._store.query(question, self._groups).fetchall():
            sizes[rank] = size
        whole, total = self._store.size(), sum(sizes) or 1
        return [size * whole // total for size in sizes]

    def sweep(self, kept_groups: int) -> None:
        """Deletes what the first groups do not use. Remove the other groups' rows from `kept` before."""
        store = self._store
        self._rank_chunks()
        for root, snapshot in store.query("SELECT root, snapshot FROM caches").fetchall():
            folders = [id for id, _ in self._inside(snapshot.hex())]
            if folders and self._listings.get(folders[0], kept_groups) < kept_groups:
                store.query("REPLACE INTO ranks VALUES (?, 0)", snapshot)
            else:
                store.query("DELETE FROM caches WHERE root = ?", root)
        store.query("DELETE FROM sessions WHERE uid NOT IN (SELECT uid FROM kept)")
        store.query("DELETE FROM last_trim")
        store.commit()  # From here on, a crash leaves nothing that names a deleted object.
        question = f"SELECT id, {_SIZE} FROM objects WHERE id NOT IN (SELECT id FROM ranks WHERE rank < ?)"
        batch = 0
        for id, size in store.query(question, kept_groups).fetchall():
            store.query("DELETE FROM objects WHERE id = ?", id)
            if (batch := batch + size) > _BATCH_SIZE:
                store.commit()
                batch = 0
        store.shrink()

    def _inside(self, listing: str) -> list[tuple[str, bool]]:
        try:
            return [(state.id, state.is_folder) for state in read_listing(self._store, listing).values() if state.id]
        except UnusableStore:
            raise
        except SnapshotError:  # What a lost listing named cannot be reached by anyone.
            return []

    def _rank_chunks(self) -> None:
        statement = "INSERT INTO ranks VALUES (?, ?) ON CONFLICT (id) DO UPDATE SET rank = min(rank, excluded.rank)"
        question = "SELECT data, rank FROM objects JOIN ranks USING (id) WHERE is_chunked"
        for ids, rank in self._store.query(question).fetchall():
            for start in range(0, len(ids), ID_SIZE):
                self._store.query(statement, ids[start : start + ID_SIZE], rank)


def drop_unused(store: SnapshotStore) -> None:
    survey = Survey(store)
    survey.add_group(store.uids())
    survey.sweep(1)
