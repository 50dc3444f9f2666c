"""What a tool call destroyed or overwrote, and how to get it back. Nothing here touches a file."""

from agentrewind_cli.analysis.rollback.hints import Hint, hint_for

__all__ = ["Hint", "hint_for"]
