import click

from agentrewind_cli.analysis.context import is_rebuilt, prompt_at, published
from agentrewind_cli.analysis.steps import choose
from agentrewind_cli.analysis.timeline import timeline
from agentrewind_cli.commands.flags.sessions import STEP, SessionChoice, json_option, session_choice
from agentrewind_cli.installed import installed
from agentrewind_cli.views.details import print_messages
from agentrewind_cli.views.terminal import print_json, say


@click.command("context")
@session_choice
@click.option("--step", type=STEP, help="The model call at this step.  [default: the first]")
@click.option("--site", metavar="NAME", help="The model call with this site.")
@json_option
def command(step: int | None, site: str | None, as_json: bool, which: SessionChoice) -> None:
    """Show what the model was sent at a step, the system prompt included."""
    session = which.open()
    row = choose(timeline(session, installed()), "model_call", step=step, name=site)
    messages = prompt_at(session, row, installed()).messages
    if is_rebuilt(row.event):
        say(f"The log kept no request for step {row.event.step}. This is the conversation before it, as logged.")
    if as_json:
        print_json(published(messages))
    else:
        print_messages(messages)
