"""Writes small agent logs and reads them back through the installed loaders."""

import json
from pathlib import Path

from agentrewind.plugin import Message, ModelCall, Note, ToolCall
from agentrewind_cli.installed import installed
from agentrewind_cli.store.sources import SessionFile, Sources

SOURCES = Sources()


def write(path, content):
    """Text as it is, a list as JSON Lines, an object as one document."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, list):
        content = "".join(f"{json.dumps(record)}\n" for record in content)
    path.write_text(content if isinstance(content, str) else json.dumps(content, indent=1), encoding="utf-8")
    return path


def sessions(path, subagents=True):
    return SOURCES.open(SessionFile(Path(path)), subagents=subagents)


class Log:
    """The events of every session of a file, by kind."""

    def __init__(self, path, subagents=True):
        self.sessions = sessions(path, subagents)
        self.meta = self.sessions[0].meta
        self.events = [event for session in self.sessions for event in session.events()]
        self.skipped = dict(self.sessions[0].skipped)
        self.calls = [event for event in self.events if isinstance(event, ToolCall)]
        self.replies = [event.reply for event in self.events if isinstance(event, ModelCall)]
        self.prompts = [event.text for event in self.events if isinstance(event, Message) and event.role == "user"]
        self.notes = [event.text for event in self.events if isinstance(event, Note)]

    @property
    def counts(self):
        asked = [call for call in self.calls if not call.by_user]
        tokens = [reply.usage.output_tokens for reply in self.replies if reply.usage]
        tokens = [number for number in tokens if number is not None]
        return {
            "format": self.meta.source,
            "tool_calls": len(asked),
            "shell_calls": sum(call.category == "bash" for call in asked),
            "output_tokens": sum(tokens) if tokens else None,
        }


def discover(name, home, platform="linux", **environ):
    return list(installed().loaders[name].discover(home, {key: str(x) for key, x in environ.items()}, platform))


def snapshot(folder):
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.rglob("*") if path.is_file()}
