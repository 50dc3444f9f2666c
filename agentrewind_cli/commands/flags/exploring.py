"""Options shared by the commands that go live from a recording."""

import os
from pathlib import Path

import click

from agentrewind_cli.commands.flags import gathered, running
from agentrewind_cli.commands.flags.sessions import STEP, index_option
from agentrewind_cli.errors import RewindError
from agentrewind_cli.explore.fork.live import LiveOptions
from agentrewind_cli.explore.fork.options import ForkOptions
from agentrewind_cli.store.files import read_text

point_options = gathered(
    click.option("--step", "--at", "--from-step", "step", type=STEP, metavar="N", help="Go live at this step."),
    click.option("--site", metavar="NAME", help="Go live at the call with this site."),
    click.option("--checkpoint", metavar="NAME", help="Go live after this checkpoint."),
    index_option,
)
model_option = click.option("--model", metavar="MODEL", help="Ask this model instead.")
only_here_option = click.option(
    "--only-here", is_flag=True, help="Override only the calls that share the step's site or system prompt."
)
tool_miss_option = click.option(
    "--tool-miss",
    type=click.Choice(["error", "stub", "live"]),
    default="error",
    show_default=True,
    help="If a wrapped tool call is not in the recording: stop, answer that the tool is unavailable, or run it.",
)
dry_run_options = gathered(
    click.option("--dry-run", is_flag=True, help="Show the plan. Nothing is run, sent or written."),
    click.option("--check-provider", is_flag=True, help="A dry run that also checks that a key and a host are set."),
)
no_run_option = click.option("--no-run", is_flag=True, help="Send the step's one call, and do not run the program.")
as_fork_options = gathered(command=lambda program: program, fork=ForkOptions)
"""Combines the options above it into the parameter `fork`."""


def _system(system: str | None = None, system_file: Path | None = None) -> str | None:
    if system is not None and system_file:
        raise RewindError("--system and --system-file each give the system prompt.", "Use one of them.")
    return read_text(system_file) if system_file else system


def _joined(texts: tuple[str, ...]) -> str | None:
    return "\n\n".join(texts) if texts else None


def _base_url(base_url: str | None = None, base_url_env: str | None = None) -> str | None:
    if base_url_env and base_url:
        raise RewindError("--base-url and --base-url-env each give the address.", "Use one of them.")
    if base_url_env and not os.environ.get(base_url_env):
        raise RewindError("The variable that --base-url-env names is not set.", "Set it, or use --base-url.")
    return os.environ[base_url_env] if base_url_env else base_url


system_options = gathered(
    click.option("--system", metavar="TEXT", help="Replace the system prompt."),
    click.option("--system-file", type=click.Path(path_type=Path), metavar="FILE", help="Read --system from a file."),
    system=_system,
)
edit_options = gathered(
    click.option("--append-system", metavar="TEXT", multiple=True, help="Add this to the end of the system prompt."),
    click.option("--replace", nargs=2, metavar="OLD NEW", multiple=True, help="Replace this text in live requests."),
    click.option("--say", metavar="TEXT", multiple=True, help="Add this user message at the step."),
    append_system=lambda append_system: _joined(append_system),
    say=lambda say: _joined(say),
)
live_options = gathered(
    click.option("--provider", metavar="NAME", help="Send live model calls to this provider.  [default: auto]"),
    click.option("--base-url", metavar="URL", help="The provider's address."),
    click.option("--base-url-env", metavar="NAME", help="The variable that holds the provider's address."),
    click.option("--api-key-env", metavar="NAME", help="The variable that holds the key."),
    click.option("--app-url", metavar="URL", help="Your app's address, for OpenRouter's attribution."),
    click.option("--app-title", metavar="TEXT", help="Your app's name, for OpenRouter."),
    click.option("--app-categories", metavar="A,B", help="Your app's categories, for OpenRouter."),
    running.upstream_option,
    base_url=_base_url,
    live=LiveOptions,
)
