"""Finds the tool calls that a recording shows only in model traffic. A re-run really makes them again."""

from agentrewind_cli.engine.reading import codec_of
from agentrewind_cli.errors import DamagedSession
from agentrewind_cli.installed import installed
from agentrewind_cli.session.events import HttpCall, ToolCall
from agentrewind_cli.session.model import Session
from agentrewind_cli.store.reader import StoredSession, holds_any


def unwrapped_calls(session: Session) -> list[ToolCall]:
    try:
        if not _may_ask_for_tools(session):
            return []
        from agentrewind_cli.analysis.timeline import timeline

        events = (row.event for row in timeline(session, installed()))
        return [call for call in events if isinstance(call, ToolCall) and call.observed and call.outcome != "refused"]
    except DamagedSession:  # The replay will fail later, and will say why.
        return []


def names_of(calls: list[ToolCall]) -> list[str]:
    return list(dict.fromkeys(call.name for call in calls))


def _may_ask_for_tools(session: Session) -> bool:
    """This is a quick search for the codecs' words, because reading every response takes longer than the replay."""
    if not isinstance(session, StoredSession) or session.meta.source:
        return True
    registry = installed()
    if holds_any(session.path, {word for codec in registry.codecs for word in codec.tool_call_words}):
        return True
    if without_words := [codec for codec in registry.codecs if not codec.tool_call_words]:
        calls = (event for event in session.stream() if isinstance(event, HttpCall))
        return any(codec_of(call, registry) in without_words for call in calls)
    return False
