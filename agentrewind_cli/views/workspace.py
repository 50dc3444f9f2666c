"""What is said about where a re-run happened, and about its files."""

import os
from collections.abc import Sequence

from agentrewind_cli.gateway.files import WorkspaceReport
from agentrewind_cli.session.journal import GIT_FOLDER
from agentrewind_cli.views.terminal import count_of, one_line, say, some_of

_PLACES = {"sandbox": "in a sandbox", "copy": "in a copy of the project", "none": "in the real folder"}
_MOST_NAMED = 5


def say_where(workspace: WorkspaceReport | None, *, has_failed: bool = False) -> None:
    if workspace:
        for line in (where(workspace), *remarks_on_files(workspace, has_failed=has_failed)):
            say(line)


def say_where_rollouts_ran(last: WorkspaceReport | None, *, has_failed: bool) -> None:
    if last:
        for line in (f"Each rollout ran {_PLACES[last.isolation]}.", *remarks_on_files(last, has_failed=has_failed)):
            say(line)


def where(workspace: WorkspaceReport) -> str:
    place = f"Ran {_PLACES[workspace.isolation]}"
    if workspace.path is None:
        return f"{place}."
    if not workspace.wrote:
        return f"{place}, and wrote no file."
    from agentrewind_cli.workspace.roots import shortened

    names = ", ".join(one_line(name) for name in workspace.wrote[:_MOST_NAMED])
    more = f" and {workspace.wrote_count - _MOST_NAMED} more" if workspace.wrote_count > _MOST_NAMED else ""
    return f"{place}, and wrote {names}{more} only in {shortened(workspace.path)}"


def where_all(workspaces: Sequence[WorkspaceReport | None]) -> str:
    """A sentence on many runs, with a space before it. It is empty if agentrewind started none of them."""
    places = dict.fromkeys(_PLACES[each.isolation] for each in workspaces if each)
    return f" Each ran {' or '.join(places)}." if places else ""


def remarks_on_files(workspace: WorkspaceReport | None, *, has_failed: bool) -> list[str]:
    """Every clone lacks git's state and the caches outside, and an edit is usually meant. Only a failure names them."""
    if workspace is None:
        return []
    remarks = []
    if workspace.tool_outputs_differed:
        instead = "The files were checked instead" if workspace.files_checked else "No snapshots were there to check"
        remarks.append(f"{count_of(workspace.tool_outputs_differed, 'ignored tool output')} differed. {instead}.")
    if steps := workspace.replaced_steps:
        files = (
            f" and files were put in place: {_some(workspace.put_in_place)}" if workspace.put_in_place else " were used"
        )
        where = f"step{'s' if len(steps) > 1 else ''} {some_of(list(map(str, steps)))}"
        remarks.append(f"A tool of {where} did not work here as it did in the recording. The recorded results{files}.")
    if lost := [path for path in workspace.not_restored if has_failed or not _no_clone_has(path)]:
        remarks.append(
            f"Not as in the recording: {_some(lost)}. The snapshot is missing, damaged or leaves that out, "
            "and git does not have it."
        )
    if has_failed and workspace.edited:
        remarks.append(f"Not put back, because you have edited it since the recording: {_some(workspace.edited)}.")
    return remarks


def _no_clone_has(path: str) -> bool:
    return path.rpartition("/")[2] == GIT_FOLDER or path.startswith("~/") or os.path.isabs(path)


def _some(paths: Sequence[str]) -> str:
    return some_of([one_line(path) for path in paths])
