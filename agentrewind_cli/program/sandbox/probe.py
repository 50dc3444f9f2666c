"""Finds out whether this machine can run a sandbox."""


def why_no_sandbox() -> str:
    """Returns the reason why no sandbox can run here, or nothing if one can."""
    return "the sandbox is not built"


def has_overlays() -> bool:
    """Whether the sandbox can show a real folder so that writes to it work, and then vanish."""
    return False
