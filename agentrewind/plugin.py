"""Everything that a plugin needs. See docs/reference/plugins.md."""

from importlib import import_module
from typing import TYPE_CHECKING

from agentrewind_cli.engine.coding_agents import CodingAgent, LogCut
from agentrewind_cli.engine.interfaces import Codec, Noise, Overrides, OwnFiles, Preset, Provider, Scorer, UserInput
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
from agentrewind_cli.session.json_values import as_count, as_list, as_number, as_object, as_objects, as_text, as_time
from agentrewind_cli.session.jsonio import dumps, loads, try_loads
from agentrewind_cli.session.loader import LoadedSession, Loader, LogEntry
from agentrewind_cli.session.meta import Meta, Parent, iso_time
from agentrewind_cli.store.files import open_log, read_json_lines, read_lines, read_whole

if TYPE_CHECKING:
    from agentrewind_cli.analysis.tool_kinds import classified
    from agentrewind_cli.engine.json_codec import JsonCodec, json_request, json_response, stream_response
    from agentrewind_cli.engine.streams import ServerEvent, parse_sse
else:
    # Every run imports this module, and only codecs and loaders need these names. So they are imported on first use.
    _LAZY_NAMES = {
        "classified": "analysis.tool_kinds",
        **dict.fromkeys(("JsonCodec", "json_request", "json_response", "stream_response"), "engine.json_codec"),
        **dict.fromkeys(("ServerEvent", "parse_sse"), "engine.streams"),
    }

    def __getattr__(name: str) -> object:
        if name not in _LAZY_NAMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"agentrewind_cli.{_LAZY_NAMES[name]}"), name)


__all__ = [
    "Body",
    "Category",
    "Checkpoint",
    "Codec",
    "CodingAgent",
    "Entropy",
    "Event",
    "Failure",
    "FileChange",
    "Frame",
    "HttpCall",
    "JsonCodec",
    "LoadedSession",
    "Loader",
    "LogCut",
    "LogEntry",
    "Message",
    "Meta",
    "ModelCall",
    "Noise",
    "Note",
    "Outcome",
    "Overrides",
    "OwnFiles",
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
    "ServerEvent",
    "ToolCall",
    "ToolRequest",
    "ToolSpec",
    "Usage",
    "UserInput",
    "as_count",
    "as_list",
    "as_number",
    "as_object",
    "as_objects",
    "as_text",
    "as_time",
    "classified",
    "dumps",
    "hookimpl",
    "iso_time",
    "json_request",
    "json_response",
    "loads",
    "open_log",
    "parse_sse",
    "read_json_lines",
    "read_lines",
    "read_whole",
    "stream_response",
    "try_loads",
]
