"""Everything that a plugin needs. See docs/reference/plugins.md."""

from agentrewind_cli.analysis.tool_kinds import classified
from agentrewind_cli.engine.interfaces import Codec, Noise, Overrides, Preset, Provider, Scorer
from agentrewind_cli.engine.registry import hookimpl
from agentrewind_cli.errors import RewindError
from agentrewind_cli.session.body import Body, Frame
from agentrewind_cli.session.events import (
    Category,
    Checkpoint,
    Entropy,
    Event,
    Failure,
    FileChange,
    HttpCall,
    Message,
    ModelCall,
    Note,
    Outcome,
    Prompt,
    PromptMessage,
    Reply,
    Request,
    Response,
    ToolCall,
    ToolRequest,
    ToolSpec,
    Usage,
)
from agentrewind_cli.session.jsonio import dumps, loads, try_loads
from agentrewind_cli.session.loader import LoadedSession, Loader, LogEntry
from agentrewind_cli.session.meta import Meta, Parent, iso_time
from agentrewind_cli.store.files import open_log, read_json_lines, read_lines, read_whole

__all__ = [
    "Body",
    "Category",
    "Checkpoint",
    "Codec",
    "Entropy",
    "Event",
    "Failure",
    "FileChange",
    "Frame",
    "HttpCall",
    "LoadedSession",
    "Loader",
    "LogEntry",
    "Message",
    "Meta",
    "ModelCall",
    "Noise",
    "Note",
    "Outcome",
    "Overrides",
    "Parent",
    "Preset",
    "Prompt",
    "PromptMessage",
    "Provider",
    "Reply",
    "Request",
    "Response",
    "RewindError",
    "Scorer",
    "ToolCall",
    "ToolRequest",
    "ToolSpec",
    "Usage",
    "classified",
    "dumps",
    "hookimpl",
    "iso_time",
    "loads",
    "open_log",
    "read_json_lines",
    "read_lines",
    "read_whole",
    "try_loads",
]
