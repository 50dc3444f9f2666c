"""OpenCode records how files changed in each turn and step. This gives each change to the call that made it."""

import re
from typing import NamedTuple

from agentrewind.plugin import FileChange, ToolCall, as_text
from agentrewind_plugins.loaders.calls import hunks, within
from agentrewind_plugins.values import Json, maybe_text

_WHOLE_FILE = re.compile(r"@@ -[01](,\d+)? \+[01](,\d+)? @@")


class Step(NamedTuple):
    """One reply's calls, and the files that OpenCode saw change while they ran. That list misses moved files."""

    calls: list[ToolCall]
    files: list[str]


def apply_turn_diffs(diffs: list[Json], steps: list[Step], root: str) -> None:
    for diff in diffs:
        path = within(root, as_text(diff, "file"))
        before, after = _contents(diff)
        if (before or after) and (changes := _changes_to(path, steps)):
            first, last = changes[0], changes[-1]
            if diff.get("status") == "added":
                first.action = "create"
            elif first.before is None:
                first.before = before
            if diff.get("status") == "deleted":
                last.action = "delete" if last.action != "create" else last.action
            elif last.after is None:
                last.after = after


def _changes_to(path: str, steps: list[Step]) -> list[FileChange]:
    """Returns the turn's changes to a file, in order. If only a shell command can have made one, that call gets it."""
    found = []
    name = path.rpartition("/")[2]
    for step in steps:
        own = [change for call in step.calls for change in call.changes if _is_change(change, call, path)]
        shell = [call for call in step.calls if call.command and call.outcome != "refused"]
        naming = [call for call in shell if name in (call.command or "")]
        is_moved = step.files and any(re.search(r"\bmv\b", call.command or "") for call in naming)
        if not own and shell and (path in step.files or is_moved):
            own = [FileChange(path=path, action="write")]
            (naming or shell)[0].changes += own
        found += own
    return found


def _is_change(change: FileChange, call: ToolCall, path: str) -> bool:
    named = within(call.cwd or "", change.path)
    return change.action != "read" and not change.moved_to and named.replace("\\", "/") == path.replace("\\", "/")


def _contents(diff: Json) -> tuple[str | None, str | None]:
    """Returns the whole file before and after. OpenCode's patches have the whole file as their context."""
    if "patch" not in diff:
        return maybe_text(diff.get("before")), maybe_text(diff.get("after"))
    header, *lines = (hunks(as_text(diff["patch"])) or "").split("\n")
    if not _WHOLE_FILE.match(header) or any(line.startswith("@@") for line in lines):
        return None, None
    return _side(lines, " -"), _side(lines, " +")


def _side(lines: list[str], marks: str) -> str:
    endings = ["" if following.startswith("\\") else "\n" for following in [*lines[1:], ""]]
    return "".join(line[1:] + ending for line, ending in zip(lines, endings, strict=False) if line and line[0] in marks)
