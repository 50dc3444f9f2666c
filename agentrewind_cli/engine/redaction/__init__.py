"""Finding secrets and replacing them with placeholders."""

from agentrewind_cli.engine.redaction.redactor import Redactor, find_in_clear
from agentrewind_cli.engine.redaction.rules import Rules

__all__ = ["Redactor", "Rules", "find_in_clear"]
