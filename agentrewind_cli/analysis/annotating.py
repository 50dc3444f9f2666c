"""Checks and redacts a comment before it is stored."""

import re
from collections.abc import Sequence

from agentrewind_cli.analysis.timeline import timeline
from agentrewind_cli.config.secret_rules import secret_rules
from agentrewind_cli.engine.redaction import Redactor
from agentrewind_cli.errors import RewindError
from agentrewind_cli.installed import installed
from agentrewind_cli.session.model import Session
from agentrewind_cli.session.placeholders import ESCAPED_OPENING, OPENING, PLACEHOLDER


def check_step(session: Session, step: int) -> None:
    last = -1
    for row in timeline(session, installed()):
        if (last := row.event.step) == step:
            return
    fix = f"Its last step is {last}." if last >= 0 else "It has none."
    raise RewindError(f"{session.id} has no step {step}.", fix)


def redacted(texts: Sequence[str], session: Session) -> list[str]:
    """The placeholders get no numbers, because those numbers mean other secrets in the session's vault."""
    redactor = Redactor(secret_rules(sessions=[session]))
    return [PLACEHOLDER.sub(_unnumbered, redactor.value(text)) for text in texts]


def _unnumbered(found: re.Match[str]) -> str:
    return OPENING if found.group() == ESCAPED_OPENING else "[redacted]"
