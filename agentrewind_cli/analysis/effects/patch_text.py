"""The `*** Begin Patch` format of the `apply_patch` tool."""

import re

from agentrewind_cli.patterns import lazy_pattern
from agentrewind_cli.session.events import FileChange

_SECTION = lazy_pattern(r"^\*\*\* (Add|Update|Delete) File: (.+)\n?", re.MULTILINE)
_NUMBERS = lazy_pattern(r"^@@ -\d.*")
"""The tool ignores line numbers, so those that a model wrote are often wrong."""
_MOVE = "*** Move to: "


def patch_changes(patch: str) -> list[FileChange]:
    """One change for each file that the patch names."""
    parts = _SECTION.split(patch)
    return [_change(*parts[start : start + 3]) for start in range(1, len(parts), 3)]


def _change(verb: str, name: str, body: str) -> FileChange:
    path, lines = name.strip(), body.partition("*** End Patch")[0].removesuffix("\n").split("\n")
    if verb == "Delete":
        return FileChange(path=path, action="delete")
    if verb == "Add":
        return FileChange(path=path, action="create", after="".join(f"{x[1:]}\n" for x in lines if x.startswith("+")))
    moved_to = lines[0].removeprefix(_MOVE).strip() if lines[0].startswith(_MOVE) else None
    hunks = "".join(f"{_NUMBERS.sub('@@', x)}\n" for x in lines if body and not x.startswith("*** "))
    diff = hunks if not hunks or hunks.startswith("@@") else f"@@\n{hunks}"
    return FileChange(path=path, action="edit", diff=diff, moved_to=moved_to)
