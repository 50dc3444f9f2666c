"""`hooks status`: where hooks are installed, and which steps of this project's logs lack a snapshot."""

import os
import shlex
from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import Path

from agentrewind_cli.engine.coding_agents import CodingAgent
from agentrewind_cli.errors import RewindError, explain
from agentrewind_cli.session.loader import LogEntry
from agentrewind_cli.session.structs import JsonStruct
from agentrewind_cli.workspace.hooks.hooked import lacking_steps
from agentrewind_cli.workspace.hooks.installing import Scope, settings_files
from agentrewind_cli.workspace.hooks.logs import agents, logs_of, open_log
from agentrewind_cli.workspace.hooks.marks import MarkFile
from agentrewind_cli.workspace.hooks.settings import HookSettings
from agentrewind_cli.workspace.roots import usual_roots

_MOST_LOGS = 10


class Installation(JsonStruct, kw_only=True):
    """`problem` says why the file cannot be read, or why its hooks do not work."""

    agent: str
    scope: Scope
    file: str
    installed: bool
    problem: str | None


class LackingStep(JsonStruct, kw_only=True):
    step: int
    reason: str


class LogStatus(JsonStruct, kw_only=True):
    """`lacking` has the steps that may have changed files, and have no snapshot before or after them."""

    agent: str
    id: str
    path: str
    snapshots: int
    lacking: list[LackingStep]


class HooksStatus(JsonStruct, kw_only=True):
    """`logs` has the project's ten newest logs for which hooks ran, or should have."""

    hooks: list[Installation]
    logs: list[LogStatus]


def hooks_status(folder: Path) -> HooksStatus:
    hooks = [
        _installation(agent, scope, path)
        for agent in agents().values()
        for scope, path in settings_files(agent, folder).items()
    ]
    installed_at: dict[str, float] = {}
    for each in (each for each in hooks if each.installed):
        time = os.stat(each.file).st_mtime * 1000
        installed_at[each.agent] = min(installed_at.get(each.agent, time), time)
    project = next(iter(usual_roots(folder)), folder.resolve())
    entries = sorted(_entries(project, installed_at), key=lambda pair: -pair[1].modified)
    return HooksStatus(hooks=hooks, logs=list(islice(filter(None, (_log(*pair) for pair in entries)), _MOST_LOGS)))


def _installation(agent: CodingAgent, scope: Scope, path: Path) -> Installation:
    found = Installation(agent=agent.name, scope=scope, file=str(path), installed=False, problem=None)
    try:
        settings = HookSettings(agent, path)
        commands = settings.commands()
        pythons = {shlex.split(command)[0] for own in commands.values() for command in own}
    except (RewindError, OSError, ValueError) as error:
        found.problem = f"{path}: {error}." if isinstance(error, ValueError) else explain(error)
        return found
    found.installed = bool(commands)
    again = f"Run `agentrewind hooks install {agent.name}{' --user' if scope == 'user' else ''}` again."
    # A project's file may have come from a stranger, so the program that it names is not tried.
    if broken := [each for each in pythons if not os.access(each, os.X_OK)]:
        found.problem = f"The hooks need {broken[0]}, which is gone. {again}"
    elif commands and (missing := agent.hook_events.keys() - commands.keys()):
        found.problem = f"The hook for {min(missing)} is missing. {again}"
    elif commands and settings.are_hooks_off:
        found.problem = f"No hook runs while {path} has `disableAllHooks`."
    return found


def _entries(project: Path, installed_at: Mapping[str, float]) -> Iterator[tuple[str, LogEntry]]:
    for agent in agents():
        for entry in logs_of(agent):
            if entry.project and Path(os.path.realpath(entry.project)).is_relative_to(project):
                is_expected = agent in installed_at and entry.modified >= installed_at[agent]
                if is_expected or MarkFile.of(agent, entry.id).path.exists():
                    yield agent, entry


def _log(agent: str, entry: LogEntry) -> LogStatus | None:
    if (log := open_log(agent, entry.path, entry.id)) is None:
        return None
    lacking = [LackingStep(step=step, reason=reason) for step, reason in lacking_steps(log).items()]
    snapshots = sum(bool(mark.snapshot) for mark in MarkFile.of(agent, entry.id).marks())
    return LogStatus(agent=agent, id=entry.id, path=str(entry.path), snapshots=snapshots, lacking=lacking)
