"""A copy of a coding agent's own files alone, for a re-run whose project is not copied."""

import contextlib
import os
from pathlib import Path

from agentrewind_cli import clock
from agentrewind_cli.errors import RewindError, explain
from agentrewind_cli.workspace.scratch.agent_files import AgentFiles
from agentrewind_cli.workspace.scratch.agent_past import rewind_agents
from agentrewind_cli.workspace.scratch.blueprint import Blueprint
from agentrewind_cli.workspace.scratch.contents import Contents
from agentrewind_cli.workspace.scratch.copying import Past
from agentrewind_cli.workspace.scratch.relocating import Relocator
from agentrewind_cli.workspace.scratch.rewinding import Rewinder
from agentrewind_cli.workspace.scratch.slots import Slot
from agentrewind_cli.workspace.scratch.syncing import Syncer
from agentrewind_cli.workspace.scratch.today import link_siblings


class AgentCopy:
    def __init__(self, past: Past, *, in_sandbox: bool) -> None:
        home, blueprint, listed_at = os.path.realpath(os.path.expanduser("~")), Blueprint(), clock.now_ns()
        try:
            with contextlib.closing(Contents(home)) as contents, contextlib.ExitStack() as unless_made:
                self.agents = AgentFiles(past.agents, blueprint, contents, (), in_sandbox=in_sandbox)
                logs = rewind_agents(self.agents, Rewinder(blueprint, home, contents), past.journal, past.began_ms)
                if not in_sandbox:
                    link_siblings(blueprint, self.agents.tops, self.agents.around)
                self._slot = Slot(home)
                unless_made.callback(self._slot.release)
                self.mirror = self._slot.mirror
                self.relocator = None if in_sandbox else Relocator(self.mirror, self.agents.moved)
                self.agents.adapt(self.relocator, logs)
                Syncer(self._slot, contents, self.relocator, ()).sync(blueprint, Path(home).anchor, listed_at)
                unless_made.pop_all()
        except OSError as error:
            problem = f"Cannot make a copy of the agent's settings: {explain(error)}"
            raise RewindError(problem, "Nothing was run. XDG_CACHE_HOME says where the copies go.") from None

    def close(self) -> None:
        self._slot.release()
