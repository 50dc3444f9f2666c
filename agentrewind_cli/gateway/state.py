"""The state of one run, shared by everything that its gateway serves. It is used from the gateway's loop alone."""

import asyncio
import contextlib
from collections.abc import Callable

from agentrewind_cli import clock
from agentrewind_cli.engine.interfaces import Codec
from agentrewind_cli.engine.policies import Decision, Serve
from agentrewind_cli.gateway.live_order import LiveOrder
from agentrewind_cli.gateway.notices import SENT, Notices
from agentrewind_cli.gateway.ordering import OPENED, RecordedOrder
from agentrewind_cli.gateway.plan import GatewayReport, Plan
from agentrewind_cli.gateway.rest import Rest
from agentrewind_cli.program.activity import Activity
from agentrewind_cli.program.draw_folder import DrawFolder
from agentrewind_cli.program.network import ProgramNetwork
from agentrewind_cli.program.observed_variables import VariableObserver
from agentrewind_cli.session.events import Event, HttpCall


class RunState:
    def __init__(
        self,
        plan: Plan,
        network: ProgramNetwork,
        draws: DrawFolder | None,
        observer: VariableObserver | None,
        has_read: Callable[[], bool],
    ) -> None:
        """`has_read` says whether the program has read from the user's terminal."""
        self._has_read = has_read
        self.plan = plan
        self.network = network
        self.observer = observer
        self._draws = draws
        rest = Rest(Activity(is_the_program=not plan.program.command))
        self.order = RecordedOrder(plan.source.events if plan.source else [], rest, plan.say, self.was_held)
        self.live_order = LiveOrder(rest)
        self.is_stopping = False
        self.report = GatewayReport()
        if check := plan.files.check:
            plan.policy.files, check.refusals = check, self.report.blocked.total
        self.clients: set[str] = set()
        """The user agents of the recorded calls."""
        self.notices = Notices(plan.source.events if plan.source else [], plan.say, self.was_held)
        self._tick = 0
        self._step = -1
        self._in_flight: set[int] = set()
        self._said: set[str] = set()
        self._decided = asyncio.Event()

    async def decide(self, ask: Event) -> Decision:
        if self.plan.hold:
            await self.plan.hold.wait(ask)
        with contextlib.suppress(TimeoutError):
            while patience := self.plan.policy.patience(ask):
                async with asyncio.timeout(patience):
                    await self._decided.wait()
        decision = self.plan.policy.decide(ask)
        self._decided.set()
        self._decided.clear()
        if isinstance(decision, Serve):
            self.order.begin(decision.event, decision.inside)
            self.notices.serve(ask, decision.event, decision.inside)
            self.report.served += 1
            ask.provenance = decision.provenance
        if self.plan.policy.forked_at is not None or (self.plan.policy.drifts and not isinstance(decision, Serve)):
            self.order.abandon()
            self.notices.abandon()
        if self._draws and self.plan.policy.forked_at is not None:
            self._draws.note_fork()
        return decision

    def put_what_was_written(self, recorded: list[Event]) -> None:
        if source := self.plan.source:
            self.plan.files.put_what_was_written(recorded, source.matcher.bindings.with_todays_folders)

    def was_held(self, seconds: float) -> bool:
        """Whether a debugger held the program in the last `seconds`."""
        return self.plan.hold is not None and self.plan.hold.was_holding(seconds)

    def begin(self, event: Event) -> None:
        """Gives the event its step number and its start time."""
        self.keep_draws()
        if self.plan.recorder and isinstance(event, HttpCall) and event.request:
            self.clients.add(event.request.headers.get("user-agent", ""))
            self.plan.recorder.begin(event.request)
        if event.numbered:
            self._step += 1
            self.report.counts[event.kind] += 1
            if (recorder := self.plan.recorder) and recorder.meta.typed_before is None and self._has_read():
                recorder.meta.typed_before = self._step
            self.report.live_calls += isinstance(event, HttpCall) and event.provenance == "live"
        event.step, event.began, event.time = self._step, self._next_tick(), round(clock.now() * 1000, 1)
        self._in_flight.add(event.began)
        self.plan.files.call_begins(event)

    def note_opening(self, call: HttpCall, *, has_chunk: bool) -> None:
        """Notes that the program gets the call's head, or its first chunk, ahead of its end. Either can win a race."""
        if self._in_flight - {call.began, call.parent}:
            tick = self._next_tick()
            head = call.extra.get(OPENED, [tick])[0]
            call.extra = {**call.extra, OPENED: [head, tick] if has_chunk else [head]}

    def end(self, event: Event, codec: Codec | None = None) -> None:
        """Writes the event to disk. Only after this may the program see the end of its call."""
        self._in_flight.discard(event.began)
        event.ended, event.duration_ms = self._next_tick(), round(elapsed_ms(event), 1)
        if self.plan.recorder:
            self.plan.recorder.append(event, codec)
        self.plan.files.call_ends(event, codec)
        self.notices.end(event)

    def mark_sent(self, call: Event, index: int) -> int:
        """Notes that the item of the call's stream at `index` comes now, and returns the tick of that."""
        tick = self._next_tick()
        call.extra = {SENT: [], **call.extra}
        call.extra[SENT].append([index, tick, round(elapsed_ms(call))])
        return tick

    def has_moved_since(self, tick: int) -> bool:
        return self._tick > tick + 1

    def observe(self) -> None:
        """Reads the shims' reports on what the program has done with its variables."""
        if self._draws and self.observer:
            for kind, name, value in self._draws.take_reports():
                self.observer.see(kind, self.plan.files.real(name), value)

    def keep_draws(self) -> None:
        """Writes to disk the automatic draws that the program has made so far."""
        self.observe()
        for draw in self._draws.take_draws(self.say_once) if self._draws else ():
            draw.step, draw.time = self._step, round(clock.now() * 1000, 1)
            draw.began = self._next_tick()
            self.end(draw)

    def fail(self, problem: str) -> None:
        self.report.failure = problem
        self.say_once(problem)

    def fail_at_limit(self, what: str, excess: str) -> None:
        self.fail(f"A {what} was refused, because {excess}.")

    def turn_away(self, problem: str) -> None:
        self.report.turned_away = True
        self.say_once(problem)

    def say_once(self, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            self.plan.say(message)

    def _next_tick(self) -> int:
        self._tick += 1
        return self._tick - 1


def elapsed_ms(event: Event) -> float:
    return max(0.0, clock.now() * 1000 - (event.time or 0))
