"""Sends a call upstream, and relays the response as it arrives. A replay never imports this."""

import asyncio
import contextlib
import io
from collections.abc import Callable
from urllib.parse import urljoin, urlsplit

from agentrewind_cli.engine.interfaces import Codec
from agentrewind_cli.gateway.destination import Destination
from agentrewind_cli.gateway.http.client_connection import UpstreamResponse
from agentrewind_cli.gateway.http.encoding import BadBody, ContentDecoder, only_known
from agentrewind_cli.gateway.http.headers import HeaderList, by_name, content_length, end_to_end
from agentrewind_cli.gateway.http.pool import DirectLine, Pool
from agentrewind_cli.gateway.http.server_connection import CLOSES, UNFRAMED, Incoming, Responder
from agentrewind_cli.gateway.routes import Route
from agentrewind_cli.gateway.state import RunState, elapsed_ms
from agentrewind_cli.gateway.stream_marks import StreamMarks
from agentrewind_cli.session.body import Body
from agentrewind_cli.session.events import Ending, Failure, HttpCall, Request, Response
from agentrewind_cli.session.limits import OVER_THE_LIMIT

_TAIL_SIZE = 64 << 10
_END_WAIT_S = 0.02
"""How long a stream's final frame waits for the end of the response, which saves writing the call twice."""


class Upstreams:
    def __init__(self, run: RunState) -> None:
        self._run = run
        self.pool = Pool(run.plan.program.environ)

    async def relay(
        self,
        call: HttpCall,
        request: Request,
        route: Route,
        codec: Codec | None,
        incoming: Incoming,
        to: Responder,
        line: DirectLine | None = None,
    ) -> None:
        """Sends `request`, which is the call's own or a fork's changed one, and passes the response on."""
        run = self._run
        url = route.url(request, run.plan.program.environ)
        prepared = route.prepared(request, url, run.plan.program.environ)
        headers, body = _outgoing(prepared, call.request, incoming)
        transfer = _Transfer(
            run,
            call,
            codec,
            to,
            lambda location: _redirect(location, url, request, incoming),
            is_direct=line is not None,
        )
        run.begin(call)
        try:
            async with (line or self.pool).request(prepared.method, url, headers, body) as answer:
                await transfer.follow(answer)
        except asyncio.CancelledError:
            transfer.record("unfinished" if run.is_stopping else "client-closed")
            raise
        if call.error:
            problem = "cannot be reached" if call.end == "unreachable" else "broke off its response"
            run.say_once(f"{urlsplit(url).netloc.rpartition('@')[2] or route.name} {problem}: {call.error.message}.")

    async def translate(self, call: HttpCall, destination: Destination, codec: Codec, to: Responder) -> None:
        """Sends the call to a provider with another wire format. The answer is translated once it is complete."""
        run = self._run
        run.begin(call)
        try:
            await destination.answer(call, codec, self.pool, run.plan.program.environ)
            await run.live_order.turn_of(call)
        except asyncio.CancelledError:
            call.end = "unfinished" if run.is_stopping else "client-closed"
            raise
        finally:
            run.end(call, codec)
        to.send(call.response) if call.response else to.drop()


def _outgoing(request: Request, original: Request | None, incoming: Incoming) -> tuple[HeaderList, bytes]:
    """The headers and body to send. An unchanged request keeps its spelling, order and compression."""
    if original is not None and request.headers == original.headers and request.body is original.body:
        kept = [(name, value) for name, value in incoming.header_list if not name.lower().startswith("x-agentrewind-")]
        headers, body = end_to_end(kept), incoming.body
    else:
        headers, body = end_to_end(request.headers.items()), request.body.data
    return [(name, only_known(value) if name.lower() == "accept-encoding" else value) for name, value in headers], body


def _redirect(location: str, url: str, request: Request, incoming: Incoming) -> str:
    """A redirect within the route becomes relative, so that it leads through this gateway and a replay's alike."""
    if url.endswith(incoming.target):  # The program knows the real address.
        return location
    try:
        base, target = url.removesuffix(request.path), urljoin(url, location)
    except ValueError:  # The location is not a URL, which is for the program to report.
        return location
    if base == url or not target.startswith(base + "/"):
        return target
    return "./" + "../" * (request.endpoint.count("/") - 1) + target.removeprefix(base + "/")


class _Transfer:
    """Relays one response. Its end is held back until the call is on disk."""

    def __init__(
        self,
        run: RunState,
        call: HttpCall,
        codec: Codec | None,
        responder: Responder,
        redirect: Callable[[str], str],
        *,
        is_direct: bool,
    ) -> None:
        self._is_direct = is_direct
        self._redirect = redirect
        self._run = run
        self._call = call
        self._codec = codec
        self._responder = responder
        self._data = io.BytesIO()  # BytesIO gives its bytes without a copy.
        self._marks = StreamMarks(run, call)
        self._is_final = False
        self._recorded_size = -1
        self._length: int | None = None

    async def follow(self, answer: UpstreamResponse) -> None:
        while not (answer.status or answer.is_over):
            await answer.wait()
        await self._turn()
        if answer.status:
            try:
                await self._follow_body(answer, self._begin(answer))
            except BadBody as error:
                answer.failure = str(error)
        if answer.failure:
            if OVER_THE_LIMIT in answer.failure:
                self._run.fail_at_limit("response", answer.failure)
            self._call.error = Failure(message=answer.failure)
            self.record("upstream-closed" if answer.status else "unreachable")
            self._responder.drop()
        else:
            self.record("complete")
            self._responder.end()

    def record(self, end: Ending) -> None:
        call = self._call
        if self._is_final and end in ("client-closed", "unfinished"):
            end = "complete"  # Clients hang up after the final frame.
        if (self._data.tell(), end) == (self._recorded_size, call.end):
            return
        call.end, self._recorded_size = end, self._data.tell()
        if call.response:
            call.response.body = Body(self._data.getvalue())
            if self._length is not None and self._length != self._recorded_size:
                call.response.headers["content-length"] = str(self._length)
        self._run.end(call, self._codec)

    def _begin(self, answer: UpstreamResponse) -> ContentDecoder:
        decoder = ContentDecoder(answer.headers.get("content-encoding", ""))
        headers = end_to_end(answer.header_list)
        if 300 <= answer.status < 400:
            headers = [(name, self._redirect(to) if name.lower() == "location" else to) for name, to in headers]
        if decoder.decodes:
            headers = [(name, value) for name, value in headers if name.lower() != "content-encoding"]
        else:
            self._length = content_length(answer.headers)
        if self._is_direct and answer.closes:
            self._call.extra = {**self._call.extra, CLOSES: True if answer.is_framed else UNFRAMED}
            self._responder.close_afterwards(is_framed=answer.is_framed)
        head_ms = round(elapsed_ms(self._call))
        self._call.response = Response(status=answer.status, headers=by_name(headers), head_ms=head_ms)
        self._responder.begin(answer.status, headers, self._length, answer.reason)
        return decoder

    async def _follow_body(self, answer: UpstreamResponse, decoder: ContentDecoder) -> None:
        is_head = True
        while True:
            was_empty = not self._data.tell()
            is_new = self._take(answer, decoder)
            is_whole = answer.is_over and self._length is not None
            if (is_head or (was_empty and is_new)) and not is_whole:
                self._run.note_opening(self._call, has_chunk=is_new)
            if is_new and self._length is None and self._ends_in_final_frame():
                self._is_final = True
                self._responder.flush(holding=1)  # The program reads these while the call is written.
                if not answer.is_over:
                    await _end_of(answer)
                    await self._turn()
                    self._take(answer, decoder)
                if not answer.is_over:
                    self.record("complete")
            if answer.is_over:
                return
            self._responder.flush()
            is_head = False
            await answer.wait()
            if answer.is_over or not self._data.tell():
                await self._turn()

    async def _turn(self) -> None:
        """Comes before the head, the first chunk and the end. A call that is cancelled here is stored without them."""
        await self._run.live_order.turn_of(self._call)

    def _take(self, answer: UpstreamResponse, decoder: ContentDecoder) -> bool:
        arrived, answer.chunks = answer.chunks, []
        now_ms = round(elapsed_ms(self._call))
        chunks = [chunk for chunk in map(decoder.feed, arrived) if chunk]
        self._data.writelines(chunks)
        self._marks.add(chunks)
        if self._call.response and self._length is None:
            self._call.response.chunks += [(len(chunk), now_ms) for chunk in chunks]
        self._responder.write(chunks)
        return bool(chunks)

    def _ends_in_final_frame(self) -> bool:
        try:
            return self._codec is not None and self._codec.is_final(bytes(self._data.getbuffer()[-_TAIL_SIZE:]))
        except Exception:  # A codec's fault must not change the run.
            return False


async def _end_of(answer: UpstreamResponse) -> None:
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(_END_WAIT_S):
            while not answer.is_over:
                await answer.wait()
