"""The checks of a loader. The loader gets only copies of the samples, so a faulty one destroys nothing."""

import contextlib
import shutil
from collections.abc import Iterator, Sequence
from copy import deepcopy
from pathlib import Path
from unittest import SkipTest

from agentrewind_cli.analysis.conformance.check import Check, cuts, expect, expect_equal, scratch_folder, trying
from agentrewind_cli.engine.redaction import Rules
from agentrewind_cli.errors import RewindError
from agentrewind_cli.installed import installed
from agentrewind_cli.session.events import Event
from agentrewind_cli.session.loader import LoadedSession, Loader
from agentrewind_cli.store.importing import import_session
from agentrewind_cli.store.reader import StoredSession
from agentrewind_cli.store.sources import head_of

_FEWEST_CUTS, _MOST_CUTS = 3, 100
_CUT_BYTES = 20 << 20
"""The cut copies of one sample add up to about this many bytes."""
_STRANGERS = {
    "empty.jsonl": b"",
    "notes.md": b"# Notes\n\nNothing happened.\n",
    "package.json": b'{"name": "app", "version": "1.0.0"}\n',
    "numbers.jsonl": b"[1, 2]\nnull\n3\n",
    "state.db": bytes(range(256)),
}


class LoaderChecks:
    def __init__(self, loader: Loader, samples: Sequence[Path]) -> None:
        self._loader = loader
        self._samples = samples

    def all(self) -> list[Check]:
        return [
            Check("recognition", self._recognition),
            Check("strangers", self._strangers),
            Check("events", self._events),
            Check("repeatable", self._repeatable),
            Check("source-untouched", self._source_untouched),
            Check("cut-files", self._cut_files),
            Check("discovery", self._discovery),
        ]

    def _recognition(self) -> None:
        for path in self._copies():
            expect(self._recognises(path), f"It does not recognise {path.name}.")
            renamed = path.rename(path.with_name("renamed"))
            expect(self._recognises(renamed), f"It does not recognise {path.name} under another name.")

    def _strangers(self) -> None:
        with scratch_folder() as folder:
            expect(not self._recognises(folder), "It claims an empty folder.")
            for name, data in _STRANGERS.items():
                (folder / name).write_bytes(data)
                with trying(f"on the unrelated file {name}"):
                    expect(not self._recognises(folder / name), f"It claims the unrelated file {name}.")

    def _events(self) -> None:
        for path in self._copies():
            sessions = list(self._loader.load(path))
            expect(sessions, f"It finds no session in {path.name}.")
            ids = [session.id for session in sessions]
            expect(all(ids) and len(set(ids)) == len(ids), f"The ids in {path.name} are empty or repeated: {ids}.")
            for session in sessions:
                expect_equal(session.meta.source, self._loader.name, "`meta.source`")
                seen: set[int | None] = {None}
                for event in session.events():
                    expect(event.parent in seen, f"The parent of step {event.step} is not an earlier event.")
                    seen.add(event.began)
                expect(len(seen) > 1, f"The session {session.id} has no event.")
                _check_storable(session)

    def _repeatable(self) -> None:
        for path in self._copies():
            sessions = list(self._loader.load(path))
            first = _content(sessions)
            expect(_content(sessions) == first, f"A second pass over a session of {path.name} gives other events.")
            expect(_content(list(self._loader.load(path))) == first, f"Loaded again, {path.name} reads differently.")

    def _source_untouched(self) -> None:
        for path in self._copies():
            before = _snapshot(path.parent)
            self._recognises(path)
            _content(list(self._loader.load(path)))
            changed = {name for name, _ in before.items() ^ _snapshot(path.parent).items()}
            expect(not changed, f"Reading {path.name} changed {', '.join(sorted(changed))}.")

    def _cut_files(self) -> None:
        """A log that is still being written may end anywhere. The loader may refuse it, but only with a RewindError."""
        for path in filter(Path.is_file, self._copies()):
            data = path.read_bytes()
            # A database gets few cuts, because its loader may wait for a writer at each one.
            most = 0 if b"\0" in data else min(_MOST_CUTS, _CUT_BYTES // (len(data) + 1))
            for size in cuts(len(data), max(_FEWEST_CUTS, most)):
                path.write_bytes(data[:size])
                with trying(f"on {path.name} cut after {size} bytes"), contextlib.suppress(RewindError):
                    if self._recognises(path):
                        _content(list(self._loader.load(path)))

    def _discovery(self) -> None:
        for platform in ("linux", "darwin", "win32"):
            with scratch_folder() as home, trying(f"in an empty home folder on {platform}"):
                expect(not list(self._loader.discover(home, {}, platform)), "It finds logs in an empty home folder.")
                expect(not _snapshot(home), "Looking for logs writes to the home folder.")

    def _recognises(self, path: Path) -> bool:
        return self._loader.recognises(path, head_of(path))

    def _copies(self) -> Iterator[Path]:
        if not self._samples:
            raise SkipTest("It has no sample.")
        for sample in self._samples:
            with scratch_folder() as folder:
                # A database's newest rows are in its write-ahead log.
                for each in filter(Path.exists, (sample, sample.with_name(f"{sample.name}-wal"))):
                    (shutil.copytree if each.is_dir() else shutil.copyfile)(each, folder / each.name)
                yield folder / sample.name


def _check_storable(session: LoadedSession) -> None:
    """Reading a stored session checks the type of every field."""
    with scratch_folder() as store, trying(f"when {session.id} was imported and read back"):
        import_session(session, store / "copy", Rules(enabled=False), installed(), tags=(), force=False)
        list(StoredSession(store / "copy").events())


def _content(sessions: Sequence[LoadedSession]) -> list[tuple[str, list[Event]]]:
    return [(session.id, deepcopy(list(session.events()))) for session in sessions]


def _snapshot(folder: Path) -> dict[str, object]:
    return {
        str(path.relative_to(folder)): path.is_file() and (path.stat().st_mtime_ns, path.read_bytes())
        for path in folder.rglob("*")
    }
