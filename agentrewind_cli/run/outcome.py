"""How a run ended."""

import shlex
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import Struct

from agentrewind_cli.engine.drift import Drift
from agentrewind_cli.errors import EXIT_CHECK_FAILED, EXIT_DRIFT, EXIT_USAGE
from agentrewind_cli.session.meta import Meta
from agentrewind_cli.session.model import Session
from agentrewind_cli.store.reader import StoredSession


class RunOutcome(Struct, kw_only=True):
    child_exit: int | None = None
    """None if the caller ran the program."""
    timed_out: bool = False
    stopped: bool = False
    """The user quit the debugger before the program's end."""
    failure: str = ""
    """Why the recording is incomplete, or a call was lost. It was said when it happened."""
    turned_away: bool = False
    """A request was refused that does not fail the run, such as one without the token. That was said too."""
    written: Path | None = None
    meta: Meta | None = None
    """The session that the run left, and what that says about itself."""
    kept: Path | None = None
    not_replaced: str = ""
    """The session that it was to replace and did not, and why. `written` is then where the run was set aside."""
    counts: dict[str, int] = {}
    """Steps by kind."""
    served: int = 0
    live_calls: int = 0
    blocked: dict[str, int] = {}
    bypassed: dict[str, int] = {}
    tunnelled: dict[str, int] = {}
    """Unrecorded connections by host: to providers, and to all others."""

    source: Session | None = None
    is_empty: bool = False
    """The source has no step."""
    drifts: list[Drift] = []
    unused_steps: list[int] = []
    forked_at: int | None = None
    first_miss: Drift | None = None
    """What made a passthrough go live."""
    stdout: bytes | None = None
    stdout_matches: bool | None = None
    forgiven: dict[str, int] = {}
    """Differences from the recording that count for nothing, by the rule that says so."""
    placeholders: int = 0
    """Secrets that the program got as placeholders, for want of the vault."""
    stand_in_uuids: int = 0

    @property
    def name(self) -> Literal["ok", "drift", "forked", "error", "stopped"]:
        if self.stopped and not (self.drifts or self.failure):
            return "stopped"
        return "drift" if self.drifts else "error" if self.failure else "ok" if self.forked_at is None else "forked"

    @property
    def exit_code(self) -> int:
        if self.drifts or self.failure:
            return EXIT_DRIFT if self.drifts else EXIT_USAGE
        return self.child_exit or (EXIT_CHECK_FAILED if self.kept else 0)

    def fault(self, *, compares_stdout: bool = True) -> str:
        """Why a replay does not show that the program does what it did. Both `replay` and `verify` go by this."""
        if self.drifts:
            first = self.drifts[0]
            return f"drift{'' if first.step is None else f' at step {first.step}'}: {first.message}"
        if self.failure or self.source is None or self.forked_at is not None:
            return self.failure
        meta = self.source.meta
        if self.stopped:
            return "stopped before its end"
        if not meta.finished:
            return "the recording is unfinished"
        if isinstance(self.source, StoredSession) and meta.events_hash not in ("", self.source.events_hash):
            return "the recording was changed after it was made"
        if self.is_empty:
            return "the recording has no steps, so it tests nothing"
        if self.child_exit not in (None, recorded := meta.exit_status or 0):
            return f"exit status {self.child_exit}, but {recorded} when recorded"
        return "stdout differs from the recording" if compares_stdout and self.stdout_matches is False else ""

    @property
    def intercept_flags(self) -> str:
        """What would capture the calls that went round the gateway."""
        return shlex.join(word for host in self.bypassed for word in ("--intercept", host))

    def recording_document(self) -> dict[str, Any]:
        path = self.kept or self.written
        return {
            "ok": not (self.failure or self.kept),
            "id": path and path.name,
            "path": path and str(path),
            "childExit": self.child_exit,
            "steps": sum(self.counts.values()),
            "modelCalls": self.counts.get("model_call", 0),
            "toolCalls": self.counts.get("tool_call", 0),
            "redacted": self.meta.redaction.secrets if self.meta else 0,
            "bypassed": [{"host": host, "connections": count} for host, count in self.bypassed.items()],
        }

    def replay_document(self) -> dict[str, Any]:
        blank: dict[str, Any] = {"step": None, "site": "", "differences": [], "suggestion": ""}
        return {
            "ok": not self.fault(),
            "reason": self.fault(),
            "outcome": self.name,
            "session": self.source and self.source.id,
            "childExit": self.child_exit,
            "recordedExit": self.source and self.source.meta.exit_status,
            "stdoutMatches": self.stdout_matches,
            "forgiven": self.forgiven,
            "served": self.served,
            "placeholders": self.placeholders,
            "liveCalls": self.live_calls,
            "drifts": [blank | msgspec.to_builtins(drift) for drift in self.drifts],
            "unusedSteps": self.unused_steps,
            "blocked": [{"address": address, "attempts": count} for address, count in self.blocked.items()],
            "child": self.written and str(self.written),
            "forkedAtStep": self.forked_at,
        }
