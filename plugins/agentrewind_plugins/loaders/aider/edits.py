"""The edits that a reply proposes for one file, in any of Aider's edit formats."""

import re

from agentrewind.plugin import FileChange
from agentrewind_plugins.loaders.calls import hunks

_BLOCK = re.compile(r"^<{5,9} SEARCH>? *\n(.*?)^={5,9} *\n(.*?)^>{5,9} REPLACE *$", re.MULTILINE | re.DOTALL)
_FENCE = re.compile(r"`{3,}|</?(?:source|code|pre|codeblock|sourcecode)>")


def change_of(reply: str, path: str, applied: list[str], is_new: bool) -> FileChange:
    """`applied` names every file that the reply changed."""
    reply += "\n"
    if edits := _replacements(reply, path, applied):
        if is_new and not any(old for old, _, _ in edits):
            return FileChange(path=path, action="create", after="".join(new for _, new, _ in edits))
        return FileChange(path=path, action="create" if is_new else "edit", edits=edits)
    if diff := _diff(reply, path):
        return FileChange(path=path, action="create" if is_new else "edit", diff=diff)
    after = _listing(reply, path)
    if is_new:
        return FileChange(path=path, action="create", after=after)
    return FileChange(path=path, action="edit" if after is None else "write", after=after)


def reversal(change: FileChange) -> FileChange:
    """Returns what `/undo` does to a file that had this change."""
    if change.action == "create":
        return FileChange(path=change.path, action="delete", before=change.after)
    edits = [(new, old, every) for old, new, every in reversed(change.edits)]
    diff = change.diff and re.sub(r"(?m)^[+-]", lambda sign: "+" if sign[0] == "-" else "-", change.diff)
    return FileChange(path=change.path, action=change.action, before=change.after, edits=edits, diff=diff)


def _names(line: str, path: str) -> bool:
    """Returns whether the line names the file. Models add Markdown to a path, and sometimes give only its end."""
    name = line.strip().strip("#*`: ").replace("\\_", "_").removeprefix("./")
    return bool(name) and f"/{path}".replace("\\", "/").endswith(f"/{name}".replace("\\", "/"))


def _replacements(reply: str, path: str, applied: list[str]) -> list[tuple[str, str, bool]]:
    """A block belongs to the file named in the lines above it, else to the file of the block before."""
    edits = []
    owner = applied[0]
    position = 0
    for block in _BLOCK.finditer(reply):
        above = reply[position : block.start()].splitlines()[-3:]
        named = [name for line in reversed(above) for name in sorted(applied, key=len) if _names(line, name)]
        if named:
            owner = named[0]
        elif any(re.fullmatch(r"[\w./\\-]+\.\w+", line.strip()) for line in above):
            owner = ""  # The block is for a file that was not changed.
        position = block.end()
        if owner == path:
            edits.append((block[1], block[2], False))
    return edits


def _diff(reply: str, path: str) -> str:
    sections = re.findall(
        r"^--- .*\n\+\+\+ (?:b/)?(.*)\n((?:(?!--- .*\n\+\+\+ )[ +@\\-].*\n|\n)+)", reply, re.MULTILINE
    )
    body = "".join(hunks(section) or "" for name, section in sections if _names(name, path))
    return re.sub(r"(?m)^@@.*", "@@", body)  # The model invents the line numbers, so they are dropped.


def _listing(reply: str, path: str) -> str | None:
    lines = reply.split("\n")
    for start in reversed(range(1, len(lines))):
        if (fence := _FENCE.match(lines[start])) and _names(lines[start - 1], path):
            closing = fence[0] if fence[0].startswith("`") else fence[0].replace("<", "</")
            end = next((end for end in range(start + 1, len(lines)) if lines[end].startswith(closing)), None)
            if end is not None:
                return "".join(f"{line}\n" for line in lines[start + 1 : end])
    return None
