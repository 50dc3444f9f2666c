"""Says why no loader knows a file, where its first bytes show the cause."""

import re
from pathlib import Path

from agentrewind_cli.errors import RewindError
from agentrewind_cli.store.decoding import COMPRESSED_STARTS

_CONTAINERS = {
    b"\xfd7zXZ\0": "compressed with xz",
    b"BZh": "compressed with bzip2",
    b"\x04\x22\x4d\x18": "compressed with lz4",
    b"PK\x03\x04": "a zip archive",
    b"7z\xbc\xaf": "a 7z archive",
    **dict.fromkeys(COMPRESSED_STARTS, "compressed twice"),
}
_TAR, _TAR_POSITION = b"ustar", 257


def cause_of(path: Path, head: bytes) -> RewindError | None:
    """`head` is the start of the file, decompressed."""
    if not head.strip():
        return RewindError(f"{path} is empty.", "Give a session, a bundle or a log.")
    container = next((name for start, name in _CONTAINERS.items() if head.startswith(start)), "")
    if container or head.startswith(_TAR, _TAR_POSITION):
        problem = f"{path} is {container or 'a tar archive'}, and not a session, a bundle or a log in a known format."
        return RewindError(problem, "Unpack it, and give the file or the folder.")
    if head.startswith(b"version https://git-lfs"):
        return RewindError(f"{path} is only a pointer to a file in Git LFS.", "Run `git lfs pull`.")
    if _begins_inside_json(head):
        problem = f"{path} looks like JSON whose start is cut off, and the rest is not a log in a known format."
        return RewindError(problem, "A log that is one JSON document can be read only from its start.")
    return None


def _begins_inside_json(head: bytes) -> bool:
    """A whole document closes only the brackets that it has opened."""
    if b"\0" in head or not re.search(rb'"\w+": ?["{\[\d]', head):
        return False
    if not head.lstrip().startswith((b"{", b"[")):
        return head.rstrip().endswith((b"}", b"]")) or len(re.findall(rb'"\w+": ?["{\[\d]', head)) > 100
    depth = 0
    for token in re.findall(rb'"(?:[^"\\]|\\.)*+"?|[][{}]', head):
        depth += (token in b"[{") - (token in b"]}")
        if depth < 0:
            return True
    return False
