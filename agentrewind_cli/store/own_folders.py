"""Where agentrewind keeps things. A hook needs this, and has no time to import what reads a session."""

from pathlib import Path

STORE_NAME = ".rewind"


def store_of(session: Path) -> Path:
    parent = session.parent
    if parent.name == "regressions":
        return parent.parent
    return parent.parents[1] if parent.parent.name == "searches" else parent


def state_folder() -> Path:
    import platformdirs

    return platformdirs.user_state_path("agentrewind", appauthor=False)
