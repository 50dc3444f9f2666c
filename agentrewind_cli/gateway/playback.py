"""Gives a recorded response to the program."""

from itertools import accumulate

from agentrewind_cli.engine.drift import Drift
from agentrewind_cli.engine.interfaces import Codec, text_frames
from agentrewind_cli.gateway.http.headers import content_length, end_to_end
from agentrewind_cli.gateway.http.server_connection import Responder
from agentrewind_cli.gateway.loop import sleep
from agentrewind_cli.gateway.state import RunState, elapsed_ms
from agentrewind_cli.session.events import Event, HttpCall, Response

_HANG_UP_MARGIN_S = 5
_INTERRUPTED_WAIT_S = 2


async def play(run: RunState, call: HttpCall, recorded: HttpCall, codec: Codec | None, responder: Responder) -> None:
    """Answers the program's `call`, which has begun, with the `recorded` response, and ends it in the same way."""
    call.response, call.end, call.error = recorded.response, recorded.end, recorded.error
    call.override = call.override or recorded.override
    try:
        last = await _all_but_the_end(run, call, recorded, codec, responder)
        if recorded.end in ("client-closed", "unfinished"):
            responder.write(last)
            responder.flush()
            await await_hang_up(run, recorded)
        else:
            await _pace(run, call, recorded.duration_ms or 0, responder)
            if run.order.rivals(recorded):
                responder.flush()
                await run.order.turn_of(recorded)
            responder.write(last)
    finally:
        run.end(call, codec)
        run.order.finish(recorded)
    if recorded.end == "complete" and recorded.response:
        responder.end()
    else:
        responder.drop()


async def _all_but_the_end(
    run: RunState, call: HttpCall, recorded: HttpCall, codec: Codec | None, responder: Responder
) -> list[bytes]:
    """Sends the response without its last chunk, and returns that chunk. It tells the program that the call is over."""
    if (response := recorded.response) is None:
        return []
    await _pace(run, call, response.head_ms, responder)
    if not response.chunks and recorded.end == "complete":
        # Many clients return as soon as they have the head, so that too must wait its turn.
        await run.order.turn_of(recorded)
    responder.begin(response.status, end_to_end(response.headers.items()), _length(call, recorded, response))
    chunks = _timed_chunks(response, codec)
    if not run.plan.speed:
        responder.write([chunk for chunk, _ in chunks[:-1]])
        return [chunks[-1][0]]
    for chunk, at_ms in chunks[:-1]:
        await _pace(run, call, at_ms, responder)
        responder.write([chunk])
    await _pace(run, call, chunks[-1][1], responder)
    return [chunks[-1][0]]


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


async def _pace(run: RunState, call: HttpCall, at_ms: float, responder: Responder) -> None:
    if run.plan.speed and (wait_ms := at_ms / run.plan.speed - elapsed_ms(call)) > 0:
        responder.flush()
        await sleep(wait_ms / 1000)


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
