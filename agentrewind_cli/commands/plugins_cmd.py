import contextlib
import sys
from collections import Counter
from itertools import groupby
from pathlib import Path
from textwrap import indent
from typing import TYPE_CHECKING

import click
from msgspec import Struct

from agentrewind_cli.commands.flags.sessions import json_option
from agentrewind_cli.engine.registry import PluginEntry
from agentrewind_cli.errors import EXIT_CHECK_FAILED, RewindError
from agentrewind_cli.installed import installed
from agentrewind_cli.views.terminal import one_line, plain, print_json, print_styled, print_table

if TYPE_CHECKING:
    from agentrewind_cli.analysis.conformance.suite import CheckResult

_STYLES = {"passed": "green", "failed": "red", "skipped": "yellow"}


class Listed(Struct):
    name: str
    kind: str
    """`codec`, `provider`, `loader`, `scorer`, `preset`, `agent`, `command`, or `plugin` if its import failed."""
    distribution: str
    error: str | None


@click.group("plugins", invoke_without_command=True, subcommand_metavar="[check]")
@json_option
@click.pass_context
def command(context: click.Context, as_json: bool) -> None:
    """List the installed codecs, providers, loaders, scorers, presets, agents and commands, and any broken ones."""
    if context.invoked_subcommand is None:
        listed = [Listed(entry.name, entry.kind, entry.distribution, entry.error) for entry in installed().entries()]
        if as_json:
            print_json(listed)
        else:
            rows = ((each.name, each.kind, each.distribution, each.error) for each in listed)
            print_table(("name", "kind", "distribution", "error"), rows)


@command.command("check")
@click.argument("names", metavar="[NAME]...", nargs=-1)
@click.option(
    "--sample",
    "samples",
    type=click.Path(exists=True, resolve_path=True, path_type=Path),
    metavar="PATH",
    multiple=True,
    help="A log for a loader to read, or a session or cassette with a codec's traffic.",
)
@json_option
@click.pass_context
def check(context: click.Context, names: tuple[str, ...], samples: tuple[Path, ...], as_json: bool) -> int:
    """Test plugins against what record, replay and fork rely on. NAME is a plugin or a distribution.

    Shows the traceback if a plugin raises an exception. Exits with 1 if a check fails.
    """
    from agentrewind_cli.analysis.conformance.suite import check_entries

    with contextlib.redirect_stdout(sys.stderr):  # What a plugin prints must not mix with the report.
        report = check_entries(_named(names), samples)
    if as_json or (context.parent and context.parent.params["as_json"]):
        print_json(report)
    else:
        _print(report.results)
    return 0 if report.ok else EXIT_CHECK_FAILED


def _named(names: tuple[str, ...]) -> list[PluginEntry]:
    entries = installed().entries()
    known = {name for entry in entries for name in (entry.name, entry.distribution)}
    if unknown := [name for name in names if name not in known]:
        raise RewindError(f"No installed plugin is called {unknown[0]!r}.", "`agentrewind plugins` lists them.")
    return [entry for entry in entries if not names or {entry.name, entry.distribution} & {*names}]


def _print(results: list["CheckResult"]) -> None:
    for (kind, name), group in groupby(results, lambda result: (result.kind, result.name)):
        own = list(group)
        status = "failed" if any(result.status == "failed" for result in own) else "passed"
        passed = sum(result.status == "passed" for result in own)
        print_styled((status, _STYLES[status]), f"  {kind} {name}", (f"  {passed} of {len(own)}", "dim"))
        shown: set[str] = set()
        for result in (result for result in own if result.status != "passed"):
            print_styled((f"  {result.status} {result.check}:", _STYLES[result.status]), f" {one_line(result.message)}")
            if result.traceback and result.message not in shown:  # One mistake often fails many checks.
                shown.add(result.message)
                print(indent(plain(result.traceback), "    "), end="")
    totals: Counter[str] = Counter(result.status for result in results)
    print(f"Checks: {', '.join(f'{totals[status]} {status}' for status in _STYLES)}.")
