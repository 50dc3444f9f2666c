"""The one way into a session: redacts, feeds the vault, and only then writes."""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from msgspec.structs import replace

from agentrewind_cli.engine.codec import Codec
from agentrewind_cli.engine.matching.bindings import Bindings
from agentrewind_cli.engine.reading import codec_of
from agentrewind_cli.engine.redaction import Redactor, Rules
from agentrewind_cli.engine.registry import Registry
from agentrewind_cli.errors import RewindError, explain
from agentrewind_cli.session import jsonio
from agentrewind_cli.session.events import Event, HttpCall, ToolCall
from agentrewind_cli.session.meta import Meta
from agentrewind_cli.session.reader import StoredSession, holds_any
from agentrewind_cli.session.vault import Vault, VaultLocked, seal
from agentrewind_cli.session.writer import SessionWriter


class Recorder:
    """`meta` and everything given later may hold secrets. A failed write is said at once and ends the recording."""

    def __init__(
        self,
        path: Path,
        meta: Meta,
        rules: Rules,
        registry: Registry,
        say: Callable[[str], None],
        *,
        folder: str = "",
        force: bool = False,
    ) -> None:
        self.path = path
        self.failure = ""
        self.redactor = Redactor(rules, registry.secret_headers)
        self._registry = registry
        self._say = say
        self._folder = folder
        self._clear = meta
        self._lock = threading.Lock()
        self.meta = replace(meta, redaction=self.redactor.summary, upstreams={})
        self._redact_meta()
        try:
            self._writer = SessionWriter(path, self.meta, replace=force)
        except OSError as error:
            raise RewindError(f"Cannot write {path}: {error.strerror}.", "Choose another store with --store.") from None
        self._vault: Vault | None = Vault(path, self.meta.uid)
        self._secrets: dict[str, str] = {}
        self._saved_secrets = 0
        with self._writing():
            self._save_secrets()

    def append(self, event: Event, codec: Codec | None = None) -> None:
        if self.failure:
            return
        with self._writing():
            request = event.request if isinstance(event, HttpCall) else None
            stale = bool(request and self.redactor.learn_credentials(request)) and self._redact_meta()
            if not self._writer.events_written and not self.meta.stdin:
                self.redactor.learned.clear()
            if self._folder and not self.meta.project and self._names_folder(event):
                self.meta.project, stale = self.redactor.value(self._folder), True
            redacted = self.redactor.event(event, codec)
            self._save_secrets(stale=stale)
            self._writer.append(redacted)

    def learn_variables(self, variables: Mapping[str, str]) -> None:
        """Those of a process inside the run."""
        with self._lock:
            for name, value in variables.items():
                self.redactor.learn_variable(name, value)

    def keep_upstream(self, route: str, url: str) -> None:
        if route not in self.meta.upstreams:
            with self._writing():
                self.meta.upstreams[route] = self.redactor.value(url)
                self.meta.seal = seal(self.meta)
                self._save_secrets(stale=True)

    def keep_patterns(self, patterns: Sequence[str]) -> None:
        """For the session's forks and updates. A vault that cannot be written is said once a secret needs it."""
        if patterns and self._vault:
            with self._writing(), suppress(VaultLocked):
                self._vault.add_patterns(patterns)

    def keep_stdin(self, data: bytes) -> None:
        with self._writing():
            self.meta.stdin = self._add_blob(data)
            self._writer.save_meta()

    def keep_stdout(self, data: bytes, *, truncated: bool) -> None:
        with self._writing():
            self.meta.stdout, self.meta.stdout_truncated = self._add_blob(data), truncated

    def finish(self, exit_status: int | None) -> None:
        if not self.failure:
            with self._writing():
                self.meta.exit_status = exit_status
                self._redact_meta()
                if holds_any(self.path, self.redactor.traces_of_learned()):
                    self._redact_again()
                self._save_secrets()
                self._writer.finish()
        self._writer.close()

    @property
    def size(self) -> int:
        """Of its files, in bytes."""
        return sum(file.stat().st_size for file in self.path.rglob("*") if file.is_file())

    def discard(self) -> None:
        self._writer.discard()

    @contextmanager
    def _writing(self) -> Iterator[None]:
        with self._lock:
            try:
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

    def _redact_again(self) -> None:
        """A value that turned out to be a credential was written before that was known."""
        stored, clear = StoredSession(self.path), Bindings(self._secrets)
        self.redactor.forget_history()
        events = []
        for event in stored.events():
            codec = codec_of(event, self._registry) if isinstance(event, HttpCall) else None
            events.append(self.redactor.event(clear.served(event, codec, whole=True), codec))
        self.meta.stdin = self.meta.stdin and self._add_blob(clear.data(stored.blob(self.meta.stdin)))
        self._save_secrets(stale=True)
        self._writer.rewrite(events)

    def _redact_meta(self) -> bool:
        """Done again as credentials are learned, since one may stand in the command line. Whether it changed."""
        meta, clear, redactor = self.meta, self._clear, self.redactor
        before = (meta.command, meta.env, meta.tags, meta.title, meta.extra)
        meta.command = redactor.command(clear.command)
        meta.env = {name: value and redactor.value(value, name) for name, value in clear.env.items()}
        meta.tags, meta.title, meta.extra = map(redactor.value, (clear.tags, clear.title, clear.extra))
        return before != (meta.command, meta.env, meta.tags, meta.title, meta.extra)

    def _save_secrets(self, *, stale: bool = False) -> None:
        """A crash must leave no placeholder that the vault and `meta.json` do not know."""
        entries = self.redactor.take_entries()
        self._secrets |= entries
        if entries and self._vault:
            try:
                self._vault.add(entries)
            except VaultLocked as error:
                self._vault = None
                self._say(f"Secrets are redacted but not kept, as the vault cannot be written: {error}.")
        described = len(self.meta.redaction.variables) + len(self.meta.redaction.loose)
        if stale or described != self._saved_secrets:
            self._saved_secrets = described
            self._writer.save_meta()

    def _names_folder(self, event: Event) -> bool:
        name = jsonio.dumps(self._folder)[1:-1]
        if isinstance(event, HttpCall):
            return event.request is not None and name in self.redactor.unseen(event.request.body)
        return isinstance(event, ToolCall) and name in jsonio.dumps([event.args, event.result])
