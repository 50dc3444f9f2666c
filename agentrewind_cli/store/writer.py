"""Writes a session's folder. What it is given must be redacted already."""

import glob
import hashlib
import os
import shutil
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import msgspec

from agentrewind_cli import __version__, clock
from agentrewind_cli.errors import RewindError
from agentrewind_cli.session import jsonio
from agentrewind_cli.session.body import Body
from agentrewind_cli.session.events import Event, HttpCall
from agentrewind_cli.session.limits import MAX_LINE_SIZE, TooLarge
from agentrewind_cli.session.meta import FORMAT, FORMAT_VERSION, SHORT_PATHS, Meta, iso_time
from agentrewind_cli.store.blobs import write_blob
from agentrewind_cli.store.files import replace_file
from agentrewind_cli.store.locks import lock
from agentrewind_cli.store.piece_writer import PieceWriter
from agentrewind_cli.store.reader import EVENTS_FILE, META_FILE
from agentrewind_cli.store.replacing import is_failed_attempt

_LARGE_FIELD = 16 << 10
_VALUE_FIELDS = ("args", "result", "stream", "state", "data", "value", "text", "changes", "prompt")
_ALWAYS_IN_META = ("requires", "origin", "tags", "command", "finished", "replayable")


def new_uid() -> str:
    return os.urandom(16).hex()


def meta_document(meta: Meta) -> dict[str, Any]:
    if (meta.command_paths or meta.cwd.startswith("~/")) and SHORT_PATHS not in meta.requires:
        meta.requires = [*meta.requires, SHORT_PATHS]
    always = {name: getattr(meta, name) for name in _ALWAYS_IN_META} | {"exitStatus": meta.exit_status}
    return {"format": FORMAT, "formatVersion": FORMAT_VERSION, **always, **msgspec.to_builtins(meta)}


def is_being_written(session: Path) -> bool:
    """Whether a recorder is writing the session now, and has not crashed. Always False on Windows."""
    try:
        with (session / EVENTS_FILE).open("rb") as file:
            return not lock(file.fileno(), exclusive=False, waits=False)
    except OSError:
        return False


class SessionWriter:
    """Creates the folder whole or not at all.

    If it is to replace a session, `self.path` is a draft beside that one, for the caller to `put_in_place`.
    """

    def __init__(self, path: Path, meta: Meta, *, replace: bool = False) -> None:
        meta.uid = meta.uid or new_uid()
        meta.created_at = meta.created_at or iso_time(clock.now() * 1000)
        meta.writer = f"agentrewind {__version__}"
        self.meta = meta
        self._digest = hashlib.sha256()
        _check_free(path, replace)

        self.path = draft = path.with_name(f".new-{path.name}-{os.urandom(8).hex()}")
        try:
            (draft / "blobs").mkdir(parents=True)
            (draft / META_FILE).write_bytes(jsonio.pretty(meta_document(meta)))
            self._open_events()  # Locked before it has its name, or it would look like a failed attempt.
            if os.path.lexists(path):
                _check_free(path, replace, draft)
            elif sys.platform == "win32":  # It cannot rename a folder with an open file.
                self.close()
                self.path = draft.rename(path)
                self._open_events()
            else:
                self.path = draft.rename(path)
        except BaseException as error:
            if hasattr(self, "_events"):
                self.close()
            shutil.rmtree(draft, ignore_errors=True)
            if isinstance(error, OSError):  # Another recorder may have taken the name.
                _check_free(path, replace, draft)
            raise
        self._pieces = PieceWriter(self.path)

    def append(self, event: Event) -> None:
        """The event is with the operating system when this returns, so it survives the death of this process."""
        line = jsonio.dumps(self._record(event)) + b"\n"
        if len(line) > MAX_LINE_SIZE:
            raise TooLarge(f"The line of step {event.step}", MAX_LINE_SIZE)
        written = 0
        while written < len(line):
            written += self._events.write(line[written:])
        self._digest.update(line)

    def add_blob(self, data: bytes) -> str:
        return write_blob(self.path, data)

    def rewrite(self, events: Iterable[Event]) -> None:
        """Replace every line, and drop the blobs that only the old ones used."""
        self._pieces = PieceWriter(self.path)
        lines = b"".join(jsonio.dumps(self._record(event)) + b"\n" for event in events)
        self.close()
        replace_file(self.path / EVENTS_FILE, lines)
        self._open_events()
        self._digest = hashlib.sha256(lines)
        for blob in (self.path / "blobs").iterdir():
            if blob.name not in (self.meta.stdin, self.meta.stdout) and blob.name.encode() not in lines:
                blob.unlink()

    def save_meta(self) -> None:
        replace_file(self.path / META_FILE, jsonio.pretty(meta_document(self.meta)))

    def finish(self) -> None:
        self.meta.finished = True
        self.meta.events_hash = self._digest.hexdigest()
        try:
            self.save_meta()
        finally:
            self.close()

    def close(self) -> None:
        """Leave the session unfinished."""
        self._events.close()

    def discard(self) -> None:
        self.close()
        shutil.rmtree(self.path, ignore_errors=True)

    def _open_events(self) -> None:
        self._events = (self.path / EVENTS_FILE).open("ab", buffering=0)
        lock(self._events.fileno(), exclusive=True, waits=True)

    def _record(self, event: Event) -> dict[str, Any]:
        reply_body = event.response.body if isinstance(event, HttpCall) and event.response else None

        def encode(body: Body) -> dict[str, Any]:
            return self._pieces.encode(body, split=body is not reply_body)

        record = {name: getattr(event, name) for name in ("kind", "step", "site", "lane", "provenance")}
        record |= msgspec.to_builtins(event, enc_hook=encode)
        for name in _VALUE_FIELDS:
            if name in record and len(data := jsonio.dumps(record[name])) > _LARGE_FIELD:
                record.setdefault("stored", {})[name] = encode(Body(data))
                del record[name]
        if pieces := self._pieces.take_fresh():
            record["pieces"] = pieces
        return record


def _check_free(path: Path, replace: bool, own_draft: Path | None = None) -> None:
    if not os.path.lexists(path):
        return
    if not (path / META_FILE).is_file():
        raise RewindError(f"{path} exists and is not a session.", "Choose another --id.")
    if not replace and (is_being_written(path) or not is_failed_attempt(path)):
        raise RewindError(f"The session {path.name} already exists.", "Choose another --id, or pass --force.")
    drafts = path.parent.glob(f".new-{glob.escape(path.name)}-{'[0-9a-f]' * 16}")
    if any(is_being_written(each) for each in (path, *drafts) if each != own_draft):
        raise RewindError(f"The session {path.name} is being recorded now.", "Wait, or choose another --id.")
