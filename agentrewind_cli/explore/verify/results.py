"""What `verify` found."""

from msgspec import Struct

from agentrewind_cli.engine.drift import Drift
from agentrewind_cli.session.adoption import Adoption


class VerifyResult(Struct, kw_only=True, rename="camel"):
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
    forgiven: dict[str, int] = {}
    placeholders: int = 0
    """Counts the secrets that the program got as placeholders, because the vault was missing."""
    stand_in_uuids: int = 0
    stdout_matches: bool | None = None
    adopt: list[Adoption] = []
    """If a promoted case drifted, this lists what the program must send to pass it."""


class Skipped(Struct, kw_only=True):
    id: str
    reason: str
    path: str


class Verification(Struct, kw_only=True):
    ok: bool
    sessions: list[VerifyResult]
    skipped: list[Skipped]
