"""Gives a recorded response to the program."""

from itertools import accumulate

from agentrewind_cli.engine.drift import Drift
from agentrewind_cli.engine.interfaces import Codec, text_frames
from agentrewind_cli.gateway.http.headers import content_length, end_to_end
from agentrewind_cli.gateway.http.server_connection import Responder
from agentrewind_cli.gateway.loop import sleep
from agentrewind_cli.gateway.ordering import Moment, moments_of
from agentrewind_cli.gateway.state import RunState, elapsed_ms
from agentrewind_cli.session.events import Event, HttpCall, Response

_CUT_SHORT = ("client-closed", "unfinished")
_HANG_UP_MARGIN_S = 5
_INTERRUPTED_WAIT_S = 2


async def play(run: RunState, call: HttpCall, recorded: HttpCall, codec: Codec | None, responder: Responder) -> None:
    """Answers the program's `call`, which has begun, with the `recorded` response, and ends it in the same way."""
    call.response, call.end, call.error = recorded.response, recorded.end, recorded.error
    call.override = call.override or recorded.override
    try:
        await _Playback(run, call, recorded, codec, responder).send()
        if recorded.end in _CUT_SHORT:
            responder.flush()
            await await_hang_up(run, recorded)
    finally:
        run.end(call, codec)
        run.order.finish(recorded)
    if recorded.end == "complete" and recorded.response:
        responder.end()
    else:
        responder.drop()


class _Playback:
    """Sends one response, each part in its turn."""

    def __init__(
        self, run: RunState, call: HttpCall, recorded: HttpCall, codec: Codec | None, responder: Responder
    ) -> None:
        self._run = run
        self._call = call
        self._recorded = recorded
        self._responder = responder
        *self._openings, self._end = moments_of(recorded)
        self._chunks = _timed_chunks(recorded.response, codec) if recorded.response else []
        self._last = [] if recorded.end in _CUT_SHORT or not self._chunks else [self._chunks.pop()[0]]
        """The chunk that tells the program that the call is over."""

    async def send(self) -> None:
        """The last chunk is written but not flushed."""
        recorded, order = self._recorded, self._run.order
        response = recorded.response
        # Many clients return as soon as they have the head, so an answer that came in one piece waits as a whole.
        is_whole = response and not response.chunks and not self._openings and recorded.end == "complete"
        if response and not is_whole:
            await self._open(response)
            await self._write(self._ahead_of_rivals())
        if recorded.end in _CUT_SHORT and not self._chunks:
            return
        if order.waits_until_ms(self._end) is not None:
            self._responder.flush()
        await order.wait_for(self._end)
        await self._write(len(self._chunks))
        if recorded.end not in _CUT_SHORT:
            await self._pace(recorded.duration_ms or 0)
        if response and is_whole:
            self._begin(response)
        self._responder.write(self._last)

    async def _open(self, response: Response) -> None:
        await self._pace(response.head_ms)
        if not self._openings:
            return self._begin(response)
        head, *first_chunk = self._openings
        await self._run.order.wait_for(head)
        self._begin(response)
        if not first_chunk or first_chunk[0].tick != head.tick:
            self._come(head, has_chunk=False)
        for moment in first_chunk:
            await self._run.order.wait_for(moment)
            await self._write(1)
            self._come(moment, has_chunk=True)

    def _begin(self, response: Response) -> None:
        length = _length(self._call, self._recorded, response)
        self._responder.begin(response.status, end_to_end(response.headers.items()), length)

    def _come(self, moment: Moment, *, has_chunk: bool) -> None:
        self._run.note_opening(self._call, has_chunk=has_chunk)
        self._run.order.come(moment)
        self._responder.flush()

    def _ahead_of_rivals(self) -> int:
        """How many chunks must not wait for the call's turn to end, because they may have started one of its rivals."""
        until_ms = self._run.order.waits_until_ms(self._end)
        # A call that a fork took from its parent has the times of its chunks from there.
        if until_ms is None or self._recorded.provenance != "live":
            return len(self._chunks)
        return sum((self._recorded.time or 0) + at_ms <= until_ms + 1 for _, at_ms in self._chunks)

    async def _write(self, count: int) -> None:
        chunks, self._chunks = self._chunks[:count], self._chunks[count:]
        if not self._run.plan.speed:
            return self._responder.write([chunk for chunk, _ in chunks])
        for chunk, at_ms in chunks:
            await self._pace(at_ms)
            self._responder.write([chunk])

    async def _pace(self, at_ms: float) -> None:
        if (speed := self._run.plan.speed) and (wait_ms := at_ms / speed - elapsed_ms(self._call)) > 0:
            self._responder.flush()
            await sleep(wait_ms / 1000)


def _length(call: HttpCall, recorded: HttpCall, response: Response) -> int | None:
    announced, size = content_length(response.headers), len(response.body.data)
    if call.request and call.request.method == "HEAD":
        return announced
    if recorded.end != "complete":
        return announced and max(announced, size + 1)
    return None if response.chunks else size


def _timed_chunks(response: Response, codec: Codec | None) -> list[tuple[bytes, int]]:
    data = response.body.data
    if not response.chunks or not data:
        return [(data, response.head_ms)]
    sizes, times = zip(*response.chunks, strict=True)
    ends = list(accumulate(sizes))
    if ends[-1] == len(data):
        return [(data[start:end], at_ms) for start, end, at_ms in zip([0, *ends], ends, times, strict=False)]
    # A secret or a masked value has another length now, so the recorded cuts would fall anywhere.
    try:
        frames = [codec.join([frame]) for frame in codec.split(data, response.headers)] if codec else []
    except Exception:  # The stream is still served whole.
        frames = []
    if b"".join(frames) != data:
        frames = [frame.text.encode("utf-8", "surrogateescape") for frame in text_frames(data)]
    return [(frame, times[((index + 1) * len(times) - 1) // len(frames)]) for index, frame in enumerate(frames)]


async def await_hang_up(run: RunState, recorded: Event) -> Drift:
    """Waits for the program to hang up, which cancels this task. If it does not, it wants more than was recorded."""
    status = run.plan.source.session.meta.exit_status if run.plan.source else None
    was_interrupted = status is not None and status > 128
    wait_s = _INTERRUPTED_WAIT_S if was_interrupted else (recorded.duration_ms or 0) / 1000 + _HANG_UP_MARGIN_S
    await sleep(wait_s)
    while run.was_held(wait_s):
        await sleep(wait_s)
    message = "The recording ends in the middle of this call, but the program waited for the rest."
    drift = Drift(kind="overrun", step=recorded.step, site=recorded.site, message=message)
    run.plan.policy.note(drift)
    return drift
