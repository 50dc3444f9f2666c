"""Options shared by the commands that run a program."""

from pathlib import Path
from typing import Any

import click

from agentrewind_cli.commands.flags import Number, gathered
from agentrewind_cli.errors import RewindError
from agentrewind_cli.session import jsonio
from agentrewind_cli.session.model import Session
from agentrewind_cli.store.files import replace_file
from agentrewind_cli.store.folder import is_session
from agentrewind_cli.store.reader import EVENTS_FILE, META_FILE
from agentrewind_cli.store.selectors import LATEST


class RunsProgram(click.Command):
    """The words after `--` become the parameter `program`, so they are never read as a session or an option."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        cut = args.index("--") if "--" in args else len(args)
        rest = super().parse_args(ctx, args[:cut])
        ctx.params["program"] = args[cut + 1 :]
        return rest

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "[-- CMD...]"]


upstream_option = click.option(
    "--upstream",
    "upstreams",
    metavar="NAME=URL",
    multiple=True,
    callback=lambda context, option, values: {name: url for name, _, url in (each.partition("=") for each in values)},
    help="Send a provider's traffic to URL, or add the route $AGENTREWIND_URL/NAME.",
)
recording_options = gathered(
    click.option("--id", metavar="ID", help="The session's name.  [default: the time]"),
    click.option("--force", is_flag=True, help="Replace a session of that name."),
    click.option("--tag", "tags", metavar="TAG", multiple=True, help="A label for the session."),
    click.option("--redact", metavar="REGEX", multiple=True, help="Treat matching text as a secret too."),
    click.option(
        "--intercept",
        metavar="HOST",
        multiple=True,
        help="Record this host even if its URL is in the code. `providers` stands for every provider's host.",
    ),
)
allow_host_option = click.option(
    "--allow-host", "allow_hosts", metavar="HOST", multiple=True, help="Let the program reach this host."
)
replaying_options = gathered(
    click.option(
        "--drift",
        type=click.Choice(["strict", "warn", "passthrough"]),
        default="strict",
        show_default=True,
        help="If a call is not in the recording: refuse it, serve the next answer and fail at the end, or go live.",
    ),
    click.option(
        "--speed",
        type=Number(min=0),
        metavar="X",
        help="Keep the recorded timing, X times as fast.  [default: no waiting]",
    ),
    allow_host_option,
)
max_calls_option = click.option(
    "--max-calls",
    type=click.IntRange(min=1),
    metavar="N",
    help="The most live model calls in one run.  [default: 3 times the recording's, plus 10]",
)
report_option = click.option(
    "--report", type=click.Path(dir_okay=False, path_type=Path), metavar="FILE", help="Write the outcome as JSON."
)
rerun_options = gathered(
    click.option(
        "--isolation",
        type=click.Choice(["sandbox", "copy", "none"]),
        help="Run in a sandbox, in a copy at another path, or in the real folder.  [default: the strongest that works]",
    ),
    click.option(
        "--trust", is_flag=True, help="Run the stored command, files and tool calls of a session from elsewhere."
    ),
    click.option("-y", "--yes", is_flag=True, help="Do not ask before tools destroy files outside the copy again."),
)


def name_of(session: Session, selector: str | None) -> str:
    """Returns the session's name for a suggested command. `latest` may mean another session by the time that runs."""
    return session.id if selector in (None, LATEST) else str(selector)


def check_report_path(report: Path | None) -> None:
    if report and not report.absolute().parent.is_dir():
        raise RewindError(f"The folder of {report} does not exist.", "Create it, or choose another --report.")
    if report and report.is_file():
        selector, real = click.get_current_context().params.get("selector"), report.resolve()
        is_in_session = real.name in (META_FILE, EVENTS_FILE) and is_session(real.parent)
        if is_in_session or (selector and real == Path(selector).resolve()):
            raise RewindError(f"Writing {report} would change a session.", "Choose another --report.")


def write_report(report: Path | None, document: dict[str, Any]) -> None:
    if report and report.exists() and not report.is_file():
        report.write_bytes(jsonio.pretty(document))  # A device such as /dev/stderr must not be replaced.
    elif report:
        replace_file(report, jsonio.pretty(document))
