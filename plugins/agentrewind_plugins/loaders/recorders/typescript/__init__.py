"""Sessions and bundles of the TypeScript AgentRewind."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from agentrewind.plugin import (
    Event,
    LoadedSession,
    Loader,
    Note,
    Parent,
    RewindError,
    as_object,
    as_objects,
    as_text,
    as_time,
)
from agentrewind_plugins.loaders.recorders.typescript import files
from agentrewind_plugins.loaders.recorders.typescript.model_calls import ROUTES
from agentrewind_plugins.loaders.recorders.typescript.reader import read_events
from agentrewind_plugins.loaders.records import parse, side_file
from agentrewind_plugins.loaders.sessions import Synopsis
from agentrewind_plugins.values import count

_VERSION = 1
_CHANGED = "events.jsonl does not match the hash in meta.json: it was changed after the run."


class TypeScriptLoader(Loader):
    name = "agentrewind-ts"

    def recognises(self, path: Path, head: bytes) -> bool:
        return _is_theirs(side_file(path / files.META)) if path.is_dir() else files.is_bundle(head)

    def load(self, path: Path, *, subagents: bool = True) -> Iterable[LoadedSession]:
        content = files.Files(path)
        meta = as_object(parse(content.read(files.META) or b""))
        if not _is_theirs(meta) or (events := content.read(files.EVENTS)) is None:
            raise RewindError(f"{path} lacks a session's meta.json or events.jsonl.", "Get another copy of it.")
        if count(meta.get("schemaVersion")) > _VERSION:
            problem = f"{path} has schema version {meta['schemaVersion']}, which is newer than this release."
            raise RewindError(problem, "Please upgrade agentrewind.")
        records = [parse(line) for line in events.split(b"\n") if line.strip()]
        # git may have changed the line ends.
        hashes = [hashlib.sha256(form).hexdigest() for form in (events, events.replace(b"\r\n", b"\n"))]
        is_changed = as_text(meta, "eventsHash") not in ("", *hashes)

        def read(skipped: Counter[str]) -> Iterator[Event]:
            if is_changed:
                yield Note(text=_CHANGED)
            yield from read_events(records, content, as_text(meta, "provider"), skipped)

        name = path.name if path.is_dir() else as_text(meta, "id") or path.stem
        synopsis = Synopsis(name, path, started=as_time(meta, "createdAt"), extra={"search": meta.get("search")})
        session = synopsis.session(self.name, read)
        session.meta.replayable = as_text(meta, "provider") in ROUTES
        if parent := as_text(meta, "parent"):
            session.meta.parent = Parent(id=parent, uid="", step=count(meta.get("forkedAtStep")))
        for end in (record for record in as_objects(records) if record.get("kind") == "session_end"):
            session.meta.exit_status = int(end.get("ok") is False)
        return [session]


def _is_theirs(meta: Any) -> bool:
    keys = as_object(meta).keys()
    return "schemaVersion" in keys and "format" not in keys and bool(keys & {"agentRewindVersion", "provider"})
