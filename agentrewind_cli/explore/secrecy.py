"""Keeps secrets out of what is reported about a run."""

import threading
from typing import Any

from agentrewind_cli.engine.redaction import Redactor, Rules
from agentrewind_cli.session.placeholders import restore_value


class Censor:
    """For any thread, and for values that hold placeholders already."""

    def __init__(self, rules: Rules) -> None:
        self.rules = rules
        self._lock = threading.Lock()

    def __call__(self, value: Any) -> Any:
        with self._lock:  # Redacting teaches the rules new values.
            return restore_value(Redactor(self.rules).value(value), {})
