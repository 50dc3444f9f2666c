"""Wrapped tools: the client runs them, or is told what they gave."""

import os
from collections.abc import AsyncIterator, Sequence
from itertools import compress
from pathlib import Path
from typing import cast

import msgspec
from msgspec.structs import replace

from agentrewind_cli.engine.drift import Drift
from agentrewind_cli.engine.matching.shapes import OBJECT
from agentrewind_cli.engine.policies import Refuse, Serve
from agentrewind_cli.engine.reading import codec_of
from agentrewind_cli.gateway.call_site import CallSite
from agentrewind_cli.gateway.loop import sleep
from agentrewind_cli.gateway.notices import AFTER, marks_of
from agentrewind_cli.gateway.ordering import moments_of
from agentrewind_cli.gateway.playback import await_hang_up
from agentrewind_cli.gateway.protocol.messages import (
    InputReading,
    NoticeInstruction,
    Refused,
    ReturnInstruction,
    RunInstruction,
    ToolBegin,
    ToolEnd,
    ToolInput,
    ToolNotice,
    ToolWait,
    YieldInstruction,
)
from agentrewind_cli.gateway.source import Source
from agentrewind_cli.gateway.state import RunState, elapsed_ms
from agentrewind_cli.program.client.standard_input import identity
from agentrewind_cli.session.events import Event, HttpCall, Note, ToolCall
from agentrewind_cli.session.meta import NOTICES


async def decide(run: RunState, ask: Event) -> Serve | None:
    """The recorded answer, or None if the call goes live. Raises Refused on drift."""
    decision = await run.decide(ask)
    if isinstance(decision, Refuse):
        step = "" if decision.drift.step is None else f" at step {decision.drift.step}"
        raise Refused("drift", f"Drift{step}: {decision.drift.message}")
    return decision if isinstance(decision, Serve) else None


def log_event(run: RunState, event: Event, served: Serve | None = None) -> None:
    """Begins and ends an event that takes no time."""
    run.begin(event)
    run.end(event)
    if served:
        run.order.finish(served.event)


_INPUT = "stdin"
"""The key of standard input, both in a call's arguments and in its `extra`."""


class Tools:
    def __init__(self, run: RunState) -> None:
        self._run = run
        self._running: dict[int, ToolCall] = {}
        self._yielding: dict[int, tuple[ToolCall, ToolCall]] = {}
        """Served streams that their clients have not finished: the live call, and the recorded one."""

    async def begin(
        self, message: ToolBegin, call_site: CallSite
    ) -> RunInstruction | YieldInstruction | ReturnInstruction | AsyncIterator[object]:
        if recorder := self._run.plan.recorder:
            recorder.learn_variables(message.env)
        call = ToolCall(
            name=message.name,
            args=message.args,
            stream=[] if message.streams else None,
            call_id=message.call_id,
            category=message.category,
            command=message.command,
            cwd=self._within_project(message.cwd),
        )
        _add_input(call, message.input)
        call_site.label(call, default_site=message.name)
        served = await decide(self._run, call)
        self._run.begin(call)
        if served is None:
            self._running[call.began] = call
            return RunInstruction(id=call.began, url=call_site.url_inside(call))
        recorded = self._adopt(call, served)
        if message.notices and (marks_of(recorded) or recorded.began in self._run.notices.notes_after):
            return self._with_notices(call, recorded, served.inside, call_site)
        if not message.streams:
            try:
                return await self._finish(call, recorded, served.inside)
            finally:
                self._run.end(call)
                self._run.order.finish(recorded)
        if recorded.stream is None or (served.provenance == "stub" and not recorded.stream):  # A fork's own result.
            call.stream, call.result = [] if call.result is None else [call.result], None
        self._run.put_what_was_written([recorded, *served.inside])
        # The program reads a stream at its own pace, or drops it, so no other call waits for this one.
        self._run.end(call)
        self._run.order.finish(recorded)
        self._yielding[call.began] = call, recorded
        return YieldInstruction(id=call.began, stream=call.stream or [], effects=call.extra.get(OBJECT))

    async def notice(self, message: ToolNotice, call_site: CallSite) -> None:
        if call := self._running.get(message.id):
            self._add_notice(call, message.data)
        else:
            self._note_after(message.id, call_site.label(Note(text=message.text, data=message.data)))

    async def input(self, message: ToolInput, call_site: CallSite) -> InputReading:
        """How the next recorded call of this tool read its input, so that the client can read the same amount."""
        source = self._run.plan.source
        unused = source.matcher.unused.values() if source else ()
        calls = [call for call in unused if isinstance(call, ToolCall) and call.name == message.name]
        is_same = (isinstance(call.args, dict) and message.args.items() <= call.args.items() for call in calls)
        call = next(compress(calls, is_same), calls[0] if calls else None)
        is_inherited = message.source == identity()
        if source is None or call is None or not isinstance(call.args, dict) or _INPUT not in call.extra:
            return InputReading(is_inherited=is_inherited)
        reading = msgspec.convert(call.extra[_INPUT], InputReading)
        data = source.matcher.bindings.value(call.args.get(_INPUT)) if reading.was_dialogue else None
        return replace(reading, data=data, is_inherited=is_inherited)

    async def wait(self, message: ToolWait, call_site: CallSite) -> ReturnInstruction:
        if message.id not in self._yielding:
            raise Refused("invalid", f"No stream with the id {message.id} is being replayed.")
        return await self._finish(*self._yielding.pop(message.id))

    async def end(self, message: ToolEnd, call_site: CallSite) -> None:
        if message.id in self._yielding:
            return self._close_early(*self._yielding.pop(message.id), taken=len(message.stream or ()))
        if (call := self._running.pop(message.id, None)) is None:
            raise Refused("invalid", f"No tool with the id {message.id} is running.")
        call.result, call.error = message.result, message.error
        _add_input(call, message.input)
        call.extra = call.extra | {OBJECT: message.effects} if message.effects else call.extra
        call.stream = call.stream if message.stream is None else message.stream
        call.outcome = "error" if message.error else "ok"
        if message.cancelled:
            call.outcome = "unknown"
        try:
            await self._run.live_order.turn_of(call)
        finally:
            self._run.end(call)

    def close(self) -> None:
        """Ends the tool calls that are still running when the run is over."""
        for call in self._running.values():
            call.outcome = "unknown"
            self._run.end(call)
        self._running.clear()

    def _within_project(self, cwd: str | None) -> str | None:
        """The folder relative to the program's, so that it is the same in every clone."""
        if not cwd or not os.path.isabs(cwd):
            return cwd
        try:
            relative = os.path.relpath(self._run.plan.files.real(cwd), self._run.plan.program.folder.resolve())
        except ValueError:  # Another drive.
            return cwd
        return None if relative == "." else Path(relative).as_posix()

    def _adopt(self, call: ToolCall, served: Serve) -> ToolCall:
        """Copies the recorded result into the live call. A fork also gets the events that happened inside it."""
        recorded = cast(ToolCall, served.event)
        call.result, call.error, call.outcome = recorded.result, recorded.error, recorded.outcome
        call.stream = recorded.stream
        if OBJECT in recorded.extra:
            call.extra = call.extra | {OBJECT: recorded.extra[OBJECT]}
        renumbered: dict[int | None, int] = {}
        for event in sorted(served.inside, key=lambda event: event.began):
            copy = replace(event, provenance="recorded", parent=renumbered.get(event.parent, call.began))
            self._copy(copy)
            renumbered[event.began] = copy.began
        return recorded

    async def _with_notices(
        self, call: ToolCall, recorded: ToolCall, inside: Sequence[Event], call_site: CallSite
    ) -> AsyncIterator[object]:
        """Yields the notices that came during the call, its answer, and those that came after it, each in its turn."""
        run, marks = self._run, marks_of(recorded)
        notes = run.notices.notes_after.get(recorded.began, [])
        call.stream, last = None, recorded.began
        try:
            try:
                for mark, data in zip(marks, recorded.stream or (), strict=False):
                    await run.notices.turn_of(mark.tick, since=last)
                    self._add_notice(call, data)
                    yield NoticeInstruction(data=data)
                    run.notices.passed(last := mark.tick)
                answer = await self._finish(call, recorded, inside)
            finally:
                run.end(call)
                run.order.finish(recorded)
            yield replace(answer, stream=None)
            for note in notes:
                await run.notices.turn_of(note.began, since=last)
                if run.notices.is_abandoned:
                    await self._cause_of(note, recorded)
                text, data = cast(Source, run.plan.source).matcher.bindings.value([note.text, note.data])
                self._note_after(call.began, call_site.label(Note(text=text, data=data, provenance="recorded")))
                yield NoticeInstruction(data=data)
                run.notices.passed(last := note.began)
        finally:  # If the client is gone, no other call must wait for these.
            run.notices.passed(*(mark.tick for mark in marks), *(note.began for note in notes))

    async def _cause_of(self, note: Note, recorded: ToolCall) -> None:
        """A subscription hears of the server's later calls, which a fork may make at another time or never."""
        matcher = cast(Source, self._run.plan.source).matcher
        later = (
            event.began
            for event in matcher.events
            if isinstance(event, ToolCall) and recorded.ended < event.began < note.began
            if (event.site, event.lane) == (recorded.site, recorded.lane) and event.outcome != "unknown"
        )
        cause = max(later, default=None)
        while cause in matcher.unused:
            await self._run.notices.moved.wait()

    def _add_notice(self, call: ToolCall, data: object) -> None:
        call.stream = call.stream or []
        self._run.mark_sent(call, len(call.stream))
        call.stream.append(data)

    def _note_after(self, call: int, note: Note) -> None:
        if recorder := self._run.plan.recorder:
            recorder.require(NOTICES)
        log_event(self._run, replace(note, extra={AFTER: call}))

    def _copy(self, event: Event) -> None:
        self._run.begin(event)
        self._run.end(event, codec_of(event, self._run.plan.registry) if isinstance(event, HttpCall) else None)

    async def _finish(self, call: ToolCall, recorded: ToolCall, inside: Sequence[Event] = ()) -> ReturnInstruction:
        run = self._run
        await run.notices.before(moments_of(recorded)[-1])
        if recorded.outcome == "unknown":
            raise Refused("drift", (await await_hang_up(run, recorded)).message)
        if run.plan.speed:
            await sleep(((recorded.duration_ms or 0) / run.plan.speed - elapsed_ms(call)) / 1000)
        await run.order.turn_of(recorded)
        run.put_what_was_written([recorded, *inside])
        answer = ReturnInstruction(result=call.result, error=call.error, stream=call.stream, provenance=call.provenance)
        return replace(answer, effects=call.extra.get(OBJECT))

    def _close_early(self, call: ToolCall, recorded: ToolCall, *, taken: int) -> None:
        policy, items = self._run.plan.policy, len(call.stream or ())
        if taken < items and policy.forked_at is None and not policy.drifts:
            message = f"The program closed the stream of the tool {call.name} after {taken} of {items} recorded items."
            policy.note(Drift(kind="unused", step=recorded.step, site=recorded.site, message=message))


def _add_input(call: ToolCall, reading: InputReading | None) -> None:
    """Adds what a tool read from standard input to its arguments. That is known only after it has run."""
    if reading is not None and isinstance(call.args, dict):
        others = {name: value for name, value in call.args.items() if name != _INPUT}
        call.args = others | {_INPUT: reading.data} if reading.size else others
        if reading.size or reading.to_end:
            call.extra = call.extra | {_INPUT: msgspec.to_builtins(replace(reading, data=None))}
