"""The errors that the SDK raises."""

from agentrewind_cli.errors import RewindError
from agentrewind_cli.program.client.connection import DriftError, GatewayError

__all__ = ["DriftError", "GatewayError", "RewindError", "SerializationError", "ToolError"]


class SerializationError(RewindError, TypeError):
    """A value cannot be recorded, or a recorded one cannot be rebuilt."""


class ToolError(Exception):
    """A replay raises this in place of a recorded exception whose class this program does not have."""


for _error in (DriftError, GatewayError, SerializationError, ToolError):
    _error.__module__ = "agentrewind"  # Tracebacks then show the public name.
