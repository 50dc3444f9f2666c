"""Plays recorded calls among the notices of JSON-RPC servers, with the ids that the program uses today."""

import asyncio
import contextlib
import re
from collections import defaultdict
from typing import cast

from msgspec.structs import replace

from agentrewind_cli.engine import jsonrpc
from agentrewind_cli.engine.interfaces import Codec, text_frames
from agentrewind_cli.engine.redaction.texts import as_bytes, as_text
from agentrewind_cli.engine.streams import parse_sse
from agentrewind_cli.gateway.cancellations import Cancellations
from agentrewind_cli.gateway.http.headers import end_to_end
from agentrewind_cli.gateway.http.server_connection import Responder
from agentrewind_cli.gateway.loop import sleep
from agentrewind_cli.gateway.notices import is_event_stream, is_standing_stream, marks_of
from agentrewind_cli.gateway.ordering import Moment, moments_of
from agentrewind_cli.gateway.playback import await_hang_up, play
from agentrewind_cli.gateway.source import Source
from agentrewind_cli.gateway.state import RunState, elapsed_ms
from agentrewind_cli.gateway.stream_marks import StreamMarks
from agentrewind_cli.session.body import Body
from agentrewind_cli.session.events import HttpCall, Request, Response

_AFTER_DRIFT_S = 5
_NO_REQUEST = object()


class RpcPlayback:
    def __init__(self, run: RunState) -> None:
        self._run = run
        self._cancellations = Cancellations(run)
        self._sessions: defaultdict[tuple[str, str], jsonrpc.Renumbering] = defaultdict(jsonrpc.Renumbering)
        """An answer may come on another stream of the session than the one that asked for it."""

    async def play(self, call: HttpCall, recorded: HttpCall, codec: Codec | None, responder: Responder) -> None:
        """Takes any call. One that is not JSON-RPC only waits for the notices that came before its end."""
        run, response = self._run, recorded.response
        self._cancellations.see(call)
        ids = None if codec else self._ids_for(call, recorded)
        if ids and response and _outlasts_other_calls(recorded):
            return await _Stream(run, call, recorded, ids, responder, self._cancellations).play()
        if ids and response:
            recorded = replace(recorded, response=_renumbered(recorded, response, ids))
        first = _first_moment(recorded)

        async def wait_for(moment: Moment) -> None:
            await self._cancellations.before(moment.tick, call, recorded)
            await run.notices.before(moment)

        async def gate(moment: Moment) -> None:
            if moment.tick != first.tick:
                responder.flush()
                await wait_for(moment)

        try:
            run.notices.passed(*(mark.tick for mark in marks_of(recorded)))
            # The head must not wait for later notices, since these may come from calls that wait for the head.
            await wait_for(first)
        except asyncio.CancelledError:
            call.end = "client-closed"
            run.end(call, codec)
            run.order.finish(recorded)
            raise
        with run.order.gated(recorded, gate):
            await play(run, call, recorded, codec, responder)

    def _ids_for(self, call: HttpCall, recorded: HttpCall) -> jsonrpc.Renumbering | None:
        request, source = recorded.request, self._run.plan.source
        if not (request and call.request and recorded.response and source):
            return None
        data = request.body.data
        asked = jsonrpc.parse(source.matcher.bindings.data(data)) if jsonrpc.MARK in data else []
        is_listening = jsonrpc.SESSION_HEADER in request.headers or jsonrpc.MARK in recorded.response.body.data
        if not asked and not (is_event_stream(recorded) and is_listening):
            return None
        ids = self._sessions[request.route, _session(request, recorded.response)]
        # The ids of a server with no sessions may repeat, so an answer that carries its own ids needs its own pairs.
        own = jsonrpc.Renumbering() if asked else ids
        for each in {ids, own}:
            each.learn(asked, jsonrpc.parse(call.request.body.data))
        return own


class _Stream:
    """A stream whose events wait for other calls."""

    def __init__(
        self,
        run: RunState,
        call: HttpCall,
        recorded: HttpCall,
        ids: jsonrpc.Renumbering,
        responder: Responder,
        cancellations: Cancellations,
    ) -> None:
        self._run = run
        self._call = call
        self._recorded = recorded
        self._ids = ids
        self._cancellations = cancellations
        self._responder = responder
        self._response = call.response = replace(cast(Response, recorded.response), chunks=[])
        call.end, call.error = recorded.end, recorded.error
        self._marks = marks_of(recorded)
        self._own_marks = StreamMarks(run, call)
        self._sent: list[bytes] = []

    async def play(self) -> None:
        run, recorded, responder = self._run, self._recorded, self._responder
        try:
            responder.begin(self._response.status, end_to_end(self._response.headers.items()), None)
            responder.flush()
            run.order.finish(recorded)  # Other calls wait for its events, and not for its end.
            if (rest := await self._send_in_turn()) is not None:
                await self._send_when_caused(rest)
            elif recorded.end in ("client-closed", "unfinished"):
                await await_hang_up(run, recorded)
        finally:
            self._response.body = Body(b"".join(self._sent))
            run.notices.passed(*(mark.tick for mark in self._marks))
            run.end(self._call)
        if recorded.end == "complete":
            responder.end()
        else:
            responder.drop()

    async def _send_in_turn(self) -> list[tuple[str, int]] | None:
        """If the run leaves its recording, returns the events of a standing stream that are left, with their ticks."""
        notices, speed, last = self._run.notices, self._run.plan.speed, self._recorded.began
        is_standing = is_standing_stream(self._recorded)
        # An event that came in several pieces has several marks. The last one counts.
        marks = {mark.index: mark for mark in self._marks}
        notices.passed(*(mark.tick for mark in self._marks if marks[mark.index] is not mark))
        rest = []
        for index, frame in enumerate(text_frames(self._response.body.data)):
            if mark := marks.get(index):
                await self._cancellations.before(mark.tick, self._call, self._recorded)
                await notices.turn_of(mark.tick, since=last)
                last = mark.tick
            if is_standing and notices.is_abandoned:
                rest.append((frame.text, last))
                continue
            if mark and speed:
                await sleep((mark.at_ms / speed - elapsed_ms(self._call)) / 1000)
            self._send(frame.text)
            if mark:
                notices.passed(mark.tick)
        await self._cancellations.before(self._recorded.ended, self._call, self._recorded)
        await notices.turn_of(self._recorded.ended, since=last)
        return rest if is_standing and notices.is_abandoned else None

    async def _send_when_caused(self, events: list[tuple[str, int]]) -> None:
        """Outside the recorded order, an event comes only if the call that probably caused it is served."""
        run, matcher = self._run, cast(Source, self._run.plan.source).matcher
        route = cast(Request, self._recorded.request).route
        calls = (each for each in matcher.events if isinstance(each, HttpCall))
        posts = {
            call.began: jsonrpc.parse(call.request.body.data)
            for call in calls
            if call.request and call.request.route == route
        }
        waiting = [(text, _cause(text, tick, posts)) for text, tick in events]
        # After a drift, a client may wait for an event that will never come.
        limit_s = _AFTER_DRIFT_S if run.plan.policy.forked_at is None else None
        self._call.end = "client-closed"
        with contextlib.suppress(TimeoutError):
            while True:
                for text, cause in waiting:
                    if cause not in matcher.unused:
                        self._send(text)
                waiting = [(text, cause) for text, cause in waiting if cause in matcher.unused]
                await asyncio.wait_for(run.notices.moved.wait(), limit_s)

    def _send(self, event: str) -> None:
        self._sent.append(data := as_bytes(_renumbered_event(event, self._ids)))
        self._response.chunks.append((len(data), round(elapsed_ms(self._call))))
        self._own_marks.add([data])
        self._responder.write([data])
        self._responder.flush()


def _cause(event: str, tick: int, posts: dict[int, list[jsonrpc.RpcMessage]]) -> int | None:
    """The `began` of the call that an event answers or of its cancellation, or else of the last call before it."""
    messages = (message for each in parse_sse(as_bytes(event)) for message in jsonrpc.parse(each.data))
    answered = [message["id"] for message in messages if "method" not in message]
    earlier = (
        began
        for began, asked in posts.items()
        if began < tick and (not answered or any(_request_in(each) in answered for each in asked))
    )
    return max(earlier, default=None)


def _request_in(message: jsonrpc.RpcMessage) -> object:
    """The id of the request that a client's message makes or cancels."""
    if message.get("method") == jsonrpc.CANCELLED:
        return jsonrpc.params_of(message).get("requestId")
    return message.get("id") if "method" in message else _NO_REQUEST


def _first_moment(recorded: HttpCall) -> Moment:
    """The moment before which nothing of the answer is sent."""
    first, *later = moments_of(recorded)
    is_streamed = recorded.response is not None and bool(recorded.response.chunks)
    if is_streamed and not later and recorded.end == "complete":  # Its head came before any other call began.
        return Moment(recorded.began, recorded.time or 0, recorded)
    return first


def _outlasts_other_calls(recorded: HttpCall) -> bool:
    """A stream that holds only its answer is played as any other call is."""
    has_notices = recorded.response is not None and recorded.response.body.data.count(jsonrpc.MARK) > 1
    return is_standing_stream(recorded) or (has_notices and bool(marks_of(recorded)))


def _session(request: Request, response: Response) -> str:
    """MCP's first HTTP transport has the session in the query, which its stream announces as the `endpoint`."""
    events = parse_sse(response.body.data) if request.method == "GET" else ()
    path = next((event.data for event in events if event.name == "endpoint"), request.path)
    return request.headers.get(jsonrpc.SESSION_HEADER) or path.partition("?")[2]


def _renumbered(recorded: HttpCall, response: Response, ids: jsonrpc.Renumbering) -> Response:
    data = response.body.data
    if is_event_stream(recorded):
        text = "".join(_renumbered_event(frame.text, ids) for frame in text_frames(data))
    else:
        text = ids.apply(as_text(data))
    return replace(response, body=Body(as_bytes(text)))


def _renumbered_event(frame: str, ids: jsonrpc.Renumbering) -> str:
    event = next(parse_sse(as_bytes(frame)), None)
    if event is None or (data := ids.apply(event.data)) == event.data:
        return frame
    lines = iter([data])  # The data may have had several lines. The first now holds all of it.
    return re.sub(
        r"(?<![^\r\n])(data: ?)[^\r\n]*(\r\n|\n|\r|\Z)",
        lambda line: f"{line[1]}{new}{line[2]}" if (new := next(lines, "")) else "",
        frame,
    )
