"""What a run did to files. Each result has the keys of the command's JSON, in snake_case."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import asdict

from agentrewind._arguments import Location, listed
from agentrewind._errors import RewindError
from agentrewind._sessions import opened
from agentrewind_cli.explore.bisect.by_check import CheckBisection, CheckOptions, bisect_by_check
from agentrewind_cli.views.files import say_missing
from agentrewind_cli.workspace.history.blame import Blame, blame_file
from agentrewind_cli.workspace.history.changes import Changes, changes_of
from agentrewind_cli.workspace.history.checkout import Checkout, check_out


class ChangesResult(Changes, kw_only=True):
    patch: bytes
    """This is what `git apply` takes. It is empty if no file changed."""


def changes(
    session: Location = "latest",
    other: Location | None = None,
    *,
    first: int | None = None,
    last: int | None = None,
    store: Location | None = None,
) -> ChangesResult:
    """Returns what the steps from `first` to `last` changed, or the way from the session's files to the other's."""
    found, patch = changes_of(opened(session, store), None if other is None else opened(other, store), first, last)
    say_missing(found.notes, found.left_out, "The patch")
    return ChangesResult(**asdict(found), patch=patch)


def blame(session: Location, file: Location, *, store: Location | None = None) -> Blame:
    """Returns the lines of a file as the run left it, each with the step that wrote it."""
    found = blame_file(opened(session, store), os.fspath(file))
    say_missing(found.notes)
    return found


def checkout(session: Location, dir: Location, *, step: int | None = None, store: Location | None = None) -> Checkout:
    """Writes the files as the step found them into a new or empty folder. The default is the end of the run."""
    done = check_out(opened(session, store), Path(dir), step)
    say_missing(done.notes, done.left_out, "The checkout")
    return done


def bisect_with_check(session: Location, store: Location | None, given: Mapping[str, Any]) -> CheckBisection:
    """This is `bisect(check=...)`. `given` has its other arguments too."""
    given = {name: value for name, value in given.items() if value is not None and name != "yes"}
    if others := given.keys() - set(CheckOptions.__struct_fields__):
        raise RewindError(f"{min(others)} has no effect with check, which makes no fork.", "Leave it out.")
    try:
        options = msgspec.convert(given | {"allow_hosts": listed(given.get("allow_hosts", ()))}, CheckOptions)
    except msgspec.ValidationError as error:
        raise RewindError(f"An argument is not valid: {error}.", "See the flag of that name.") from None
    found = bisect_by_check(opened(session, store), options)
    say_missing(found.notes)
    return found
