from functools import partial
from pathlib import Path

import click

from agentrewind_cli.commands.flags.sessions import json_option
from agentrewind_cli.errors import RewindError
from agentrewind_cli.session.limits import MAX_UNPACKED_SIZE
from agentrewind_cli.store.bundle import unpack
from agentrewind_cli.store.remote import fetch, is_url
from agentrewind_cli.views.quantities import short_path
from agentrewind_cli.views.terminal import plain, print_json
from agentrewind_cli.workspace.packing.receiving import receive


@click.command("unpack")
@click.argument("bundle", type=click.Path(dir_okay=False))
@click.argument("folder", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
@click.option("--force", is_flag=True, help="Replace a session that is already there.")
@click.option(
    "--max-size",
    type=click.IntRange(min=1),
    default=MAX_UNPACKED_SIZE >> 20,
    show_default=True,
    metavar="MIB",
    help="Refuse a bundle that unpacks to more.",
)
@json_option
def command(bundle: str, folder: Path, force: bool, max_size: int, as_json: bool) -> None:
    """Extract a bundle as the session DIR, or into DIR if that is a store or holds other files.

    BUNDLE may be a URL, such as s3://BUCKET/KEY. The command that it stores runs only with --trust. The files that
    `pack --workspace` added go into your snapshot store, where a re-run finds them.
    """
    if not (file := fetch(bundle) if is_url(bundle) else Path(bundle)).exists() or file.is_dir():
        raise RewindError(f"{bundle} is not a file.", "Name a bundle that `agentrewind pack` wrote.")
    limit = max_size << 20
    path = unpack(file, folder, replace=force, max_size=limit, receive=partial(receive, file, max_size=limit))
    if as_json:
        print_json({"id": path.name, "path": str(path)})
    else:
        print(plain(str(path) if folder.is_absolute() else short_path(str(path))))
