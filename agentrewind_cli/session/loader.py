"""The interface of a loader, which reads another tool's files as sessions."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path

from agentrewind_cli.session.events import ROOT_LANE, Event, JsonStruct, Message
from agentrewind_cli.session.meta import Meta
from agentrewind_cli.session.model import Session

HEAD_SIZE = 256 * 1024


class LoadedSession(Session):
    """A session that is read from another tool's file. `read` yields its events, and counts what it skips.

    Each event gets its step, its turn and its `began` when it is yielded. So a loader can use the `began` of an
    earlier event as the `parent` of a later one.
    """

    is_subagent = False
    """A sub-agent is not listed among the sessions of a folder."""
    started_by = ""
    """The id of a sub-agent's parent, if that is known."""

    def __init__(self, id: str, path: Path, meta: Meta, read: Callable[[Counter[str]], Iterable[Event]]) -> None:
        meta.origin = "log"
        meta.foreign = True
        meta.finished = True
        super().__init__(id, path, meta)
        self._read = read

    def events(self) -> Iterator[Event]:
        self.skipped.clear()
        step, turn = -1, 0
        for position, event in enumerate(self._read(self.skipped)):
            step += event.numbered
            if isinstance(event, Message) and event.role == "user":
                turn += event.parent is None and event.lane == ROOT_LANE
            event.step = step
            event.began = 2 * position
            event.ended = 2 * position + 1
            event.turn = turn or None
            yield event


class LogEntry(JsonStruct, kw_only=True):
    """One session that a tool has left on this machine."""

    id: str
    path: Path
    modified: float
    """The time of the last change, in Unix milliseconds."""
    title: str = ""
    project: str = ""
    is_subagent: bool = False
    """A sub-agent whose parent's log is missing is not listed, but it is in the totals and can be opened by its id."""

    def __post_init__(self) -> None:
        # The entries of all loaders are sorted together, so a wrong type must fail here, inside its own loader.
        if not (isinstance(self.id, str) and isinstance(self.modified, int | float)):
            raise TypeError("A LogEntry needs a string as its `id`, and a number as `modified`.")


class Loader(ABC):
    """Reads one tool's files. It never writes to them."""

    name: str

    @abstractmethod
    def recognises(self, path: Path, head: bytes) -> bool:
        """Decides by the content. `head` is the decompressed start of the file, or empty for a folder."""

    @abstractmethod
    def load(self, path: Path, *, subagents: bool = True) -> Iterable[LoadedSession]:
        """Returns the file's sessions. If `subagents` is false, the events of sub-agents are not added to them."""

    def discover(self, home: Path, environ: Mapping[str, str], platform: str) -> Iterable[LogEntry]:
        """Returns the tool's logs in their usual places. `platform` is a value of `sys.platform`."""
        return ()
