import filecmp
from pathlib import Path

import click

from agentrewind_cli.analysis.doctor.problems import problems_of
from agentrewind_cli.commands.flags import gathered
from agentrewind_cli.commands.flags.sessions import SessionChoice, json_option, selector_options
from agentrewind_cli.config.secret_rules import secret_rules
from agentrewind_cli.errors import EXIT_CHECK_FAILED, RewindError
from agentrewind_cli.installed import installed
from agentrewind_cli.store import remote
from agentrewind_cli.store.annotations import as_lines, read_annotations
from agentrewind_cli.store.bundle import pack
from agentrewind_cli.store.files import replacing_file, scratch_folder
from agentrewind_cli.store.reader import StoredSession
from agentrewind_cli.views.terminal import plain, print_json, say


@click.command("pack")
@click.argument("selector", metavar="SESSION")
@click.argument("out", type=click.Path(dir_okay=False))
@selector_options
@click.option("--force", is_flag=True, help="Replace OUT if it exists.")
@click.option("--allow-secrets", is_flag=True, help="Pack it even if a secret is not redacted.")
@json_option
@gathered(which=SessionChoice)
def command(which: SessionChoice, out: str, force: bool, allow_secrets: bool, as_json: bool) -> int:
    """Write a session as one file that you can send. The vault is left out, and the bytes are the same every time.

    OUT may be a URL, such as s3://BUCKET/KEY.
    """
    session = which.open()
    if not isinstance(session, StoredSession):
        raise RewindError(f"{session.path} is a log, which is not redacted.", "Run `agentrewind import` on it first.")
    problems = problems_of(session, secret_rules(sessions=[session]), installed())
    for problem in problems:
        say(str(problem))
    if not allow_secrets and any(problem.check == "secret" for problem in problems):
        say("Nothing was packed. Record the session again with --redact REGEX, or pass --allow-secrets.")
        return EXIT_CHECK_FAILED
    _upload(session, out, force) if remote.is_url(out) else _write(session, Path(out), force)
    redaction = session.meta.redaction
    if as_json:
        summary = {"enabled": redaction.enabled, "total": redaction.total, "byPattern": redaction.by_pattern}
        print_json({"id": session.id, "path": out, "redaction": summary})
        return 0
    print(f"redaction.enabled={str(redaction.enabled).lower()}\nredaction.total={redaction.total}")
    for pattern, count in redaction.by_pattern.items():
        print(plain(f"redaction.pattern={pattern} count={count}"))
    print(plain(out))
    return 0


def _write(session: StoredSession, out: Path, force: bool) -> None:
    if out.exists() and not out.is_file():
        raise RewindError(f"{out} is not a regular file.", "Name a file to write.")
    out.parent.mkdir(parents=True, exist_ok=True)
    with replacing_file(out) as file:
        pack(session, file, as_lines(read_annotations(session)))
        if out.exists() and not force:
            file.flush()
            _check_same(Path(file.name), out)


def _upload(session: StoredSession, url: str, force: bool) -> None:
    if url.endswith("/"):
        raise RewindError(f"{url} names a folder.", "Add the bundle's own name.")
    _write(session, draft := scratch_folder() / "bundle", force)
    if not force and remote.exists(url):
        _check_same(draft, remote.fetch(url))
    remote.upload(draft, url)


def _check_same(draft: Path, present: Path) -> None:
    if not filecmp.cmp(draft, present, shallow=False):
        raise RewindError(f"{remote.address_of(present)} already exists.", "Choose another name, or pass --force.")
