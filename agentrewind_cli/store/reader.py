"""Reads a session's folder."""

import hashlib
import os
from codecs import BOM_UTF8
from collections import deque
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import msgspec

from agentrewind_cli.errors import DamagedSession
from agentrewind_cli.session import jsonio
from agentrewind_cli.session.body import Body
from agentrewind_cli.session.events import EVENT_TYPES, Event
from agentrewind_cli.session.meta import FORMAT, FORMAT_VERSION, Meta
from agentrewind_cli.session.migrations import KNOWN_REQUIREMENTS, check_version, upgrade
from agentrewind_cli.session.model import Session
from agentrewind_cli.store.blobs import read_blob
from agentrewind_cli.store.files import LineTooLong, lines_of, open_text, read_small
from agentrewind_cli.store.journal import JOURNAL_FILE
from agentrewind_cli.store.piece_reader import PieceReader

META_FILE = "meta.json"
EVENTS_FILE = "events.jsonl"
TORN_LINE = "torn last line"
_LONGEST_WORD = 200
_HELD_SIZE = 16 << 20
_USUAL_META_SIZE = 64 << 10


def stored_blocks(session: Path) -> Iterator[bytes]:
    """A session's events, journal and blobs as they are on disk. Blocks overlap, so that a word is whole in one."""
    for path in filter(Path.is_file, (session / EVENTS_FILE, session / JOURNAL_FILE, *session.glob("blobs/*"))):
        with path.open("rb") as file:
            block = b""
            while fresh := file.read(1 << 20):
                yield (block := block[-_LONGEST_WORD:] + fresh)


def holds_any(session: Path, words: Collection[str]) -> bool:
    """Whether one of these words, which JSON would not escape, is among a session's events or blobs."""
    needles = [word.encode() for word in words]
    return any(needle in block for block in stored_blocks(session) for needle in needles)


class _VersionedMeta(Meta, kw_only=True):
    format: str
    format_version: int


def peek_meta(folder: str) -> Meta | None:
    """Reads a session's metadata quickly, for large stores. None if anything is unusual: use `StoredSession` then."""
    try:
        descriptor = os.open(f"{folder}/{META_FILE}", os.O_RDONLY)
        try:
            meta = msgspec.json.decode(os.read(descriptor, _USUAL_META_SIZE), type=_VersionedMeta)
        finally:
            os.close(descriptor)
    except (OSError, ValueError, msgspec.DecodeError, RecursionError):
        return None
    is_current = (meta.format, meta.format_version) == (FORMAT, FORMAT_VERSION)
    return meta if is_current and KNOWN_REQUIREMENTS.issuperset(meta.requires) else None


class StoredSession(Session):
    """Opening one reads only `meta.json`."""

    def __init__(self, path: Path) -> None:
        file = os.path.join(path, META_FILE)  # Cheaper than a Path, which shows in a store of thousands.
        try:
            document = jsonio.loads(read_small(file))
        except FileNotFoundError:
            raise DamagedSession(file, None, "the file is missing") from None
        except ValueError as error:
            raise DamagedSession(file, getattr(error, "lineno", None), jsonio.fault(error)) from None
        self.version = check_version(document, file)
        try:
            meta = msgspec.convert(upgrade(document, self.version), Meta)
        # UnicodeError comes from a key that is not valid text.
        except (msgspec.ValidationError, UnicodeError) as error:
            raise DamagedSession(file, None, str(error)) from None
        super().__init__(path.name, path, meta)
        self._events_hash = ""

    @property
    def folder(self) -> Path:
        """The folder in which its command ran."""
        cwd = os.path.expanduser(self.meta.cwd) if self.meta.cwd.startswith("~/") else self.meta.cwd
        return (self.path.resolve().parent / cwd).resolve()

    @property
    def was_changed(self) -> bool:
        """Whether its events differ from those that were recorded. They must have been read first."""
        return self.meta.events_hash not in ("", self._events_hash)

    def events(self) -> Iterator[Event]:
        latest = {event.began: event for _, event in self._numbered()}
        return (latest[began] for began in sorted(latest))

    def stream(self) -> Iterator[Event]:
        """A large session is read twice, first for the order of its lines, so that few events are held at once."""
        file = self.path / EVENTS_FILE
        if not file.is_file() or file.stat().st_size <= _HELD_SIZE:
            return self.events()
        latest = {event.began: number for number, event in self._numbered()}
        return self._on_lines(deque(latest[began] for began in sorted(latest)))

    def _on_lines(self, numbers: deque[int]) -> Iterator[Event]:
        wanted, early = set(numbers), {}
        for number, event in self._numbered():
            if number in wanted:
                early[number] = event
            while numbers and numbers[0] in early:
                yield early.pop(numbers.popleft())

    def _numbered(self) -> Iterator[tuple[int, Event]]:
        for number, _, event in self.scan():
            if isinstance(event, DamagedSession):
                raise event
            if event is not None:
                yield number, event

    def scan(self) -> Iterator[tuple[int, Any, Event | DamagedSession | None]]:
        """Each line's number, JSON and event, in file order, going on past damage. None is an unknown kind."""
        self.skipped.clear()
        pieces = PieceReader(self.path)
        for number, line, is_whole in self._lines():
            try:
                record = jsonio.loads(line)
            except ValueError as error:
                if is_whole:
                    yield number, None, DamagedSession(str(self.path / EVENTS_FILE), number, jsonio.fault(error))
                else:
                    self.skipped[TORN_LINE] += 1
                continue
            try:
                yield number, record, self._event(record, pieces)
            except DamagedSession as error:
                yield number, record, error
            except (ValueError, msgspec.ValidationError) as error:
                yield number, record, DamagedSession(str(self.path / EVENTS_FILE), number, str(error))

    def blob(self, name: str) -> bytes:
        return read_blob(self.path, name)

    def _lines(self) -> Iterator[tuple[int, bytes, bool]]:
        path = self.path / EVENTS_FILE
        if not path.is_file():
            raise DamagedSession(str(path), None, "the file is missing")
        digest = hashlib.sha256()
        try:
            with open_text(path) as file:
                for number, raw in enumerate(lines_of(file, path), 1):
                    if line := raw.removeprefix(BOM_UTF8).strip():
                        digest.update(line + b"\n")
                        yield number, line, raw.endswith(b"\n")
        except LineTooLong as error:
            raise DamagedSession(str(path), error.number, error.problem) from None
        self._events_hash = digest.hexdigest()

    def _event(self, record: Any, pieces: PieceReader) -> Event | None:
        if not isinstance(record, dict) or not isinstance(record.get("kind"), str):
            raise ValueError('not a JSON object with a "kind"')
        record = upgrade(record, self.version)
        if "pieces" in record:
            pieces.add(record["pieces"])
        if (event_type := EVENT_TYPES.get(record["kind"])) is None:
            self.skipped[f"event of the unknown kind {record['kind']!r}"] += 1
            return None
        if missing := [name for name in ("step", "began", "ended") if name not in record]:
            raise ValueError(f'"{missing[0]}" is missing')
        if "stored" in record:
            stored = msgspec.convert(record["stored"], dict[str, Any])
            record = record | {name: jsonio.loads(pieces.body(body).data) for name, body in stored.items()}

        def decode(expected: type, value: Any) -> Body:
            return pieces.body(value)

        return msgspec.convert(record, event_type, dec_hook=decode)
