import shutil
import sys
import tempfile
from pathlib import Path
from typing import IO

import click

from agentrewind_cli.analysis.redacted import RedactedSession
from agentrewind_cli.commands.flags.sessions import SessionChoice, json_option, session_choice
from agentrewind_cli.config.secret_rules import secret_rules
from agentrewind_cli.errors import RewindError
from agentrewind_cli.installed import installed
from agentrewind_cli.store.files import replacing_file
from agentrewind_cli.store.sources import source_path
from agentrewind_cli.views.export import Export, Exported, write
from agentrewind_cli.views.terminal import plain, print_json, say

_ENDINGS = {
    "jsonl": (".jsonl", ".ndjson"),
    "markdown": (".md", ".markdown"),
    "atif": (".atif.json", "trajectory.json"),
    "artrace": (".artrace.json",),
    "aimock": (".aimock.json", "fixtures.json"),
}


@click.command("export")
@click.option(
    "--format", type=click.Choice(list(_ENDINGS), case_sensitive=False), help="[default: by FILE's name, else jsonl]"
)
@click.option("--out", "-o", metavar="FILE", type=click.Path(dir_okay=False), help="Write here, not to stdout.")
@click.option("--force", is_flag=True, help="Replace FILE if it exists.")
@click.option("--redact", metavar="REGEX", multiple=True, help="Treat matching text as a secret too.")
@click.option("--include-thinking", "thinking", is_flag=True, help="Include the model's reasoning in Markdown too.")
@session_choice
@json_option
def command(
    format: str | None,
    out: str | None,
    force: bool,
    redact: tuple[str, ...],
    thinking: bool,
    as_json: bool,
    which: SessionChoice,
) -> None:
    """Write a session or a log in another format, with its secrets redacted."""
    path = None if out in (None, "-") else Path(out or ".")
    if as_json and path is None:
        raise RewindError("With --json, stdout is for the report.", "Add --out FILE, or leave --json out.")
    format = format or _format_of(path)
    session = which.open()
    if path:
        _check_free(path, source_path(session), force)
    export = Export(RedactedSession(session, secret_rules(redact, [session]), installed()), installed(), thinking)
    with tempfile.TemporaryFile() as draft:
        write(export, format, draft)
        draft.seek(0)
        _deliver(draft, path)
    if export.left_out:
        say(f"Left out: {', '.join(f'{what} ({number})' for what, number in export.left_out.items())}.")
    if as_json:
        print_json(Exported(id=export.session.id, format=format, path=str(path), left_out=dict(export.left_out)))
    elif path:
        say(f"Wrote {path} as {format}.")


def _format_of(path: Path | None) -> str:
    if path is None:
        return "jsonl"
    if found := next((name for name, endings in _ENDINGS.items() if path.name.lower().endswith(endings)), None):
        return found
    raise RewindError(f"The name {path.name} does not say which format.", f"Add --format {'|'.join(_ENDINGS)}.")


def _check_free(path: Path, source: Path, force: bool) -> None:
    if path.resolve().is_relative_to(source.resolve()):
        raise RewindError(f"Writing {path} would change the session that is exported.", "Choose another name.")
    if path.exists() and not path.is_file():
        raise RewindError(f"{path} is not a regular file.", "Name a file, or leave --out out to write to stdout.")
    if path.exists() and not force:
        raise RewindError(f"{path} already exists.", "Choose another name, or pass --force.")


def _deliver(draft: IO[bytes], path: Path | None) -> None:
    if path:
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing_file(path) as file:
            shutil.copyfileobj(draft, file)
    elif sys.stdout.isatty():
        sys.stdout.writelines(plain(line.decode()) for line in draft)
    else:
        shutil.copyfileobj(draft, sys.stdout.buffer)
