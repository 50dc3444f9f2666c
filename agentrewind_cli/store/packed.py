"""A session packed in memory, to be sent to another machine. Like any bundle, it has no vault."""

import contextlib
import io
import tempfile
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from agentrewind_cli.errors import RewindError
from agentrewind_cli.store import bundle
from agentrewind_cli.store.folder import relative_folder
from agentrewind_cli.store.opened_bundle import BundledSession, address
from agentrewind_cli.store.reader import StoredSession


class PackedSession(Struct, frozen=True):
    data: bytes
    address: str
    """The path or URL of the original."""

    @staticmethod
    def of(session: StoredSession) -> "PackedSession":
        bundle.pack(session, out := io.BytesIO())
        return PackedSession(out.getvalue(), address(session))

    def extract(self, path: Path, folder: Path) -> StoredSession:
        """Unpacks it as a session at `path`, whose command runs in `folder`."""
        path.mkdir(parents=True)
        name = bundle.extract(io.BytesIO(self.data), path, self.address, cwd=relative_folder(folder, path))
        return BundledSession(path, Path(self.address), name, self.address)

    @contextlib.contextmanager
    def opened(self, folder: Path) -> Iterator[StoredSession]:
        with tempfile.TemporaryDirectory(prefix="agentrewind-packed-") as scratch:
            yield self.extract(Path(scratch, "session"), folder)


def check_project(folder: Path) -> None:
    if not folder.is_dir():
        raise RewindError(f"The worker has no folder {folder}.", "Give every worker the project at the same path.")
