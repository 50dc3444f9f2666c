"""Copies what a loader reads into a store, redacted as a recording is."""

import os
import re
from collections.abc import Sequence
from itertools import count
from pathlib import Path

from msgspec.structs import replace

from agentrewind_cli.engine.reading import codec_of
from agentrewind_cli.engine.redaction import Rules
from agentrewind_cli.engine.registry import Registry
from agentrewind_cli.errors import DamagedSession, RewindError
from agentrewind_cli.progress import counted
from agentrewind_cli.session.events import HttpCall, JsonStruct
from agentrewind_cli.session.model import Session
from agentrewind_cli.store.folder import RESERVED_IDS, Store, check_id, is_session
from agentrewind_cli.store.reader import StoredSession
from agentrewind_cli.store.recorder import Recorder
from agentrewind_cli.store.replacing import put_in_place
from agentrewind_cli.store.sources import loaded_events

_ID_LENGTH = 100


class Imported(JsonStruct, kw_only=True):
    id: str
    path: str
    source: str
    """The loader that read it."""
    steps: int
    secrets: int
    """Distinct secrets that were redacted."""
    replayable: bool
    skipped: dict[str, int]
    """Records that the loader could not use, by reason."""


class Imports(JsonStruct, kw_only=True):
    ok: bool
    """Whether every session of the source was imported."""
    sessions: list[Imported]


def destinations(sessions: Sequence[Session], store: Store, new_id: str | None, *, force: bool) -> list[Path]:
    """The folder for each session's copy. All are checked before any is written."""
    if new_id is not None and len(sessions) > 1:
        raise RewindError(f"--id names one session, but there are {len(sessions)}.", "Choose one with --session ID.")
    paths: dict[str, Path] = {}
    for session in sessions:
        base = _id_from(session.id)
        names = (base if number == 1 else f"{base}-{number}" for number in count(1))
        # The TypeScript recorder keeps its sessions in a folder of the same name as our store.
        free = (name for name in names if name.lower() not in paths and not _is_anothers(store.path / name))
        path = store.path / (next(free) if new_id is None else check_id(new_id))
        if _is_anothers(path):
            raise RewindError(f"{path} exists and is not a session that agentrewind can read.", "Choose another --id.")
        if path.exists() and not force:
            raise RewindError(f"The session {path.name} already exists.", "Choose another --id, or pass --force.")
        paths[path.name.lower()] = path
    return list(paths.values())


def import_session(
    session: Session,
    path: Path,
    rules: Rules,
    registry: Registry,
    *,
    tags: Sequence[str],
    force: bool,
    patterns: Sequence[str] = (),
) -> Imported:
    """Imports the session whole or not at all. The copy is untrusted, and stores no command and no upstream."""
    source = session.meta
    tags = list(dict.fromkeys([*source.tags, *tags]))
    meta = replace(source, origin="import", foreign=True, finished=False, uid="", command=[], project="", tags=tags)
    meta.command_paths = []
    meta.title = whole_words(meta.title)
    recorder = Recorder(path, meta, rules, registry, lambda message: None, force=force)
    try:
        recorder.keep_patterns(patterns)
        recorder.meta.project = recorder.redactor.value(source.project)
        steps = _copy_events(session, recorder, registry)
        recorder.finish(source.exit_status)
        if recorder.failure:
            raise RewindError(recorder.failure, "Nothing was imported.")
        put_in_place(recorder.draft, path)
    except BaseException:
        recorder.discard()
        raise
    return Imported(
        id=path.name,
        path=str(path),
        source=source.source,
        steps=steps,
        secrets=recorder.meta.redaction.secrets,
        replayable=source.replayable,
        skipped=dict(session.skipped),
    )


def whole_words(title: str) -> str:
    """Drops the last word of a title that was cut short. It may be half a secret, which no rule would find."""
    return re.sub(r"\S*…$", "…", title)


def _copy_events(session: Session, recorder: Recorder, registry: Registry) -> int:
    event = None
    for event in counted(loaded_events(session), "Importing events"):
        recorder.append(event, codec_of(event, registry) if isinstance(event, HttpCall) else None)
    if event is None:
        reasons = "; ".join(session.skipped)
        fix = f"Its loader skipped: {reasons}." if reasons else "There is nothing to import."
        raise RewindError(f"{session.id} in {session.path} holds no message and no call.", fix)
    return event.step + 1


def _id_from(name: str) -> str:
    cleaned = re.sub(r"[^\w.+@=-]+", "-", name).lstrip(".+@=-")[:_ID_LENGTH].rstrip(".-")
    return f"{cleaned}-import".lstrip("-") if cleaned.lower() in ("", *RESERVED_IDS) else cleaned


def _is_anothers(path: Path) -> bool:
    """Whether something is there that --force must not replace."""
    if not is_session(path):
        return os.path.lexists(path)
    try:
        StoredSession(path)
    except DamagedSession:
        return True
    return False
