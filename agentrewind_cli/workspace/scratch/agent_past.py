"""Shows a coding agent's memory, and the log that its command continues, as the recording found them."""

import os
from collections.abc import Sequence
from pathlib import Path

from agentrewind_cli.errors import RewindError
from agentrewind_cli.session.journal import JournalEntry, net_changes
from agentrewind_cli.workspace.roots import shortened
from agentrewind_cli.workspace.scratch.agent_files import AgentFiles
from agentrewind_cli.workspace.scratch.rewinding import Rewinder
from agentrewind_cli.workspace.standard_folders import places_today

_WAY_OUT = "Record the command again on this machine, with snapshots. `fork --no-run` needs no log."


def rewind_agents(
    files: AgentFiles, rewinder: Rewinder, journal: Sequence[JournalEntry], began_ms: int | None
) -> list[str]:
    """Returns the continued logs. `began_ms` is when the recording began. Raises if such a log cannot be had."""
    changes = {
        path: change
        for change in net_changes(change for entry in journal for change in entry.outside)
        for agent in files.agents
        for path in places_today(change, agent.folder, agent.environ)
        # A login stays as it is today, because the recorded one has expired.
        if files.holds(path) and not (change.after or change.by_tool or files.is_login(path))
    }
    rewinder.put({path: change.before for path, change in changes.items() if not change.is_state_folder})
    kept = [path for path, change in changes.items() if change.before]
    for path, change in changes.items():
        if change.before and change.is_state_folder:
            rewinder.hide_additions(path, change.before, kept)

    logs = [path for path, change in changes.items() if change.is_log]
    if lost := rewinder.lost.intersection(logs):
        problem = f"The command continues the conversation in {shortened(min(lost))}, whose earlier state is not here."
        raise RewindError(problem, _WAY_OUT)
    return logs or _unchanged_logs(files, began_ms)


def _unchanged_logs(files: AgentFiles, began_ms: int | None) -> list[str]:
    """If the recording kept no log, today's will do only if nothing has written to it since."""
    logs = []
    for continued in (agent.files.continued for agent in files.agents if agent.files.continued is not None):
        if not continued:
            raise RewindError("The command continues a conversation, but the agent has no log of it here.", _WAY_OUT)
        for path in continued:
            if began_ms is not None and _changed_ms(path) > began_ms and not files.is_in_project(str(path)):
                problem = f"The command continues the conversation in {shortened(str(path))}, which has changed"
                raise RewindError(f"{problem} since the recording began. Its earlier state was not kept.", _WAY_OUT)
            logs.append(files.add_log(path))
    return logs


def _changed_ms(path: Path) -> float:
    try:
        return os.stat(path).st_mtime * 1000
    except OSError:
        return float("inf")
