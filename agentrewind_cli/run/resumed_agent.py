"""Starts a coding agent in the folder that `resume` has made."""

import os
import shutil
import signal
import subprocess
import threading
from typing import IO

from agentrewind_cli import progress
from agentrewind_cli.program.environment import applied, own_variables
from agentrewind_cli.workspace.hooks.resuming import Resumed

_OF_THE_OLD_FOLDER = ("OLDPWD", "GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR")


def run_agent(resumed: Resumed, stdout: IO[str] | None = None) -> int:
    """Returns its exit status. It has the terminal, so Ctrl-C is its business and not ours."""
    environ = applied(own_variables(), {**dict.fromkeys(_OF_THE_OLD_FOLDER), "PWD": resumed.cwd})
    program = os.path.abspath(shutil.which(resumed.command[0]) or resumed.command[0])
    command = [program, *resumed.command[1:]]
    with progress.paused(), subprocess.Popen(command, cwd=resumed.cwd, env=environ, stdout=stdout) as agent:
        is_main_thread = threading.current_thread() is threading.main_thread()
        usual = signal.signal(signal.SIGINT, signal.SIG_IGN) if is_main_thread else None
        try:
            return agent.wait()
        except KeyboardInterrupt:  # The command line turns SIGTERM and SIGHUP into this.
            agent.terminate()
            return agent.wait()
        finally:
            if usual is not None:
                signal.signal(signal.SIGINT, usual)
