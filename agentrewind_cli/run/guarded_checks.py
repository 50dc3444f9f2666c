"""Runs a check as isolated as a re-run: with dummy keys, and behind the guard of a replay that serves nothing."""

import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from agentrewind_cli.engine.policies import Strict
from agentrewind_cli.engine.redaction import shown
from agentrewind_cli.gateway.files import RunFiles
from agentrewind_cli.gateway.plan import Plan
from agentrewind_cli.gateway.source import Source
from agentrewind_cli.installed import installed
from agentrewind_cli.program.child import Started, Starter, Streams
from agentrewind_cli.program.discovery import URL_VARIABLE
from agentrewind_cli.run.launch import ActiveRun
from agentrewind_cli.run.snapshot_checks import Checker, CheckOutcome
from agentrewind_cli.run.unattended import interruptible, tail_of
from agentrewind_cli.session.events import Event
from agentrewind_cli.session.meta import Meta
from agentrewind_cli.session.model import Session


class GuardedChecker(Checker):
    allow_hosts: Sequence[str] = ()

    def run(self, snapshot: str) -> CheckOutcome:
        source = Source(_NoCalls("", Path(), Meta()), self._program, lambda message: None)
        rules = source.secret_rules()
        plan = Plan(
            mode="replay",
            program=self._program,
            policy=Strict(source.matcher, rules),
            registry=installed(),
            say=source.say,
            source=source,
            allow_hosts=[*source.config.replay.allow_hosts, *self.allow_hosts],
            files=_LentFiles(self.isolation, self._copy_of(snapshot)),
        )
        with tempfile.TemporaryFile() as log:
            streams = Streams(stdin=None, stdout=log.fileno(), stderr=log.fileno(), keep_stdout=False)
            run = _GuardedRun(plan)
            outcome = interruptible(lambda: run.run_program(streams, self._time_limit))
            if run.process and plan.files.view is None:
                run.process.kill()  # What it left in the background must not write into the next run's files.
            return CheckOutcome(outcome.child_exit or 0, outcome.timed_out, shown(tail_of(log), rules))


class _NoCalls(Session):
    def events(self) -> Iterator[Event]:
        return iter(())


class _LentFiles(RunFiles):
    def finish(self, outputs_differed: int) -> None:
        """Nobody asks what a check has written, and finding out means listing the whole copy."""

    def close(self) -> None:
        """The checker closes its copy."""


class _GuardedRun(ActiveRun):
    def __init__(self, plan: Plan) -> None:
        super().__init__(plan, unattended=True)
        self.process: Started | None = None
        # The command must not find the gateway. Tests that mock a provider or call a wrapped tool would fail if it did.
        self.url = ""
        providers = plan.registry.providers.values()
        for name in (URL_VARIABLE, *(name for provider in providers for name in provider.url_variables)):
            self.variables.pop(name, None)

    def _starter(self) -> Starter:
        start = super()._starter()

        def start_and_keep(*arguments: Any) -> Started:
            self.process = start(*arguments)
            return self.process

        return start_and_keep
