"""Finds the plugin and the log that belong to a session's marks."""

import os
import sys
from pathlib import Path

from agentrewind_cli.engine.coding_agents import CodingAgent
from agentrewind_cli.errors import RewindError
from agentrewind_cli.installed import installed
from agentrewind_cli.session.loader import LogEntry
from agentrewind_cli.session.model import Session
from agentrewind_cli.workspace.hooks.marks import Heading


def agents() -> dict[str, CodingAgent]:
    return dict(sorted(installed().named("agent").items()))


def agent_named(name: str) -> CodingAgent | None:
    return agents().get(name)


def logs_of(agent: str) -> list[LogEntry]:
    loader = installed().loaders.get(agent)
    return list(loader.discover(Path.home(), os.environ, sys.platform)) if loader else []


def open_log(agent: str, path: Path, id: str) -> Session | None:
    try:
        return next((log for log in installed().loaders[agent].load(path) if log.id == id), None)
    except (KeyError, OSError, ValueError, RewindError):
        return None


def open_log_of(heading: Heading) -> Session | None:
    """An agent may archive or compress a log, which then has another path."""
    if log := open_log(heading.agent, Path(heading.log), heading.session):
        return log
    paths = (entry.path for entry in logs_of(heading.agent) if entry.id == heading.session)
    return next((open_log(heading.agent, path, heading.session) for path in paths), None)
