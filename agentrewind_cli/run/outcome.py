"""How a run ended, and what `record` and `replay` print about it with --json."""

import shlex
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import Struct
from msgspec.structs import asdict

from agentrewind_cli.engine.differences import Difference
from agentrewind_cli.engine.drift import Drift, DriftKind
from agentrewind_cli.errors import EXIT_CHECK_FAILED, EXIT_DRIFT, EXIT_USAGE
from agentrewind_cli.gateway.files import WorkspaceReport
from agentrewind_cli.gateway.plan import GatewayReport
from agentrewind_cli.session.meta import Meta
from agentrewind_cli.session.model import Session
from agentrewind_cli.store.reader import StoredSession

OutcomeName = Literal["ok", "drift", "forked", "error", "stopped"]


class BypassedHost(Struct):
    """A provider's host that the program reached without the gateway. --intercept records it."""

    host: str
    connections: int


class BlockedAddress(Struct):
    """An address to which the guard refused to connect."""

    address: str
    attempts: int


class ReportedDrift(Struct):
    """`suggestion` is an `ignore` command, if every difference is surely noise.

    `tools` names the tools whose results differ, if nothing else does.
    """

    kind: DriftKind
    message: str
    step: int | None
    site: str
    differences: list[Difference]
    suggestion: str
    tools: list[str]


class RecordReport(Struct, rename="camel"):
    """`ok` is false if the recording is incomplete, or did not replace the old one. `redacted` counts secrets."""

    ok: bool
    id: str
    path: str
    child_exit: int | None
    steps: int
    model_calls: int
    tool_calls: int
    redacted: int
    bypassed: list[BypassedHost]


class ReplayReport(Struct, rename="camel"):
    """`ok` is the verdict of `verify`, and `reason` says why it is false. `outcome` is only about the calls.

    `stdoutMatches` is null if there is nothing to compare. `forgiven` counts the differences that a rule allows, by
    rule. `placeholders` counts the secrets that the program did not get, because the vault is missing. `drifts` has
    the first 100. `child` is the path of the fork that a passthrough made. `workspace` is null if agentrewind
    did not start the program.
    """

    ok: bool
    reason: str
    outcome: OutcomeName
    session: str
    child_exit: int | None
    recorded_exit: int | None
    stdout_matches: bool | None
    forgiven: dict[str, int]
    served: int
    placeholders: int
    live_calls: int
    drifts: list[ReportedDrift]
    unused_steps: list[int]
    blocked: list[BlockedAddress]
    child: str | None
    forked_at_step: int | None
    workspace: WorkspaceReport | None


class RunOutcome(GatewayReport, kw_only=True):
    child_exit: int | None = None
    """None if the caller ran the program."""
    ending_signal: int | None = None
    """The signal that killed the program. `child_exit` is then 128 more."""
    timed_out: bool = False
    stopped: bool = False
    """The user quit the debugger before the program's end."""
    written: Path | None = None
    meta: Meta | None = None
    """The folder and the metadata of the session that the run wrote."""
    kept: Path | None = None
    not_replaced: str = ""
    """If the run did not replace an old session: that session, and why. The run itself is then at `written`."""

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
    """How many differences from the recording each rule allowed."""
    placeholders: int = 0
    """How many secrets the program got as placeholders, because the vault is missing."""
    stand_in_uuids: int = 0
    workspace: WorkspaceReport | None = None

    @property
    def name(self) -> OutcomeName:
        if self.drifts:
            return "drift"
        if self.failure:
            return "error"
        if self.stopped:
            return "stopped"
        return "ok" if self.forked_at is None else "forked"

    @property
    def exit_code(self) -> int:
        if self.drifts or self.failure:
            return EXIT_DRIFT if self.drifts else EXIT_USAGE
        return self.child_exit or (EXIT_CHECK_FAILED if self.kept else 0)

    @property
    def own_ending(self) -> int:
        """As `exit_code`, but negative if we are to die of the signal that killed the program."""
        return -self.ending_signal if self.ending_signal and self.exit_code == self.child_exit else self.exit_code

    def fault(self, *, compares_stdout: bool = True) -> str:
        """Why the replay failed as a test, or nothing if it passed. `replay` and `verify` both use this."""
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
        if isinstance(self.source, StoredSession) and self.source.was_changed:
            return "the recording was changed after it was made"
        if self.is_empty:
            return "the recording has no steps, so it tests nothing"
        if self.child_exit not in (None, recorded := meta.exit_status or 0):
            return f"exit status {self.child_exit}, but {recorded} when recorded"
        return "stdout differs from the recording" if compares_stdout and self.stdout_matches is False else ""

    @property
    def blocked_addresses(self) -> list[BlockedAddress]:
        return [BlockedAddress(*each) for each in self.blocked.items()]

    @property
    def intercept_flags(self) -> str:
        """The flags that would record the calls that bypassed the gateway."""
        return shlex.join(word for host in self.bypassed for word in ("--intercept", host))

    def recording_document(self) -> dict[str, Any]:
        path = self.kept or self.written
        report = RecordReport(
            ok=not (self.failure or self.kept),
            id=path.name if path else "",
            path=str(path or ""),
            child_exit=self.child_exit,
            steps=sum(self.counts.values()),
            model_calls=self.counts.get("model_call", 0),
            tool_calls=self.counts.get("tool_call", 0),
            redacted=self.meta.redaction.secrets if self.meta else 0,
            bypassed=[BypassedHost(*each) for each in self.bypassed.items()],
        )
        return dict(msgspec.to_builtins(report))

    def replay_document(self) -> dict[str, Any]:
        assert self.source
        report = ReplayReport(
            ok=not self.fault(),
            reason=self.fault(),
            outcome=self.name,
            session=self.source.id,
            child_exit=self.child_exit,
            recorded_exit=self.source.meta.exit_status,
            stdout_matches=self.stdout_matches,
            forgiven=self.forgiven,
            served=self.served,
            placeholders=self.placeholders,
            live_calls=self.live_calls,
            drifts=[ReportedDrift(**asdict(drift)) for drift in self.drifts],
            unused_steps=self.unused_steps,
            blocked=self.blocked_addresses,
            child=str(self.written) if self.written else None,
            forked_at_step=self.forked_at,
            workspace=self.workspace,
        )
        return dict(msgspec.to_builtins(report))
