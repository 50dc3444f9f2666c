"""Tells `gc` which logs are gone, so that it can drop their marks and their snapshots."""

import os
from functools import cache
from pathlib import Path

from agentrewind_cli.workspace.hooks.logs import logs_of
from agentrewind_cli.workspace.hooks.marks import Heading, MarkFile


def living_and_gone() -> tuple[list[MarkFile], list[MarkFile]]:
    """A log lives while the agent has it in any of its usual places, such as its archive."""
    ids = cache(lambda agent: {entry.id for entry in logs_of(agent)})
    living, gone = list[MarkFile](), list[MarkFile]()
    for file in MarkFile.all():
        heading = file.heading()
        is_alive = heading and (_may_be_in_place(heading) or heading.session in ids(heading.agent))
        (living if is_alive else gone).append(file)
    return living, gone


def _may_be_in_place(heading: Heading) -> bool:
    """Compressing a log adds an ending to its name."""
    log = Path(heading.log)
    try:
        return bool(heading.log) and any(name.startswith(log.name) for name in os.listdir(log.parent))
    except OSError as error:
        return not isinstance(error, FileNotFoundError | NotADirectoryError)
