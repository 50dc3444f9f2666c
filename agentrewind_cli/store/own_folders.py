"""Where agentrewind keeps things. A hook needs this, and has no time to import what reads a session."""

import os
import sys
from pathlib import Path

STORE_NAME = ".rewind"


def store_of(session: Path) -> Path:
    parent = session.parent
    if parent.name == "regressions":
        return parent.parent
    return parent.parents[1] if parent.parent.name == "searches" else parent


def state_folder() -> Path:
    if sys.platform == "linux" and "XDG_STATE_HOME" not in os.environ:  # The import takes a tenth of a hook's time.
        return Path(os.path.expanduser("~/.local/state/agentrewind"))
    import platformdirs

    return platformdirs.user_state_path("agentrewind", appauthor=False)


def cache_folder() -> Path:
    if sys.platform == "linux" and "XDG_CACHE_HOME" not in os.environ:
        return Path(os.path.expanduser("~/.cache/agentrewind"))
    import platformdirs

    return platformdirs.user_cache_path("agentrewind", appauthor=False)
