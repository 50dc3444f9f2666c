"""A session that is read straight from a bundle."""

from pathlib import Path

from agentrewind_cli.session.model import Session
from agentrewind_cli.session.reader import StoredSession


class BundledSession(StoredSession):
    """`path` is a temporary copy of what `bundle` holds."""

    def __init__(self, path: Path, bundle: Path, id: str) -> None:
        super().__init__(path)
        self.bundle = bundle
        self.id = id


def source_path(session: Session) -> Path:
    """The path by which the user can name the session again."""
    return session.bundle if isinstance(session, BundledSession) else session.path
