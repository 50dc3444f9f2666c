import filecmp
import os
from pathlib import Path
from typing import Any

import click

from agentrewind_cli.analysis.health import problems_of
from agentrewind_cli.commands.options import json_option, open_selected, secret_rules, selector_options
from agentrewind_cli.engine.registry import installed
from agentrewind_cli.errors import EXIT_CHECK_FAILED, RewindError
from agentrewind_cli.session.annotations import as_lines, read_annotations
from agentrewind_cli.session.bundle import pack
from agentrewind_cli.session.reader import StoredSession
from agentrewind_cli.views.terminal import plain, print_json, say


@click.command("pack")
@click.argument("selector", metavar="SESSION")
@click.argument("out", type=click.Path(dir_okay=False, path_type=Path))
@selector_options
@click.option("--force", is_flag=True, help="Replace OUT if it exists.")
@click.option("--allow-secrets", is_flag=True, help="Pack it even if a secret is in clear.")
@json_option
def command(out: Path, force: bool, allow_secrets: bool, as_json: bool, **which: Any) -> int:
    """Write a session as one file to send. Its vault stays behind, and the bytes are the same every time."""
    session = open_selected(**which)
    if not isinstance(session, StoredSession):
        raise RewindError(f"{session.path} is a log, which is not redacted.", "Run `agentrewind import` on it first.")
    problems = problems_of(session, secret_rules(), installed())
    for problem in problems:
        say(str(problem))
    if not allow_secrets and any(problem.check == "secret" for problem in problems):
        say("Nothing was packed. Record the session again with --redact REGEX, or pass --allow-secrets.")
        return EXIT_CHECK_FAILED
    _write(session, out, force)
    redaction = session.meta.redaction
    if as_json:
        summary = {"enabled": redaction.enabled, "total": redaction.total, "byPattern": redaction.by_pattern}
        print_json({"id": session.id, "path": str(out), "redaction": summary})
        return 0
    print(f"redaction.enabled={str(redaction.enabled).lower()}\nredaction.total={redaction.total}")
    for pattern, count in redaction.by_pattern.items():
        print(plain(f"redaction.pattern={pattern} count={count}"))
    print(plain(str(out)))
    return 0


def _write(session: StoredSession, out: Path, force: bool) -> None:
    if out.exists() and not out.is_file():
        raise RewindError(f"{out} is not a regular file.", "Name a file to write.")
    out.parent.mkdir(parents=True, exist_ok=True)
    draft = out.with_name(f".{os.urandom(8).hex()}.tmp")
    try:
        with draft.open("xb") as file:
            pack(session, file, as_lines(read_annotations(session)))
        if out.exists() and not force and not filecmp.cmp(draft, out, shallow=False):
            raise RewindError(f"{out} already exists.", "Choose another name, or pass --force.")
        draft.replace(out)
    finally:
        draft.unlink(missing_ok=True)
