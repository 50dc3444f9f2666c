"""What is wrong with a stored session: its schema, its hashes, an unfinished run, and secrets that are not redacted."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

from agentrewind_cli.engine.reading import codec_of
from agentrewind_cli.engine.redaction import Rules, shown
from agentrewind_cli.engine.redaction.redactor import Audit
from agentrewind_cli.engine.redaction.texts import as_bytes, as_text
from agentrewind_cli.engine.registry import Registry
from agentrewind_cli.errors import DamagedSession
from agentrewind_cli.session import jsonio
from agentrewind_cli.session.events import Event, HttpCall, JsonStruct
from agentrewind_cli.session.json_values import as_object
from agentrewind_cli.store.blobs import BLOB_NAME
from agentrewind_cli.store.files import lines_of, open_text, read_small
from agentrewind_cli.store.journal import JOURNAL_FILE, read_journal
from agentrewind_cli.store.reader import EVENTS_FILE, META_FILE, TORN_LINE, StoredSession
from agentrewind_cli.store.schemas import violations
from agentrewind_cli.store.writer import is_being_written

_MESSAGES = ("request", "override", "variant", "response")

ProblemKind = Literal["format", "hash", "unfinished", "secret"]


class SessionProblem(JsonStruct, kw_only=True):
    """`line` counts from 1. It is null where the whole file is at fault."""

    file: str
    line: int | None
    message: str
    check: ProblemKind

    def __str__(self) -> str:
        return f"{self.file}{f':{self.line}' if self.line else ''}: {self.message}"


def damage(error: DamagedSession) -> SessionProblem:
    return SessionProblem(file=error.file, line=error.line, message=error.problem, check="format")


def problems_of(session: StoredSession, rules: Rules, registry: Registry) -> list[SessionProblem]:
    examination = _Examination(session, rules, registry)
    return [*examination.meta(), *examination.events(), *examination.journal(), *examination.blobs()]


class _Examination:
    def __init__(self, session: StoredSession, rules: Rules, registry: Registry) -> None:
        self._session = session
        self._audit = Audit(rules, registry.secret_headers)
        self._registry = registry
        self._audited_blobs: set[str] = set()
        self._meta_text = as_text(read_small(session.path / META_FILE))
        streams = {"stdin": session.meta.stdin, "stdout": session.meta.stdout}
        self._needed = {name: (META_FILE, self._line_of(key)) for key, name in streams.items() if name}

    def meta(self) -> Iterator[SessionProblem]:
        document = jsonio.loads(self._meta_text)
        for violation in violations(document, "meta"):
            key = violation.split()[0].removeprefix("$.").partition(".")[0]
            yield self._problem(META_FILE, self._line_of(key), violation, "format")
        if not self._session.meta.finished:
            message = "the run is unfinished: its recorder was stopped"
            if is_being_written(self._session.path):
                message = "the run is still being recorded"
            yield self._problem(META_FILE, self._line_of("finished"), message, "unfinished")
        # The keys of `redaction` look like secrets' names, such as API_KEY, but its values are only counts.
        document.pop("redaction", None)
        lines = self._meta_text.split("\n")
        for rule in self._secrets_in(jsonio.dumps(document)):
            numbers = (n for n, line in enumerate(lines, 1) if rule in self._secrets_in(as_bytes(line)))
            yield self._secret(META_FILE, next(numbers, 1), rule)

    def events(self) -> Iterator[SessionProblem]:
        session, number = self._session, 0
        try:
            for number, record, event in session.scan():
                yield from self._line(number, record, event)
        except DamagedSession as error:
            yield damage(error)
            return
        if session.skipped[TORN_LINE]:
            yield self._problem(EVENTS_FILE, number + 1, "the last line is cut short", "unfinished")
        if session.was_changed:
            message = "eventsHash does not match events.jsonl, which was changed after the run finished"
            yield self._problem(META_FILE, self._line_of("eventsHash"), message, "hash")

    def journal(self) -> Iterator[SessionProblem]:
        if not (path := self._session.path / JOURNAL_FILE).is_file():
            return
        try:
            with open_text(path) as stream:
                lines = enumerate(lines_of(stream, path), 1)
                problems = [each for number, line in lines if line.strip() for each in self._entry(number, line)]
            yield from problems
            if not any(problem.check == "format" for problem in problems):
                read_journal(self._session.path)
        except DamagedSession as error:  # It may quote a path, and that may hold a secret.
            yield self._problem(JOURNAL_FILE, error.line, shown(error.problem, self._audit.rules), "format")

    def blobs(self) -> Iterator[SessionProblem]:
        folder = self._session.path / "blobs"
        present = set(filter(BLOB_NAME.fullmatch, os.listdir(folder))) if folder.is_dir() else set()
        for name in sorted(present | self._needed.keys()):
            try:
                data = self._session.blob(name)
            except DamagedSession as error:
                file, line = self._needed.get(name, (f"blobs/{name}", None))
                yield self._problem(file, line, f"blobs/{name[:80]}: {error.problem}", "hash")
            else:
                if name not in self._audited_blobs:
                    yield from (self._secret(f"blobs/{name}", 1, rule) for rule in self._secrets_in(data))

    def _line(self, number: int, record: Any, event: Event | DamagedSession | None) -> Iterator[SessionProblem]:
        if record is None and isinstance(event, DamagedSession):
            yield damage(event)
            return
        faults = violations(record, "events")
        if not faults and isinstance(event, DamagedSession) and event.line:  # With no line, a blob is damaged.
            faults = [event.problem]
        yield from (self._problem(EVENTS_FILE, number, fault, "format") for fault in faults)
        for name in _blob_names(record):
            self._needed.setdefault(name, (EVENTS_FILE, number))
        if isinstance(event, Event) and self._audited(event):
            self._audited_blobs.update(_blob_names(record))
            record = {name: value for name, value in record.items() if name != "pieces"}
            record |= {name: record[name] | {"body": None} for name in _MESSAGES if record.get(name)}
        yield from (self._secret(EVENTS_FILE, number, rule) for rule in self._secrets_in(jsonio.dumps(record)))

    def _entry(self, number: int, line: bytes) -> Iterator[SessionProblem]:
        try:
            record = jsonio.loads(line)
        except ValueError as error:
            if line.endswith(b"\n"):
                yield self._problem(JOURNAL_FILE, number, jsonio.fault(error), "format")
            else:
                yield self._problem(JOURNAL_FILE, number, "the last line is cut short", "unfinished")
        else:
            yield from (self._problem(JOURNAL_FILE, number, fault, "format") for fault in violations(record, "journal"))
        yield from (self._secret(JOURNAL_FILE, number, rule) for rule in self._secrets_in(line))

    def _audited(self, event: Event) -> bool:
        try:
            self._audit.event(event, codec_of(event, self._registry) if isinstance(event, HttpCall) else None)
        except DamagedSession:  # `blobs` reports it.
            return False
        return True

    def _secrets_in(self, data: bytes) -> list[str]:
        """The rules that find a secret in the data, or in the event that was audited just before."""
        self._audit.data(data)
        return self._audit.take_found()

    def _line_of(self, key: str) -> int:
        return self._meta_text.count("\n", 0, max(0, self._meta_text.find(f'"{key}"'))) + 1

    def _secret(self, file: str, line: int, rule: str) -> SessionProblem:
        return self._problem(file, line, f"a secret is in clear ({rule})", "secret")

    def _problem(self, file: str | Path, line: int | None, message: str, check: ProblemKind) -> SessionProblem:
        return SessionProblem(file=str(self._session.path / file), line=line, message=message, check=check)


def _blob_names(record: Any) -> Iterator[str]:
    """The blobs that a record names. Only the format's own keys count, since a tool's data may have a key `blob`."""
    bodies = [as_object(record, part, "body") for part in _MESSAGES] + list(as_object(record, "stored").values())
    pieces = [*as_object(record, "pieces").values(), *(as_object(body, "text") for body in bodies)]
    return (name for piece in pieces if isinstance(name := as_object(piece).get("blob"), str))
