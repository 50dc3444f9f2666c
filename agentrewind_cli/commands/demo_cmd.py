import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import click

from agentrewind_cli.commands.demo.provider import scripted_provider
from agentrewind_cli.config.file import CONFIG_FILE
from agentrewind_cli.errors import RewindError
from agentrewind_cli.store.own_folders import STORE_NAME
from agentrewind_cli.views.terminal import count_of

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
        shutil.copy(Path(__file__).with_name("demo") / "agent.py", folder)

    def show(self, title: str, *arguments: str, provider: str = "", expect: int = 0) -> None:
        click.secho(f"\n{title}", bold=True)
        click.secho(f"$ agentrewind {shlex.join(arguments)}", fg="cyan")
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
    names = () if sys.platform == "win32" else ("python3", "python")
    return next(filter(shutil.which, names), sys.executable)


@click.command("demo")
@click.option(
    "--dir",
    "folder",
    type=click.Path(file_okay=False, path_type=Path),
    help="An empty folder to work in.  [default: a temporary one]",
)
def command(folder: Path | None) -> None:
    """Record a small agent, replay it offline, see how a changed prompt causes drift, and fix a decision with a fork.

    The provider is scripted, so this needs no key and no network.
    """
    stage = Stage(folder.absolute() if folder else Path(tempfile.mkdtemp(prefix="agentrewind-demo-")))
    click.echo("A support agent and a scripted provider: a few rules on loopback, not a real model.")
    with scripted_provider() as url:
        agent = ["--", python_command(), "agent.py"]
        stage.show("1. Record the agent. Its code does not change.", "record", "--id", "refund", *agent, provider=url)
    stage.show("2. The provider is now switched off. Replay the run.", "replay", "refund")
    refunds = len((stage.folder / "refunds.txt").read_text("utf-8").splitlines())
    click.echo(f"The real refunds.txt still has {count_of(refunds, 'refund')}, so nothing happened twice.")
    stage.prompt.write_text(PROMPT.replace("friendly", "formal"), "utf-8")
    stage.show("3. Edit one word of prompt.txt. The replay reports drift, and exits 3.", "replay", "refund", expect=3)
    stage.prompt.write_text(PROMPT, "utf-8")
    with scripted_provider() as url:
        change = ["--step", "1", "--system", BETTER_PROMPT, "--id", "escalated"]
        title = "4. That refund needed a manager. Fork the decision with another prompt; only the rest goes live."
        stage.show(title, "fork", "refund", *change, provider=url)
    click.echo(f"\nThe agent and both sessions are in {stage.folder}. Try `agentrewind diff refund escalated` there.")
