"""Which sessions count as tests."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path

from msgspec import Struct

from agentrewind_cli.errors import RewindError
from agentrewind_cli.explore.verify.check import Skipped, Verification, VerifyResult
from agentrewind_cli.store.folder import is_session
from agentrewind_cli.store.reader import StoredSession
from agentrewind_cli.store.remote import address_of
from agentrewind_cli.store.selectors import SessionFinder
from agentrewind_cli.store.sources import source_path


class Selection(Struct):
    sessions: list[StoredSession] = []
    unreadable: list[VerifyResult] = []
    skipped: list[Skipped] = []
    in_other_shards: list[StoredSession] = []

    def __len__(self) -> int:
        return len(self.sessions) + len(self.unreadable)

    def verification(self, results: Iterable[VerifyResult]) -> Verification:
        """Finding no session is a failure."""
        ordered = sorted(results, key=lambda result: result.path)
        return Verification(ok=bool(self) and all(each.ok for each in ordered), sessions=ordered, skipped=self.skipped)

    def shard(self, number: int, count: int) -> "Selection":
        """Shards count from 1. Every machine with the same checkout divides the sessions in the same way."""
        others = [each for index, each in enumerate(self.sessions) if index % count != number - 1]
        own = slice(number - 1, None, count)
        return Selection(self.sessions[own], self.unreadable[own], self.skipped, others)


def select(selectors: Sequence[str], finder: SessionFinder, tags: Collection[str], *, has_command: bool) -> Selection:
    """A session that the user names is always selected. From a store, the recordings and promoted cases are."""
    selection, seen = Selection(), set()
    for found, is_named in _candidates(selectors, finder):
        path = found if isinstance(found, Path) else source_path(found)
        if path.resolve() in seen:
            continue
        seen.add(path.resolve())
        try:
            session = finder.stored(found) if isinstance(found, Path) else found
        except (RewindError, OSError) as error:
            where = address_of(path)
            if not is_named and finder.loader_of(path):
                selection.skipped.append(Skipped(id=path.name, reason="another recorder made it", path=where))
            else:
                selection.unreadable.append(VerifyResult(id=path.name, path=where, reason=f"invalid: {error}"))
            continue
        reason = "" if is_named else _why_no_test(session, has_command)
        if tags and not set(tags) & set(session.meta.tags):
            reason = reason or "it has none of the tags"
        if reason:
            selection.skipped.append(Skipped(id=session.id, reason=reason, path=address_of(path)))
        else:
            selection.sessions.append(session)
    return selection


def _candidates(selectors: Sequence[str], finder: SessionFinder) -> Iterator[tuple[Path | StoredSession, bool]]:
    for selector in list[str | None](selectors) or [None]:
        if store := finder.store_named(selector):
            set_aside = filter(is_session, sorted(store.path.glob("regressions/*")))
            yield from ((path, False) for path in (*store.session_paths(), *set_aside, *store.rollout_paths()))
            continue
        for file in finder.locate(selector or ""):
            if is_session(file.path):
                yield file.path, True
                continue
            for session in finder.open(file):
                if not isinstance(session, StoredSession):
                    raise RewindError(f"{selector} is not a session.", "Run `agentrewind import` on it first.")
                yield session, True


def _why_no_test(session: StoredSession, has_command: bool) -> str:
    meta = session.meta
    if session.path.parent.parent.name == "searches":
        return "it is a rollout"
    if meta.origin not in ("record", "promoted"):
        return "it is a fork" if meta.origin == "fork" else "it was imported"
    if not meta.finished:
        return "it is unfinished"
    if meta.stopped_by:
        return f"it was stopped by {meta.stopped_by}"
    return "" if meta.command or has_command else "it stores no command"
