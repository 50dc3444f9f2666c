import shlex
import tempfile
from pathlib import Path

import click

from agentrewind_cli.commands.demo.provider import scripted_provider
from agentrewind_cli.commands.demo.stage import BETTER_PROMPT, PROMPT, Stage, python_command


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

    def show(title: str, *arguments: str, provider: str = "", expect: int = 0) -> None:
        click.secho(f"\n{title}", bold=True)
        click.secho(f"$ agentrewind {shlex.join(arguments)}", fg="cyan")
        stage.run(list(arguments), provider=provider, expect=expect)

    click.echo("A support agent and a scripted provider: a few rules on loopback, not a real model.")
    with scripted_provider() as url:
        agent = ["--", python_command(), "agent.py"]
        show("1. Record the agent. Its code does not change.", "record", "--id", "refund", *agent, provider=url)
    show("2. The provider is now switched off. Replay the run.", "replay", "refund")
    stage.prompt.write_text(PROMPT.replace("friendly", "formal"), "utf-8")
    show("3. Edit one word of prompt.txt. The replay reports drift, and exits 3.", "replay", "refund", expect=3)
    stage.prompt.write_text(PROMPT, "utf-8")
    with scripted_provider() as url:
        change = ["--step", "1", "--system", BETTER_PROMPT, "--id", "escalated"]
        title = "4. That refund needed a manager. Fork the decision with another prompt; only the rest goes live."
        show(title, "fork", "refund", *change, provider=url)
    click.echo(f"\nThe agent and both sessions are in {stage.folder}. Try `agentrewind diff refund escalated` there.")
