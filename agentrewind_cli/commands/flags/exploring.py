"""Options shared by the commands that go live from a recording."""

import functools
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from agentrewind_cli.commands.flags import running
from agentrewind_cli.commands.flags.sessions import STEP, index_option
from agentrewind_cli.errors import RewindError
from agentrewind_cli.explore.fork.live import LiveOptions
from agentrewind_cli.gateway.routes import parse_upstreams
from agentrewind_cli.store.files import read_text

Callback = Callable[..., int]

point_options = running.stacked(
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
    help="For a wrapped tool call that the recording lacks: stop, answer that it is unavailable, or run it.",
)
dry_run_options = running.stacked(
    click.option("--dry-run", is_flag=True, help="Show the plan. Nothing is run, sent or written."),
    click.option("--check-provider", is_flag=True, help="A dry run that also checks that a key and a host are set."),
)
no_run_option = click.option("--no-run", is_flag=True, help="Send the step's one call, and do not run the program.")


def system_options(callback: Callback) -> Callback:
    """Adds the parameter `system`."""

    @functools.wraps(callback)
    def with_system(system: str | None, system_file: Path | None, **rest: Any) -> int:
        if system is not None and system_file:
            raise RewindError("--system and --system-file each give the system prompt.", "Use one of them.")
        return callback(system=read_text(system_file) if system_file else system, **rest)

    return running.stacked(
        click.option("--system", metavar="TEXT", help="Replace the system prompt."),
        click.option("--system-file", type=click.Path(path_type=Path), metavar="FILE", help="The same, from a file."),
    )(with_system)


def live_options(callback: Callback) -> Callback:
    """Adds the parameter `live`."""

    @functools.wraps(callback)
    def with_live(base_url_env: str | None, upstreams: tuple[str, ...], **rest: Any) -> int:
        if base_url_env and rest["base_url"]:
            raise RewindError("--base-url and --base-url-env each give the address.", "Use one of them.")
        if base_url_env:
            if not os.environ.get(base_url_env):
                raise RewindError("The variable that --base-url-env names is not set.", "Set it, or use --base-url.")
            rest["base_url"] = os.environ[base_url_env]
        given = {name: rest.pop(name) for name in LiveOptions.__struct_fields__ if name != "upstreams"}
        return callback(live=LiveOptions(**given, upstreams=parse_upstreams(upstreams)), **rest)

    return running.stacked(
        click.option("--provider", metavar="NAME", help="Send live model calls to this provider.  [default: auto]"),
        click.option("--base-url", metavar="URL", help="The provider's address."),
        click.option("--base-url-env", metavar="NAME", help="The variable that holds that address."),
        click.option("--api-key-env", metavar="NAME", help="The variable that holds the key."),
        click.option("--app-url", metavar="URL", help="Your app's address, for OpenRouter's attribution."),
        click.option("--app-title", metavar="TEXT", help="Its name."),
        click.option("--app-categories", metavar="A,B", help="Its categories."),
        running.upstream_option,
    )(with_live)
