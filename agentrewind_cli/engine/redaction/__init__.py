"""Finding secrets and replacing them with placeholders."""

from agentrewind_cli.engine.redaction.redactor import Redactor, shown
from agentrewind_cli.engine.redaction.rules import Rules

__all__ = ["Redactor", "Rules", "shown"]
