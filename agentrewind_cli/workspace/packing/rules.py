"""What a bundle's workspace may hold. `pack` leaves out the rest, and `unpack` refuses it."""

from agentrewind_cli.session.journal import GIT_FOLDER


def is_git_path(path: str) -> bool:
    """Some file systems ignore case."""
    return GIT_FOLDER in path.lower().split("/")


def leads_outside(link: str, target: bytes) -> bool:
    """Whether the link at this relative path may leave the workspace. After a name, `..` may follow another link."""
    parts = [part for part in target.replace(b"\\", b"/").split(b"/") if part not in (b"", b".")]
    ups = parts.count(b"..")
    is_relative = target[:1] not in (b"", b"/", b"\\") and target[1:2] != b":" and b"\0" not in target
    return not is_relative or b".." in parts[ups:] or ups > link.count("/")
