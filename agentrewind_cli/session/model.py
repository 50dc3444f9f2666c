"""The one session model that every command reads."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from agentrewind_cli.session.events import Event
from agentrewind_cli.session.meta import Meta


class Session(ABC):
    """A recording, or a log that a loader reads."""

    def __init__(self, id: str, path: Path, meta: Meta) -> None:
        self.id = id
        self.path = path
        self.meta = meta
        self.skipped: Counter[str] = Counter()
        """Counts the records that the last pass over `events` could not use, by reason."""

    @abstractmethod
    def events(self) -> Iterator[Event]:
        """Every event in order of beginning. Each call starts again; a log is read as it is consumed."""

    def blob(self, name: str) -> bytes:
        """A blob that `meta` names."""
        raise KeyError(name)

    def stream(self) -> Iterator[Event]:
        """The same events, for a caller that does not keep them in memory."""
        return self.events()
