import shlex
from collections.abc import Sequence

import click

from agentrewind_cli.commands.flags import gathered
from agentrewind_cli.commands.flags.sessions import SessionChoice, json_option, say_skipped, selector_options
from agentrewind_cli.config.secret_rules import secret_rules
from agentrewind_cli.errors import EXIT_CHECK_FAILED, RewindError
from agentrewind_cli.installed import installed
from agentrewind_cli.progress import counted
from agentrewind_cli.session.model import Session
from agentrewind_cli.store.folder import Store
from agentrewind_cli.store.importing import Imported, Imports, destinations, import_session
from agentrewind_cli.store.reader import StoredSession
from agentrewind_cli.store.selectors import finder
from agentrewind_cli.store.sources import BundledSession
from agentrewind_cli.views.quantities import short_path
from agentrewind_cli.views.suggestions import PROGRAM, suggested
from agentrewind_cli.views.terminal import count_of, plain, print_json, say


@click.command("import")
@click.argument("source", required=False)
@click.option("--id", "new_id", metavar="ID", help="The session's name.  [default: its own]")
@click.option("--force", is_flag=True, help="Replace a session of that name.")
@click.option("--tag", "tags", metavar="TAG", multiple=True, help="A label for the session.")
@click.option("--redact", metavar="REGEX", multiple=True, help="Treat matching text as a secret too.")
@selector_options
@json_option
@gathered(selector=lambda source=None: source, which=SessionChoice)
def command(
    which: SessionChoice, new_id: str | None, force: bool, tags: tuple[str, ...], redact: tuple[str, ...], as_json: bool
) -> int:
    """Copy a coding agent's log or another recorder's file into the store, redact it, and print its id.

    SOURCE is a file, a folder of them, or an id from `agentrewind logs`. Each session in it is imported.
    """
    if which == SessionChoice(store=which.store):
        raise RewindError("There is nothing to import.", "Give a file, a folder or an id from `agentrewind logs`.")
    secret_rules(redact)  # This reports a bad pattern before anything is read.
    found = finder(which.store, say)
    sessions = _not_ours(
        found.all(which.selector, session_id=which.session_id, pick=which.pick, orphans=True), found.store
    )
    paths = destinations(sessions, found.store, new_id, force=force)
    found.store.prepare()
    done: list[Imported] = []
    for session, path in counted(zip(sessions, paths, strict=True), "Importing sessions", len(sessions)):
        try:
            rules = secret_rules(redact, [session])
            done.append(import_session(session, path, rules, installed(), tags=tags, force=force, patterns=redact))
        except RewindError as error:
            if len(sessions) == 1:
                raise
            say(f"Skipped {session.id}: {error}")
        else:
            _say_imported(done[-1], session, as_json)
    if as_json:
        print_json(Imports(ok=len(done) == len(sessions), sessions=done))
    elif len(sessions) == 1:
        say(f"Next: {_next_command(done[0])}")
    return 0 if len(done) == len(sessions) else EXIT_CHECK_FAILED


def _not_ours(sessions: Sequence[Session], store: Store) -> list[Session]:
    if loaded := [session for session in sessions if not isinstance(session, StoredSession)]:
        return loaded
    if isinstance(bundle := sessions[0], BundledSession):
        unpack = shlex.join(["agentrewind", "unpack", short_path(str(bundle.bundle)), short_path(str(store.path))])
        raise RewindError(f"{bundle.bundle} is one of agentrewind's own bundles.", f"Run `{unpack}`.")
    fix = "To move it to another store, use `pack` and `unpack`, or copy its folder."
    raise RewindError(f"{sessions[0].path} is an agentrewind session already.", fix)


def _say_imported(imported: Imported, session: Session, as_json: bool) -> None:
    say_skipped(session.id, imported.skipped)
    counts = f"{count_of(imported.steps, 'step')}, {count_of(imported.secrets, 'secret')} redacted"
    say(f"Imported {short_path(imported.path)} from {imported.source}: {counts}.")
    if not as_json:
        print(plain(imported.id), flush=True)


def _next_command(imported: Imported) -> str:
    return suggested("replay", imported.id, *PROGRAM) if imported.replayable else suggested("inspect", imported.id)
