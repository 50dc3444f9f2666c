"""A session that is read straight from a bundle."""

import shutil
from pathlib import Path

from agentrewind_cli.session.model import Session
from agentrewind_cli.store.reader import StoredSession
from agentrewind_cli.store.remote import address_of


class BundledSession(StoredSession):
    """`path` is a copy of what `bundle` holds, alone in a temporary folder."""

    def __init__(self, path: Path, bundle: Path, id: str, address: str = "") -> None:
        super().__init__(path)
        self.bundle = bundle
        self.id = id
        self.address = address or address_of(bundle)

    def discard(self) -> None:
        """Remove the copy now, and not when the process ends."""
        shutil.rmtree(self.path.parent, ignore_errors=True)


def source_path(session: Session) -> Path:
    """The file or folder from which the session can be opened again."""
    return session.bundle if isinstance(session, BundledSession) else session.path


def address(session: Session) -> str:
    """The path or URL by which the user can name the session again."""
    return session.address if isinstance(session, BundledSession) else address_of(session.path)
