"""`--goal-command`: a goal that is met if a shell command exits with 0 in a run's last files."""

import re
import subprocess
import sys
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from agentrewind_cli.config.file import Isolation
from agentrewind_cli.errors import RewindError
from agentrewind_cli.explore.fork.forking import Forking
from agentrewind_cli.run.guarded_checks import GuardedChecker
from agentrewind_cli.run.isolating import choose_isolation, roots_for
from agentrewind_cli.run.snapshot_checks import CANNOT_RUN
from agentrewind_cli.session.model import Session
from agentrewind_cli.workspace.history.moments import WorkspaceHistory, open_history

_PLAIN_PROGRAM = re.compile(r"\s*(\w[\w.+-]*)(?:\s+[^\s(]|\s*$)")


class CommandsVerdict(Struct, kw_only=True):
    """The goal is met if `missed` and `error` are both empty."""

    missed: str = ""
    error: str = ""
    """Why there is no verdict."""
    notes: list[str] = []


class GoalCommands(Struct, kw_only=True):
    """It can be pickled, because the commands must run on the machine that has the run's snapshots."""

    commands: Sequence[str]
    isolation: Isolation | None
    allow_hosts: Sequence[str]
    time_limit: float
    folder: Path
    """Where the user typed the commands, or else where the program runs."""

    @staticmethod
    def of(commands: Sequence[str], forking: Forking, time_limit: float) -> "GoalCommands":
        """Refuses a fork whose runs would have no files of their own."""
        options, folder = forking.options, forking.source.program.folder
        if not all(map(str.strip, commands)):
            raise RewindError("--goal-command is empty.", "Give a shell command that exits with 0 if the goal is met.")
        if forking.agent or not forking.runs:
            problem = "--goal-command looks at a rollout's files, and only a command that agentrewind runs has those."
            raise RewindError(problem, "Give the agent's command, without --no-run.")
        if choose_isolation(options.isolation, folder) == "none":
            problem = "With the isolation `none`, each rollout would get the files that the others have changed."
            raise RewindError(problem, "--goal-command needs --isolation sandbox or copy.")
        if not (roots := roots_for(forking.session, folder)):
            raise RewindError(f"{folder} is no project, so --goal-command has no files to run in.", "Run it in one.")
        here = Path.cwd().resolve()
        return GoalCommands(
            commands=commands,
            isolation=options.isolation,
            allow_hosts=options.allow_hosts,
            time_limit=time_limit,
            folder=here if here.is_relative_to(roots[0]) else folder,
        )

    def check_programs(self) -> None:
        """Finds a mistyped program before any token is spent. One with a path may be made by the rollout."""
        for found in filter(None, map(_PLAIN_PROGRAM.match, self.commands if sys.platform != "win32" else ())):
            if subprocess.run(["/bin/sh", "-c", 'command -v "$0"', found[1]], capture_output=True).returncode:
                problem = f"--goal-command cannot be run: {found[1]!r} is not found."
                raise RewindError(problem, "Check its spelling and your PATH.")

    def run_in(self, session: Session) -> CommandsVerdict:
        """Each command gets a new scratch copy of the session's last snapshot."""
        try:
            with open_history(session) as history:
                if not history.workspace.end:
                    return CommandsVerdict(error=f"The snapshots of {session.id} stopped before its end.")
                verdicts = (self._run(command, history) for command in self.commands)
                verdict = next((each for each in verdicts if each.missed or each.error), CommandsVerdict())
                return replace(verdict, notes=history.notes)
        except RewindError as error:
            return CommandsVerdict(error=f"--goal-command cannot be run: {error}")

    def _run(self, command: str, history: WorkspaceHistory) -> CommandsVerdict:
        with closing(GuardedChecker(history, command, self.isolation, self.time_limit, self.folder)) as checker:
            checker.allow_hosts = self.allow_hosts
            status, timed_out, output = checker.run(history.end)
        last_line = "".join(f": {line.strip()}" for line in output.strip().splitlines()[-1:])
        if timed_out:
            return CommandsVerdict(missed=f"`{command}` timed out after {self.time_limit:g} s")
        if status in CANNOT_RUN:
            return CommandsVerdict(error=f"--goal-command cannot be run (status {status}){last_line}")
        return CommandsVerdict(missed=f"`{command}` exited with {status}{last_line}" if status else "")
