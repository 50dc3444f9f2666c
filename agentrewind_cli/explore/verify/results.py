"""What `verify` found."""

from msgspec import Struct

from agentrewind_cli.engine.drift import Drift


class Result(Struct, kw_only=True, rename="camel"):
    """`reason` is empty for a session that passed. `output` is the end of a failed program's stderr, redacted."""

    id: str
    ok: bool = False
    reason: str = ""
    path: str
    updated: bool = False
    seconds: float = 0
    child_exit: int | None = None
    drifts: list[Drift] = []
    output: str = ""


class Skipped(Struct, kw_only=True):
    id: str
    reason: str
    path: str


class Verification(Struct, kw_only=True):
    ok: bool
    sessions: list[Result]
    skipped: list[Skipped]
