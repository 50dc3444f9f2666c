"""The state of one run, shared by everything that its gateway serves. It is used from the gateway's loop alone."""

import asyncio
import contextlib
import time

from agentrewind_cli.engine.interfaces import Codec
from agentrewind_cli.engine.policies import Decision, Serve
from agentrewind_cli.gateway.ordering import FinishOrder
from agentrewind_cli.gateway.plan import GatewayReport, Plan
from agentrewind_cli.program.draw_folder import DrawFolder
from agentrewind_cli.program.network import ProgramNetwork
from agentrewind_cli.program.observed_variables import VariableObserver
from agentrewind_cli.session.events import Event, HttpCall


class RunState:
    def __init__(
        self, plan: Plan, network: ProgramNetwork, draws: DrawFolder | None, observer: VariableObserver | None
    ) -> None:
        self.plan = plan
        self.network = network
        self.observer = observer
        self._draws = draws
        self.order = FinishOrder(plan.source.events if plan.source else [], plan.say, self.was_held)
        self.is_stopping = False
        self.report = GatewayReport()
        self.clients: set[str] = set()
        """The user agents of the recorded calls."""
        self._tick = 0
        self._step = -1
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
            self.report.served += 1
            ask.provenance = decision.provenance
        if self.plan.policy.forked_at is not None or (self.plan.policy.drifts and not isinstance(decision, Serve)):
            self.order.abandon()
        return decision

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
            self.report.live_calls += isinstance(event, HttpCall) and event.provenance == "live"
        event.step, event.began, event.time = self._step, self._next_tick(), round(time.time() * 1000, 1)
        self.plan.files.call_begins(event)

    def end(self, event: Event, codec: Codec | None = None) -> None:
        """Writes the event to disk. Only after this may the program see the end of its call."""
        event.ended, event.duration_ms = self._next_tick(), round(elapsed_ms(event), 1)
        if self.plan.recorder:
            self.plan.recorder.append(event, codec)
        self.plan.files.call_ends(event, codec)

    def observe(self) -> None:
        """Reads the shims' reports on what the program has done with its variables."""
        if self._draws and self.observer:
            for kind, name, value in self._draws.take_reports():
                self.observer.see(kind, self.plan.files.real(name), value)

    def keep_draws(self) -> None:
        """Writes to disk the automatic draws that the program has made so far."""
        self.observe()
        for draw in self._draws.take_draws(self.say_once) if self._draws else ():
            draw.step, draw.time = self._step, round(time.time() * 1000, 1)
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
    return max(0.0, time.time() * 1000 - (event.time or 0))
