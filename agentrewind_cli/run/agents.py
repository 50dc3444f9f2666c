"""Asks the presets of a run's coding agents which files are the agents' own."""

import os
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from agentrewind_cli.engine.interfaces import OwnFiles, Preset
from agentrewind_cli.engine.presets import invocation
from agentrewind_cli.gateway.dummies import dummy_for
from agentrewind_cli.gateway.source import Source
from agentrewind_cli.program.child import Program
from agentrewind_cli.program.environment import applied

if TYPE_CHECKING:
    from agentrewind_cli.workspace.scratch.agent_files import Agent

_OF_NPM = {Path(".npm/_logs"): ("*",), Path(".npm/_update-notifier-last-checked"): ()}
"""Many agents are started by npm, or start it. It then writes these."""


def own_files(preset: Preset, program: Program) -> OwnFiles:
    arguments, environ = invocation(program.command, program.environ, preset)
    return preset.own_files(arguments, environ, program.folder.resolve())


def agents_of(source: Source) -> "list[Agent]":
    """The agent that the command names, and those that a script has started."""
    presets = {preset.name: preset for preset in (source.preset, *source.recognised) if preset}
    program = replace(source.program, environ=applied(source.program.environ, source.restored))
    return [agent for preset in presets.values() if (agent := _agent(preset, program))]


def _agent(preset: Preset, program: Program) -> "Agent | None":
    from agentrewind_cli.workspace.scratch.agent_files import Agent

    files = own_files(preset, program)
    if not files.paths:
        return None
    environ = invocation(program.command, program.environ, preset)[1]
    home = Path(environ.get("HOME") or os.path.expanduser("~"))
    return Agent(
        files=replace(files, paths={home / path: logs for path, logs in _OF_NPM.items()} | dict(files.paths)),
        folder=program.folder.resolve(),
        environ=environ,
        entry_for=preset.project_entry,
        edit=partial(_edited, preset, environ),
    )


def _edited(preset: Preset, environ: Mapping[str, str], name: str, text: str) -> str:
    return preset.rerun_settings(name, text, environ, dummy_for)
