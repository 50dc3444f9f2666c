"""Notes when the events of a JSON-RPC stream came, relative to the run's other calls."""

from agentrewind_cli.engine.jsonrpc import MARK
from agentrewind_cli.gateway.notices import is_event_stream
from agentrewind_cli.gateway.state import RunState
from agentrewind_cli.patterns import lazy_pattern
from agentrewind_cli.session.events import HttpCall

_BLANK_LINE = lazy_pattern(rb"\r\n\r\n|\n\n|\r\r")
_OVERLAP = len(MARK)


class StreamMarks:
    def __init__(self, run: RunState, call: HttpCall) -> None:
        self._run = run
        self._call = call
        self._events = 0
        self._tail = b""
        self._is_rpc = False
        self._tick: int | None = None

    def add(self, chunks: list[bytes]) -> None:
        if not chunks or not is_event_stream(self._call):
            return
        data = b"".join([self._tail, *chunks])
        self._is_rpc = self._is_rpc or MARK in data
        if self._is_rpc and self._run.has_moved_since(self._call.began if self._tick is None else self._tick):
            self._tick = self._run.mark_sent(self._call, self._events)
        *whole, rest = _BLANK_LINE.split(data)
        self._events += len(whole)
        self._tail = rest[-_OVERLAP:]
