"""Holds events back while later lines of a log may still add to them."""

from collections import deque
from collections.abc import Iterator

from agentrewind.plugin import Event

_LAG = 48
_MAX_EVENTS = 5000
_MAX_BYTES = 12 << 20


class Backlog:
    """A queue whose events can be found by key and changed, until they leave it in their original order.

    Every event stays for a while, because logs repeat and interleave their records. An `awaited` event stays longer.
    But it leaves in the end, so that a call with no result does not keep the rest of the log in memory.
    """

    def __init__(self) -> None:
        self._queue: deque[tuple[Event, str, Event | None, int]] = deque()
        self._bytes_read = 0
        self.held: dict[str, Event] = {}
        self.awaited: set[str] = set()

    def add(self, event: Event, key: str = "", parent: Event | None = None) -> None:
        """An event with a key is awaited until the key is taken out of `awaited`."""
        self._queue.append((event, key, parent, self._bytes_read))
        if key:
            self.held[key] = event
            self.awaited.add(key)

    def _pop(self) -> Event:
        event, key, parent, _ = self._queue.popleft()
        if key:
            self.held.pop(key, None)
            self.awaited.discard(key)
        if parent is not None:
            event.parent = parent.began
        return event

    def due(self, size: int) -> list[Event]:
        """Notes that `size` more bytes of the log were read, and returns the events that leave the queue now."""
        self._bytes_read += size
        queue = self._queue
        leaving = []
        far = self._bytes_read - _MAX_BYTES
        while queue and (len(queue) > _LAG or queue[0][3] < far):
            _, key, _, position = queue[0]
            if key in self.awaited and not (position < far and len(queue) > _LAG) and len(queue) <= _MAX_EVENTS:
                break
            leaving.append(self._pop())
        return leaving

    def rest(self) -> Iterator[Event]:
        while self._queue:
            yield self._pop()
