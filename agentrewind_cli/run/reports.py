"""What `record` and `replay` print with --json. Their schemas are made from these."""

from typing import Literal

from msgspec import Struct

from agentrewind_cli.engine.differences import Difference
from agentrewind_cli.engine.drift import DriftKind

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
    """`suggestion` is an `ignore` command, if every difference is surely noise."""

    kind: DriftKind
    message: str
    step: int | None
    site: str
    differences: list[Difference]
    suggestion: str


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
    the first 100. `child` is the path of the fork that a passthrough made.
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
