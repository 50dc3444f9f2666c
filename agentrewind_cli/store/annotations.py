"""Comments on steps. They live beside a session, since nothing rewrites a finished session or a source log."""

import hashlib
import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import msgspec

from agentrewind_cli import clock
from agentrewind_cli.errors import RewindError
from agentrewind_cli.session import jsonio
from agentrewind_cli.session.events import JsonStruct
from agentrewind_cli.session.meta import iso_time
from agentrewind_cli.session.model import Session
from agentrewind_cli.store.decoding import as_utf8
from agentrewind_cli.store.files import read_json_lines, replace_file
from agentrewind_cli.store.reader import StoredSession
from agentrewind_cli.store.remote import address_of
from agentrewind_cli.store.sources import BundledSession, source_path

ANNOTATIONS_FILE = "annotations.jsonl"
"""The name of the annotations' file inside a bundle."""
_FOLDER = ".annotations"


class Annotation(JsonStruct, kw_only=True):
    id: str
    step: int
    text: str
    created_at: str
    author: str = ""
    severity: str = ""
    tags: list[str] = []


def annotations_path(session: Session) -> Path:
    """The file of a session's annotations. It is in the store and named by `uid`, so that it survives a rename. For a
    log or a bundle it is in the user's data folder.
    """
    if isinstance(session, StoredSession) and not isinstance(session, BundledSession):
        return session.path.parent / _FOLDER / _file_name(session.meta.uid or session.id)
    import platformdirs

    folder = platformdirs.user_data_path("agentrewind", appauthor=False) / "annotations"
    return folder / _file_name(f"{address_of(source_path(session).resolve())}\n{session.id}")


def read_annotations(session: Session) -> list[Annotation]:
    """A session's annotations by step, oldest first, including those that came in a bundle."""
    files = [annotations_path(session)]
    if isinstance(session, StoredSession):
        files.insert(0, session.path / ANNOTATIONS_FILE)
    found: dict[str, Annotation] = {}
    unread: Counter[str] = Counter()
    for record in (record for file in files if file.is_file() for record in read_json_lines(file, unread)):
        if record.get("removed"):
            found.pop(str(record.get("id")), None)
            continue
        try:
            annotation = msgspec.convert(record, Annotation)
        except (msgspec.ValidationError, UnicodeError):
            unread["wrong fields"] += 1
        else:
            found[annotation.id] = annotation
    if unread:
        session.skipped["annotation that is not valid"] += unread.total()
    return sorted(found.values(), key=lambda annotation: annotation.step)


def add_annotation(
    session: Session, step: int, text: str, *, author: str = "", severity: str = "", tags: Sequence[str] = ()
) -> Annotation:
    """`text` must be redacted already."""
    now = iso_time(clock.now() * 1000)
    annotation = Annotation(
        id=os.urandom(4).hex(), step=step, text=text, created_at=now, author=author, severity=severity, tags=list(tags)
    )
    _append(session, annotation)
    return annotation


def remove_annotation(session: Session, annotation_id: str) -> None:
    if all(annotation.id != annotation_id for annotation in read_annotations(session)):
        fix = "Run `agentrewind annotate SESSION` to list them."
        raise RewindError(f"{session.id} has no annotation {annotation_id!r}.", fix)
    _append(session, {"id": annotation_id, "removed": True})


def copy_annotations(old: Session, new: Session) -> None:
    present = {annotation.id for annotation in read_annotations(new)}
    for annotation in read_annotations(old):
        if annotation.id not in present:
            _append(new, annotation)


def as_lines(records: Sequence[object]) -> bytes:
    return b"".join(jsonio.dumps(msgspec.to_builtins(record)) + b"\n" for record in records)


def _append(session: Session, record: object) -> None:
    path = annotations_path(session)
    path.parent.mkdir(parents=True, exist_ok=True)
    saved = path.read_bytes() if path.is_file() else b""
    if (text := as_utf8(saved)) != saved:
        replace_file(path, text)
    missing_line_end = b"" if text[-1:] in (b"", b"\n") else b"\n"
    with path.open("ab") as file:
        file.write(missing_line_end + as_lines([record]))


def _file_name(identity: str) -> str:
    return hashlib.sha256(identity.encode("utf-8", "backslashreplace")).hexdigest()[:32] + ".jsonl"
