"""Looks for secrets in a stored session. It uses the redactor's own search, so the two cannot disagree."""

from collections.abc import Callable

from agentrewind_cli.engine.redaction import locate
from agentrewind_cli.engine.redaction.redactor import Redactor
from agentrewind_cli.engine.redaction.rules import Rules
from agentrewind_cli.session.placeholders import OPENING


class Audit(Redactor):
    """A redactor that only notes what it finds, and changes nothing."""

    def __init__(self, rules: Rules) -> None:
        super().__init__(rules)
        self._found: set[str] = set()

    def take_found(self) -> list[str]:
        """The rules that have found an unredacted secret since the last call."""
        found, self._found = sorted(self._found), set()
        return found

    def _find(self, search: Callable[[], list[locate.SecretHit]]) -> list[locate.SecretHit]:
        return [hit for hit in search() if OPENING not in hit.value]

    def _apply(self, text: str, hits: list[locate.SecretHit]) -> str:
        self._found.update(hit.rule for hit in hits)
        return text
