"""The one way into a session: redacts, feeds the vault, and only then writes."""

import os
import re
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from itertools import chain
from pathlib import Path

from msgspec.structs import replace

from agentrewind_cli import clock
from agentrewind_cli.engine.interfaces import Codec
from agentrewind_cli.engine.matching.bindings import Bindings
from agentrewind_cli.engine.noise.headers import as_stored
from agentrewind_cli.engine.reading import codec_of
from agentrewind_cli.engine.redaction import Redactor, Rules, known, random_draws, uuids
from agentrewind_cli.engine.redaction.credentials import credentials_in
from agentrewind_cli.engine.redaction.rules import checksum
from agentrewind_cli.engine.redaction.texts import as_bytes
from agentrewind_cli.engine.registry import Registry
from agentrewind_cli.errors import RewindError, Say, explain
from agentrewind_cli.session import jsonio
from agentrewind_cli.session.events import Entropy, Event, HttpCall, Request, ToolCall
from agentrewind_cli.session.journal import JournalEntry, PathChange, Workspace
from agentrewind_cli.session.meta import Meta
from agentrewind_cli.session.placeholders import restore_value
from agentrewind_cli.store import command_paths
from agentrewind_cli.store.journal import append_to_journal, read_journal, write_journal
from agentrewind_cli.store.own_folders import state_folder
from agentrewind_cli.store.pacing import Paced
from agentrewind_cli.store.project_text import are_in_project
from agentrewind_cli.store.reader import StoredSession, stored_blocks
from agentrewind_cli.store.spare import SpareSession
from agentrewind_cli.store.vault import Vault, VaultLocked, seal
from agentrewind_cli.store.writer import SessionWriter


class Recorder:
    """Everything given to it may hold secrets. If a write fails, it tells the user and records nothing more."""

    def __init__(
        self,
        path: Path,
        meta: Meta,
        rules: Rules,
        registry: Registry,
        say: Say,
        *,
        folder: str = "",
        variables: Mapping[str, str] = {},
        force: bool = False,
    ) -> None:
        """`folder` and `variables` are the program's: where it runs, and its secret variables."""
        self.path = path
        self.failure = ""
        self._spare: SpareSession | None = None
        self.redactor = Redactor(rules, registry.secret_headers)
        self._registry = registry
        self._say = say
        self._folder = folder
        self._seen_folder = self._seen_root = folder
        self._seen_home = command_paths.home_folder() if folder else ""
        self._clear = meta
        self.unused_variables = {name: value for name, value in variables.items() if name not in meta.secret_variables}
        """The program's secret variables that it has not read so far. The session does not list their names."""
        self._uuid_draws: list[Entropy] = []
        self._hides_draws = False
        self._began = clock.now()
        self._given = {*os.environ.values(), *variables.values(), *re.split(r"[\s=\"']", " ".join(meta.command))}
        self._env_files: list[Path] = []
        self._sweeps = Paced(self._sweep_later)
        self._lock = threading.RLock()  # Writing may read a variable, which a recording in this process watches.
        self.meta = replace(meta, redaction=self.redactor.summary, upstreams={})
        self._redact_meta()
        try:
            self._writer = SessionWriter(path, self.meta, replace=force)
        except OSError as error:
            raise RewindError(f"Cannot write {path}: {error.strerror}.", "Choose another store with --store.") from None
        self.draft = self._writer.path
        """Where the session is written. If another session is at `path`, this is a draft until `put_in_place`."""
        self._state = None if meta.command else state_folder()
        self._vault: Vault | None = Vault(self.draft, self.meta.uid, self._state)
        self._secrets: dict[str, str] = {}
        self._saved_secrets = 0
        with self._writing():
            self._save_secrets()

    def begin(self, request: Request) -> None:
        """Learns a request's credentials as soon as it starts. It may never end, and earlier steps may hold them."""
        if not self.failure:
            with self._writing():
                self._learn_from(request)
                self._sweep_soon()

    def append(self, event: Event, codec: Codec | None = None) -> None:
        if self.failure:
            return
        with self._writing():
            if isinstance(event, HttpCall) and event.request:
                self._learn_from(event.request)
            stale = self._note_folders(event)
            redacted = self._redacted(event, codec)
            self._name_variables(self.meta.redaction.variables)
            self._save_secrets(stale=stale)
            self._writer.append(redacted)
            self._sweep_soon()

    def learn_variables(self, variables: Mapping[str, str]) -> None:
        """Learns the secrets among the variables of a process inside the run."""
        with self._writing():
            for name, value in variables.items():
                self.redactor.learn_variable(name, value)
            self._sweep_soon()

    def expect_variables(self, variables: Mapping[str, str]) -> None:
        """Adds secret variables that the program has set or loaded since it started."""
        with self._lock:
            new = {name: value for name, value in variables.items() if name not in self.meta.secret_variables}
            self.unused_variables = self.unused_variables | new
            self._name_variables(self.meta.env)

    def keep_env_file(self, path: Path) -> None:
        """Notes a .env file that the program loaded. Replays must not hide its values, and `doctor` must know them."""
        (short,), _ = command_paths.shortened([str(path)], Path(self._folder), self.path)
        with self._writing():
            if short not in self.meta.env_files:
                self._env_files.append(path)
                self.meta.env_files = [*self.meta.env_files, short]
                self._writer.save_meta()

    def runs_in(self, folder: str, root: str, home: str = "") -> None:
        """Notes the program's folder, its workspace and a moved home folder, as the program sees them."""
        self._seen_home = home or self._seen_home
        self._seen_folder, self._seen_root = folder, root if Path(folder).is_relative_to(root) else folder

    def keep_workspace(self, workspace: Workspace) -> None:
        if not workspace.in_copy:
            self._spare = SpareSession(self.draft)
        with self._writing():
            self.meta.workspace = workspace
            self._writer.save_meta()

    def add_to_journal(self, entry: JournalEntry) -> None:
        if not self.failure:
            with self._writing():
                redacted = self._redacted_entry(entry)
                self._save_secrets()
                append_to_journal(self.draft, redacted)

    def name_variables(self, names: Iterable[str]) -> None:
        """Notes that the program has read these variables."""
        with self._writing():
            self._name_variables(names)

    def keep_upstream(self, route: str, url: str, *, is_keyless: bool) -> None:
        if route not in self.meta.upstreams:
            with self._writing():
                self.meta.upstreams[route] = self.redactor.value(url)
                if is_keyless:
                    self.meta.keyless = [*self.meta.keyless, route]
                self.meta.seal = seal(self.meta, self._state)
                self._save_secrets(stale=True)

    def require(self, feature: str) -> None:
        if feature not in self.meta.requires:
            with self._writing():
                self.meta.requires = [*self.meta.requires, feature]
                self._writer.save_meta()

    def keep_patterns(self, patterns: Sequence[str]) -> None:
        """Stores the --redact patterns in the vault, for later forks and updates of the session."""
        if patterns and self._vault:
            with self._writing(), suppress(VaultLocked):
                self.meta.redaction.patterns = list(map(checksum, patterns))
                self._writer.save_meta()
                self._vault.add_patterns(patterns)

    def keep_stdin(self, data: bytes) -> None:
        with self._writing():
            with self.redactor.origins.reading("received"):
                self.meta.stdin = self._add_blob(data)
            self._writer.save_meta()
            self._sweep_soon()

    def keep_stdout(self, data: bytes, *, truncated: bool) -> None:
        with self._writing():
            with self.redactor.origins.reading("sent"):
                self.meta.stdout, self.meta.stdout_truncated = self._add_blob(data), truncated
            if self._folder and as_bytes(self._seen_root) in data:  # A replay elsewhere prints its own folder there.
                self.meta.project = self.redactor.value(self._seen_folder)
            if self._seen_home and as_bytes(self._seen_home) in data:
                self.meta.home = self.redactor.value(self._seen_home)

    def finish(self, exit_status: int | None) -> None:
        self._sweeps.stop()
        if not self.failure:
            with self._writing():
                self.meta.exit_status = exit_status
                self._name_variables(self.meta.redaction.variables)
                self._sweep()
                self._show_uuids()
                self._writer.finish()
        self._writer.close()
        self._drop_spare()

    def discard(self) -> None:
        self._sweeps.stop()
        self._drop_spare()
        self._writer.discard()

    def _drop_spare(self) -> None:
        with self._lock:
            if spare := self._spare:
                self._spare = None
                spare.close()

    @contextmanager
    def _writing(self) -> Iterator[None]:
        with self._lock:
            try:
                with self._spare.writing() if self._spare else nullcontext():
                    yield
            except Exception as error:
                reason = f"{error.strerror}." if isinstance(error, OSError) else explain(error)
                if not self.failure:
                    self.failure = f"Cannot write {self.path}: {reason}"
                    self._say(f"{self.failure} Nothing more is recorded; the steps before this one are kept.")

    def _add_blob(self, data: bytes) -> str:
        redacted = self.redactor.data(data)
        self._save_secrets()
        return self._writer.add_blob(redacted)

    def _redacted(self, event: Event, codec: Codec | None) -> Event:
        if isinstance(event, HttpCall):
            sent = {name: getattr(event, name) for name in ("request", "override", "variant")}
            event = replace(
                event, **{name: as_stored(each, codec, self._registry) for name, each in sent.items() if each}
            )
        redacted = self.redactor.event(event, codec)
        if isinstance(redacted, Entropy) and redacted.source == "uuid" and self.redactor.rules.enabled:
            self._uuid_draws.append(redacted)
            return uuids.hidden(redacted, self.redactor.withheld, {})
        if random_draws.is_random_draw(redacted) and self.redactor.rules.enabled:
            self._hides_draws |= redacted.provenance == "recorded" and self.redactor.rules.hides_served_draws
            return random_draws.hidden(redacted, self.redactor.withheld) if self._hides_draws else redacted
        return redacted

    def _redacted_entry(self, entry: JournalEntry) -> JournalEntry:
        def redacted(changes: list[PathChange]) -> list[PathChange]:
            paths = self.redactor.value([restore_value(change.path, self._secrets) for change in changes])
            return [replace(change, path=path) for change, path in zip(changes, paths, strict=True)]

        return replace(entry, changes=redacted(entry.changes), outside=redacted(entry.outside))

    def _show_uuids(self) -> None:
        """Stores in clear the UUIDs that the traffic shows anyway. A replay without the vault needs them."""
        drawn = [uuid for draw in self._uuid_draws for uuid in uuids.uuids_in(draw)]
        shown = uuids.shown_in(self._stored_text(), drawn) if drawn else {}
        changed = [draw for draw in self._uuid_draws if any(uuid in shown for uuid in uuids.uuids_in(draw))]
        draws = [uuids.hidden(draw, self.redactor.withheld, shown) for draw in changed]
        self._save_secrets()
        for draw in draws:
            self._writer.append(draw)

    def _learn_from(self, request: Request) -> None:
        self.redactor.learn_credentials(request)
        if self.unused_variables:
            sent = {value for value, _ in credentials_in(request, self._registry.secret_headers)}
            self._name_variables([name for name, value in self.unused_variables.items() if value.strip() in sent])

    def _name_variables(self, names: Iterable[str]) -> None:
        if new := self.unused_variables.keys() & set(names):
            self.unused_variables = {name: value for name, value in self.unused_variables.items() if name not in new}
            self.meta.secret_variables = sorted({*self.meta.secret_variables, *new})
            self._writer.save_meta()

    def _sweep_soon(self) -> None:
        if self.redactor.learned or self.redactor.origins.unsettled:
            self._sweeps.run(self._sweep)

    def _sweep_later(self) -> None:
        with self._writing():
            self._sweep_soon()

    def _sweep(self) -> None:
        """Takes the secrets that were just learned out of what was written before."""
        while learned := self.redactor.learned:
            self.redactor.learned = []
            self._save_secrets(stale=self._redact_meta())
            if known.may_hold(self._stored_text(), learned):
                self._redact_again()
        self._hide_draws_behind_secrets()

    def _hide_draws_behind_secrets(self) -> None:
        """Later draws are hidden too. They can give away the generator's state, and so the earlier ones."""
        made = [secret for secret in self.redactor.origins.take_made() if secret not in self._given]
        if made and not self._hides_draws and not are_in_project(made, self._folder, self._env_files, self._began):
            self._hides_draws = True
            self._redact_again()
            self._sweep()

    def _stored_text(self) -> Iterator[bytes]:
        return chain(stored_blocks(self.draft), [as_bytes("\n".join(self.redactor.streamed))])

    def _redact_again(self) -> None:
        stored, clear = StoredSession(self.draft), Bindings(self._secrets)
        self.redactor.forget_history()
        self.redactor.streamed.clear()
        self._uuid_draws.clear()
        events = []
        with self.redactor.origins.rereading():
            for event in stored.events():
                codec = codec_of(event, self._registry) if isinstance(event, HttpCall) else None
                events.append(self._redacted(clear.served(event, codec, whole=True), codec))
        self.meta.stdin = self.meta.stdin and self._add_blob(clear.data(stored.blob(self.meta.stdin)))
        journal = list(map(self._redacted_entry, read_journal(self.draft)))
        self._save_secrets(stale=True)
        self._writer.rewrite(events)
        write_journal(self.draft, journal)

    def _redact_meta(self) -> bool:
        """Redacts the metadata, and returns whether it changed. The command may hold a newly learned secret."""
        meta, clear, redactor = self.meta, self._clear, self.redactor
        before = (meta.command, meta.env, meta.tags, meta.title, meta.extra)
        command = redactor.command(clear.command)
        meta.command, meta.command_paths = command_paths.shortened(command, Path(self._folder), self.path)
        meta.env = {name: value and redactor.value(value, name) for name, value in clear.env.items()}
        meta.tags, meta.title, meta.extra = map(redactor.value, (clear.tags, clear.title, clear.extra))
        return before != (meta.command, meta.env, meta.tags, meta.title, meta.extra)

    def _save_secrets(self, *, stale: bool = False) -> None:
        """Saves new secrets before their placeholders are written, so that a crash leaves none unexplained."""
        entries = self.redactor.take_entries()
        self._secrets |= entries
        if entries and self._vault:
            try:
                self._vault.add(entries)
            except VaultLocked as error:
                self._vault = None
                self._say(f"Secrets are redacted but not kept, because the vault cannot be written: {error}.")
        described = len(self.meta.redaction.variables) + len(self.meta.redaction.loose)
        if stale or described != self._saved_secrets:
            self._saved_secrets = described
            self._writer.save_meta()

    def _note_folders(self, event: Event) -> bool:
        """Stores the project's and the home folder's paths if the traffic names them anyway. Returns whether one is
        new.
        """
        meta, before = self.meta, (self.meta.project, self.meta.home)
        if self._folder and not meta.project and self._names_folder(event, self._seen_root):
            meta.project = self.redactor.value(self._seen_folder)
        if self._seen_home and not meta.home and self._names_folder(event, self._seen_home):
            meta.home = self.redactor.value(self._seen_home)
        return before != (meta.project, meta.home)

    def _names_folder(self, event: Event, folder: str) -> bool:
        name = jsonio.dumps(folder)[1:-1]
        if isinstance(event, HttpCall):
            is_in_answer = event.response is not None and name in event.response.body.data
            return is_in_answer or (event.request is not None and name in self.redactor.unseen(event.request.body))
        return isinstance(event, ToolCall) and name in jsonio.dumps([event.args, event.result])
