"""Finds the searches that belong in a report, and returns them as plain data."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from agentrewind_cli.errors import RewindError
from agentrewind_cli.explore.search.manifest import (
    SEARCHES,
    SearchManifest,
    find_manifest,
    manifests_named,
    read_manifest,
)
from agentrewind_cli.session.model import Session
from agentrewind_cli.store.folder import Store, is_session
from agentrewind_cli.store.reader import StoredSession
from agentrewind_cli.store.selectors import LATEST
from agentrewind_cli.views.report.document import Search
from agentrewind_cli.views.searches import STOPS
from agentrewind_cli.views.terminal import say

_PATHS = ("parentSessionPath", "bestSessionPath", "sessionPath")


def manifest_named(selector: str | None, store: Store, *, by_prefix: bool = False) -> Path | None:
    """Returns the manifest that a selector names, or None. A session with exactly that name comes first."""
    if selector is None or selector == LATEST or is_session(store.path / selector):
        return None
    found = manifests_named(selector, store)
    if exact := [path for path in found if path.stem == Path(selector).name.removesuffix(".json")]:
        return exact[0] if _is_manifest(exact[0]) else None
    return find_manifest(selector, store) if by_prefix and found and not Path(selector).exists() else None


def search_at(path: Path) -> Search:
    return _search(read_manifest(path))


def searches_of(sessions: Sequence[Session]) -> list[Search]:
    """Returns the searches that started from one of these sessions, or that made one of them."""
    paths = {session.path.resolve() for session in sessions}
    found = []
    for path in dict.fromkeys(path for session in sessions for path in _manifests_near(session)):
        try:
            manifest = read_manifest(path)
        except (RewindError, OSError) as error:
            say(f"Skipped a search: {error}")
            continue
        is_maker = any(each.parent == path.with_suffix("") for each in paths)
        if is_maker or Path(manifest.parent_session_path).resolve() in paths:
            search = _search(manifest)
            found += [search] if is_maker or search.parent else []
    return found


def _manifests_near(session: Session) -> Iterator[Path]:
    if isinstance(session, StoredSession):
        folder = session.path.resolve().parent
        yield from sorted((folder.parent if folder.parent.name == SEARCHES else folder / SEARCHES).glob("*.json"))


def _is_manifest(path: Path) -> bool:
    """A JSON file outside the `searches` folder may be a log, so it counts only if it can be read as a manifest."""
    with suppress(RewindError):
        return path.parent.name == SEARCHES or bool(read_manifest(path))
    return False


def _search(manifest: SearchManifest) -> Search:
    opened = {node.id: _open(node.session_path) for node in manifest.nodes if node.session_path}
    rollouts = {node: session for node, session in opened.items() if session}
    parent = _open(manifest.parent_session_path)
    forked_from = {each.meta.parent.uid for each in rollouts.values() if each.meta.parent}
    if parent and forked_from and parent.meta.uid not in forked_from:
        parent = None  # Another recording has replaced the parent since the search.
    data = _without_paths(msgspec.to_builtins(manifest))
    data |= {"nodes": list(map(_without_paths, data["nodes"])), "stoppedReason": STOPS[manifest.stopped_reason]}
    return Search(data, parent, rollouts)


def _open(path: str) -> Session | None:
    try:
        return StoredSession(Path(path))
    except (RewindError, OSError):
        say(f"Left out {Path(path).name}, a session of a search: it is gone or cannot be read.")
        return None


def _without_paths(record: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in record.items() if name not in _PATHS}
