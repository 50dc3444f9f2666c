"""Plays recorded calls among the notices of JSON-RPC servers, with the ids that the program uses today."""

import asyncio
import re
from collections import defaultdict
from typing import cast

from msgspec.structs import replace

from agentrewind_cli.engine import jsonrpc
from agentrewind_cli.engine.interfaces import Codec, text_frames
from agentrewind_cli.engine.redaction.texts import as_bytes, as_text
from agentrewind_cli.engine.streams import parse_sse
from agentrewind_cli.gateway.http.headers import end_to_end
from agentrewind_cli.gateway.http.server_connection import Responder
from agentrewind_cli.gateway.notices import marks_of
from agentrewind_cli.gateway.playback import await_hang_up, play
from agentrewind_cli.gateway.state import RunState, elapsed_ms
from agentrewind_cli.gateway.stream_marks import StreamMarks, is_event_stream
from agentrewind_cli.session.body import Body
from agentrewind_cli.session.events import HttpCall, Request, Response


class RpcPlayback:
    def __init__(self, run: RunState) -> None:
        self._run = run
        self._sessions: defaultdict[tuple[str, str], jsonrpc.Renumbering] = defaultdict(jsonrpc.Renumbering)
        """An answer may come on another stream of the session than the one that asked for it."""

    async def play(self, call: HttpCall, recorded: HttpCall, codec: Codec | None, responder: Responder) -> None:
        """Takes any call. One that is not JSON-RPC only waits for the notices that came before its end."""
        run, response = self._run, recorded.response
        ids = None if codec else self._ids_for(call, recorded)
        if ids and response and _outlasts_other_calls(recorded):
            return await self._play_stream(call, recorded, ids, responder)
        if ids and response:
            recorded = replace(recorded, response=_renumbered(recorded, response, ids))
        try:
            run.notices.passed(*(mark.tick for mark in marks_of(recorded)))
            await run.notices.before_end_of(recorded)
        except asyncio.CancelledError:
            call.end = "client-closed"
            run.end(call, codec)
            run.order.finish(recorded)
            raise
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

    async def _play_stream(
        self, call: HttpCall, recorded: HttpCall, ids: jsonrpc.Renumbering, responder: Responder
    ) -> None:
        run, response = self._run, cast(Response, recorded.response)
        marks = marks_of(recorded)
        waiting = {mark.index: mark for mark in marks}
        run.notices.passed(*(mark.tick for mark in marks if waiting[mark.index] is not mark))
        call.response, call.end, call.error = replace(response, chunks=[]), recorded.end, recorded.error
        own_marks, sent, last = StreamMarks(run, call), [], recorded.began
        try:
            responder.begin(response.status, end_to_end(response.headers.items()), None)
            responder.flush()
            run.order.finish(recorded)  # Other calls wait for its events, and not for its end.
            for index, frame in enumerate(text_frames(response.body.data)):
                if mark := waiting.get(index):
                    await run.notices.turn_of(mark.tick, since=last)
                    if run.plan.speed:
                        await asyncio.sleep((mark.at_ms / run.plan.speed - elapsed_ms(call)) / 1000)
                sent.append(as_bytes(_renumbered_event(frame.text, ids)))
                call.response.chunks.append((len(sent[-1]), round(elapsed_ms(call))))
                own_marks.add(sent[-1:])
                responder.write(sent[-1:])
                responder.flush()
                if mark:
                    run.notices.passed(last := mark.tick)
            if recorded.end in ("client-closed", "unfinished"):
                await await_hang_up(run, recorded)
            else:
                await run.notices.turn_of(recorded.ended, since=last)
        finally:
            call.response.body = Body(b"".join(sent))
            run.notices.passed(*(mark.tick for mark in marks))
            run.end(call)
        if recorded.end == "complete":
            responder.end()
        else:
            responder.drop()


def _outlasts_other_calls(recorded: HttpCall) -> bool:
    """Whether it is a stream whose events must wait for other calls. One that holds only its answer is a plain call."""
    if not (is_event_stream(recorded) and recorded.request and recorded.response):
        return False
    is_listening = recorded.request.method == "GET" and jsonrpc.SESSION_HEADER in recorded.request.headers
    has_more = recorded.request.method == "GET" or recorded.response.body.data.count(jsonrpc.MARK) > 1
    return is_listening or (has_more and bool(marks_of(recorded)))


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
