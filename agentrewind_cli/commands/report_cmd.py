from collections.abc import Sequence
from pathlib import Path

import click

from agentrewind_cli.commands.flags.sessions import SessionChoice, json_option, open_selected, session_choice
from agentrewind_cli.config.secret_rules import secret_rules
from agentrewind_cli.errors import RewindError
from agentrewind_cli.installed import installed
from agentrewind_cli.progress import paused
from agentrewind_cli.session.model import Session
from agentrewind_cli.store.files import replace_file
from agentrewind_cli.store.folder import Store
from agentrewind_cli.store.sources import source_path
from agentrewind_cli.views.report.document import Search, document_of
from agentrewind_cli.views.report.page import Reported, is_report, page_of
from agentrewind_cli.views.report.searches import manifest_named, search_at, searches_of
from agentrewind_cli.views.terminal import count_of, print_json, say


@click.command("report")
@session_choice
@click.argument("other", required=False)
@click.option(
    "--out", "-o", required=True, metavar="FILE", type=click.Path(dir_okay=False, path_type=Path), help="Write here."
)
@click.option("--open", "opens", is_flag=True, help="Then open it in the browser.")
@click.option("--force", is_flag=True, help="Replace FILE even if it is not an earlier report.")
@click.option("--redact", metavar="REGEX", multiple=True, help="Treat matching text as a secret too.")
@json_option
def command(
    other: str | None, out: Path, opens: bool, force: bool, redact: tuple[str, ...], as_json: bool, which: SessionChoice
) -> None:
    """Write a session as one HTML file that works offline, with its secrets redacted.

    With OTHER, the two runs are also shown side by side from their first difference. SESSION may be a search's id or
    manifest. A session's report includes the searches that started from it, with their rollouts.
    """
    sessions, searches = _subjects(other, which)
    searched = [each for search in searches for each in (search.parent, *search.rollouts.values()) if each]
    _check_free(out, [*sessions, *searched], force)
    document = document_of(sessions, searches, secret_rules(redact, [*sessions, *searched]), installed())
    page = page_of(document)
    out.parent.mkdir(parents=True, exist_ok=True)
    replace_file(out, page)
    ids = [search.manifest["searchId"] for search in document.searches]
    reported = Reported(path=str(out), bytes=len(page), sessions=[run.id for run in document.runs], searches=ids)
    print_json(reported) if as_json else say(_in_words(reported))
    if opens:
        with paused():  # The browser may be one for the terminal.
            _open_in_browser(out)


def _subjects(other: str | None, which: SessionChoice) -> tuple[list[Session], list[Search]]:
    store = Store.find(which.store)
    if (manifest := manifest_named(which.selector, store)) is None:
        try:
            sessions = [which.open()]
        except RewindError:
            if (manifest := manifest_named(which.selector, store, by_prefix=True)) is None:
                raise
        else:
            sessions += [] if other is None else [open_selected(other, which.store)]
            return sessions, searches_of(sessions)
    if other is not None:
        raise RewindError("A search cannot be compared with a session.", "Name one of its rollouts instead.")
    if which.session_id is not None or which.pick:
        raise RewindError("--session and --pick do not apply to a search.", "Name one of its rollouts instead.")
    return [], [search_at(manifest)]


def _check_free(path: Path, sessions: Sequence[Session], force: bool) -> None:
    if str(path) == "-" or (path.exists() and not path.is_file()):
        raise RewindError(f"{path} is not a regular file.", "Name one, such as --out report.html.")
    if any(path.resolve().is_relative_to(source_path(session).resolve()) for session in sessions):
        raise RewindError(f"Writing {path} would change a session of the report.", "Choose another name.")
    if path.exists() and not force and path.stat().st_size and not is_report(path):
        raise RewindError(f"{path} already exists, and is not a report.", "Choose another name, or pass --force.")


def _in_words(reported: Reported) -> str:
    size = f"{reported.bytes / 1e6:.1f} MB" if reported.bytes >= 1e6 else f"{reported.bytes / 1e3:.0f} kB"
    held = " and ".join(reported.sessions)
    if searches := len(reported.searches):
        noun = "searches" if searches > 1 else "search"
        held = f"{count_of(len(reported.sessions), 'session')} and {searches} {noun}"
    return f"Wrote {reported.path} ({size}): {held}. Known secrets are redacted. Check it before you share it."


def _open_in_browser(path: Path) -> None:
    import webbrowser

    if not webbrowser.open(address := path.resolve().as_uri()):
        say(f"No browser was found. Open {address} in one.")
