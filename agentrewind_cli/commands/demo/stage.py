"""The folder in which the demo runs real commands, without the user's keys, stores and settings."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from agentrewind_cli.config.file import CONFIG_FILE
from agentrewind_cli.errors import RewindError
from agentrewind_cli.store.folder import STORE_NAME

PROMPT = """\
You are the support agent of a software company.
Look up the order before you decide anything.
Be brief and friendly.
Refund delivered orders when the customer asks.
"""
BETTER_PROMPT = "Escalate enterprise refunds."
_KEPT_VARIABLES = ("PATH", "HOME", "USERPROFILE", "LOCALAPPDATA", "SYSTEMROOT", "LANG", "TERM", "NO_COLOR", "COLUMNS")
_KEPT_PREFIXES = ("LC_", "XDG_", "PYTHON", "LD_LIBRARY", "DYLD_", "COVERAGE_")


class Stage:
    def __init__(self, folder: Path) -> None:
        if folder.exists() and any(folder.iterdir()):
            raise RewindError(f"{folder} is not empty.", "Choose another --dir.")
        self.folder = folder
        self.prompt = folder / "prompt.txt"
        (folder / STORE_NAME).mkdir(parents=True)
        (folder / CONFIG_FILE).touch()
        self.prompt.write_text(PROMPT, "utf-8")
        shutil.copy(Path(__file__).with_name("agent.py"), folder)

    def run(self, arguments: list[str], *, provider: str = "", expect: int = 0) -> None:
        environ = {k: v for k, v in os.environ.items() if k in _KEPT_VARIABLES or k.startswith(_KEPT_PREFIXES)}
        if provider:
            environ |= {"OPENAI_BASE_URL": provider, "OPENAI_API_KEY": "not-a-real-key"}
        command = [sys.executable, "-m", "agentrewind_cli", *arguments]
        status = subprocess.run(
            command, cwd=self.folder, env=environ, stdin=subprocess.DEVNULL, stderr=subprocess.STDOUT
        ).returncode
        if status != expect:
            problem = f"The demo's `{arguments[0]}` exited with {status}, not {expect}."
            raise RewindError(problem, "The lines above say why.")


def python_command() -> str:
    """Returns a short name for the interpreter if there is one, because the demo prints it."""
    return next(
        (name for name in ("python3", "python") if sys.platform != "win32" and shutil.which(name)), sys.executable
    )
