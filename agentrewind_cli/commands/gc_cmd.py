from pathlib import Path

import click
import msgspec

from agentrewind_cli.commands.flags.sessions import json_option, store_option
from agentrewind_cli.progress import working
from agentrewind_cli.store.folder import Store
from agentrewind_cli.views.garbage import print_collected
from agentrewind_cli.views.terminal import print_json
from agentrewind_cli.workspace.garbage import collect_garbage


@click.command("gc")
@click.option("--dry-run", is_flag=True, help="Only show what would be dropped.")
@click.option(
    "--forget",
    multiple=True,
    metavar="DIR",
    type=click.Path(file_okay=False, resolve_path=True, path_type=Path),
    help="Treat the missing projects at or below DIR as deleted. Can be repeated.",
)
@store_option
@json_option
def command(dry_run: bool, forget: tuple[Path, ...], store: str | None, as_json: bool) -> None:
    """Drop the snapshots of deleted sessions and logs, and the scratch copies that are not in use.

    It looks for each session in this store and in every store that has had one. A session that is only on another git
    branch counts as deleted. If a whole project is missing, its snapshots stay until you pass --forget.
    """
    with working("Looking for what nothing uses"):
        report = collect_garbage(Store.find(store).path, forget, dry_run=dry_run)
    if as_json:
        print_json(msgspec.to_builtins(report))
    else:
        print_collected(report)
