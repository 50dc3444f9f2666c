"""What a server sent after a request was cancelled is played only when the program has cancelled it again."""

import asyncio
from collections import defaultdict
from collections.abc import Iterator, Sequence

from agentrewind_cli.engine import jsonrpc
from agentrewind_cli.gateway.playback import await_hang_up
from agentrewind_cli.gateway.state import RunState
from agentrewind_cli.session.events import Event, HttpCall

_RequestKey = tuple[str, str, str, str]
"""The route, the path and the session of a request, and its id."""
_CANCELLED = jsonrpc.CANCELLED.rpartition("/")[2].encode()


class Cancellations:
    def __init__(self, run: RunState) -> None:
        self._run = run
        self._recorded = _by_request(run.plan.source.events if run.plan.source else [])
        self._live: defaultdict[_RequestKey, asyncio.Event] = defaultdict(asyncio.Event)
        self._overrun: set[int] = set()

    def see(self, call: HttpCall) -> None:
        """Takes each call of the program that is served."""
        if not self._recorded:
            return
        for key in _asked_by(call):  # Without sessions, each client counts its ids from the start.
            self._live[key].clear()
        for key in _cancelled_by(call):
            self._live[key].set()

    async def before(self, tick: int, call: HttpCall, recorded: HttpCall) -> None:
        """Waits for the program to cancel its `call`, if the `recorded` one had been cancelled by this tick."""
        if not (self._recorded and recorded.response and recorded.response.body.data):
            return
        for old, new in zip(_asked_by(recorded), _asked_by(call), strict=False):
            was_cancelled = any(recorded.began < each < tick for each in self._recorded.get(old, ()))
            if was_cancelled and not self._live[new].is_set() and recorded.began not in self._overrun:
                await self._wait(self._live[new], recorded)

    async def _wait(self, cancelled: asyncio.Event, recorded: HttpCall) -> None:
        waits = [asyncio.ensure_future(each) for each in (cancelled.wait(), await_hang_up(self._run, recorded))]
        try:
            await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for wait in waits:
                wait.cancel()
        if not cancelled.is_set():
            self._overrun.add(recorded.began)


def _by_request(events: Sequence[Event]) -> dict[_RequestKey, list[int]]:
    """The ticks at which each request was cancelled."""
    ticks: dict[_RequestKey, list[int]] = {}
    for event in events:
        for key in _cancelled_by(event) if isinstance(event, HttpCall) else ():
            ticks.setdefault(key, []).append(event.began)
    return ticks


def _asked_by(call: HttpCall) -> Iterator[_RequestKey]:
    return (_key(call, message["id"]) for message in _messages(call, jsonrpc.MARK) if jsonrpc.is_request(message))


def _cancelled_by(call: HttpCall) -> Iterator[_RequestKey]:
    notices = (message for message in _messages(call, _CANCELLED) if message.get("method") == jsonrpc.CANCELLED)
    return (_key(call, jsonrpc.params_of(notice).get("requestId")) for notice in notices)


def _messages(call: HttpCall, mark: bytes) -> list[jsonrpc.RpcMessage]:
    data = call.request.body.data if call.request and not call.codec else b""
    return jsonrpc.parse(data) if mark in data else []


def _key(call: HttpCall, id: object) -> _RequestKey:
    assert call.request
    return call.request.route, call.request.path, call.request.headers.get(jsonrpc.SESSION_HEADER, ""), repr(id)
