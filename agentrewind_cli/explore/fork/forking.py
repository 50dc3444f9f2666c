"""Prepares one fork, and runs it."""

import contextlib
from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import msgspec
from msgspec import Struct
from msgspec.structs import asdict, replace

from agentrewind_cli.analysis.timeline import Row, timeline
from agentrewind_cli.engine.fork import Fork, ForkPoint
from agentrewind_cli.engine.fork_changes import ChangeReach, ForkChange, changed_request
from agentrewind_cli.engine.reading import codec_of
from agentrewind_cli.engine.redaction import Redactor, Rules, shown
from agentrewind_cli.errors import RewindError, Say
from agentrewind_cli.explore.fork import edits, live
from agentrewind_cli.explore.fork.options import ForkOptions
from agentrewind_cli.explore.fork.point import locate, model_call_from
from agentrewind_cli.explore.fork.report import ChildSteps, ForkReport, Overridden, Planned, live_spend
from agentrewind_cli.gateway.destination import Destination
from agentrewind_cli.gateway.files import RunFiles
from agentrewind_cli.gateway.plan import Plan
from agentrewind_cli.gateway.routes import Routes
from agentrewind_cli.gateway.source import Source, check_replayable, live_routes
from agentrewind_cli.installed import installed
from agentrewind_cli.program.child import Program, Streams
from agentrewind_cli.run.isolating import inherited_entry, journal_of, rerun_files, track_rerun
from agentrewind_cli.run.launch import ActiveRun
from agentrewind_cli.run.outcome import RunOutcome
from agentrewind_cli.run.planning import child_recorder, plan_fork
from agentrewind_cli.run.rerun import program_for
from agentrewind_cli.session.events import Checkpoint, HttpCall, ModelCall
from agentrewind_cli.session.meta import FORK_EDITS, sessions_before
from agentrewind_cli.session.model import Session
from agentrewind_cli.store.folder import Store, amend_meta, check_id, is_session, new_id
from agentrewind_cli.store.reader import StoredSession
from agentrewind_cli.store.recorder import Recorder
from agentrewind_cli.store.replacing import put_in_place
from agentrewind_cli.store.sources import address

Runner = Callable[[Plan], RunOutcome]
"""A runner starts the gateway for a plan, runs the program, and returns the outcome."""

FORK_KEY = "fork"
"""A child's `meta.extra` describes the fork under this key."""


class Forked(Struct, kw_only=True):
    report: ForkReport
    outcome: RunOutcome
    rows: list[Row]
    """These are the child's rows. They are empty if the prefix drifted, because then there is no child."""


class Forking:
    """The constructor checks the options and writes nothing.

    `agent` runs in place of the session's command. `program` is a command that the caller has already checked.
    """

    def __init__(
        self,
        session: Session,
        options: ForkOptions,
        say: Say,
        agent: Runner | None = None,
        program: Program | None = None,
    ) -> None:
        self.session = session
        self.agent = agent
        program = Program() if agent else program
        self.runs = not options.no_run and bool(program or options.command or _has_command(session))
        self.options = options = replace(options, no_run=not self.runs)
        if self.runs:
            check_replayable(session)
            program = program or program_for(session, options.command, trust=options.trust)
        elif options.command:
            raise RewindError("--no-run runs no command.", "Leave out one of them.")
        self.source = Source(session, program or _idle_program(session, options), say, trust=options.trust)
        self.source.check_patterns()
        if self.runs:
            self.source.check_providers()
        self.chosen = locate(session, self.source.events, options)
        self.point = ForkPoint(self.chosen.event)
        self.call = model_call_from(self.source.events, self.chosen.event)
        self.request = live.request_of(self.call, self.source.matcher.bindings, options.live) if self.call else None
        self._check_point()
        self.routes, self.target, self.destination = self._where_calls_go()
        self.changes = [*self._inherited(), self._own_change(options)]
        self.check_edits(options)

    def planned(self) -> Planned:
        request, target = self.request, self.target
        codec = request and live.codec_for(request)
        return Planned(
            ok=True,
            parent=address(self.session),
            provider=target.route.name if target else "",
            client=codec.name if codec else "",
            at_step=self.chosen.event.step,
            site=self.chosen.event.site,
            step_model=codec.read_request(request).model if codec and request else "",
            tool_miss=self.options.tool_miss,
            provider_checked=True,
            api_key_env=target.key_variable if target else None,
            base_url=public_url(target.route.upstream) if target else None,
            command=Redactor(self.secret_rules()).command(self.source.program.command) if self.runs else [],
        )

    def dry_run(self, *, check_provider: bool) -> ForkReport:
        if check_provider:
            self.check_provider()
        return replace(self._report(), dry_run=True, provider_checked=check_provider)

    def _report(self) -> ForkReport:
        options = self.options
        overrides = Overridden(
            system=options.system is not None,
            model=options.model,
            append_system=options.append_system is not None,
            replace=bool(options.replace),
            say=options.say is not None,
            only_here=options.only_here,
            reply=options.reply is not None,
            tool_result=options.tool_result is not None,
            inject=options.inject,
        )
        return ForkReport(**asdict(self.planned()), overrides=overrides)

    def check_provider(self) -> None:
        """A key is not always required: the program may read it from a file, or an edit may lead to no live call."""
        is_intercepted = self.runs and self.request and self.source.intercept and not self.destination
        if (target := self.target) and not (is_intercepted and target.route.name not in installed().providers):
            had_key = target.key_variable in self.session.meta.secret_variables
            target.check(needs_key=not self.chosen.edit and (had_key or target.changes_provider or not self.runs))

    def secret_rules(self) -> Rules:
        rules = self.source.secret_rules()
        if self.target:
            rules.learn(self.target.key, f"env:{self.target.key_variable}")
        return rules

    def run_in(self, store: Store, child_id: str | None, streams: Streams, *, force: bool) -> Forked:
        """Runs the fork in the foreground, and adds the child to the store."""
        path = store.path / (new_id() if child_id is None else check_id(child_id))
        store.prepare()
        return self.run(path, self.agent or (lambda plan: ActiveRun(plan).run_program(streams)), force=force)

    def run(self, path: Path, runner: Runner, extra: dict[str, Any] | None = None, *, force: bool = False) -> Forked:
        """Writes the child at `path`, with `extra` in its meta."""
        self.check_provider()
        if force and is_session(path) and (path == self.session.path or StoredSession(path).meta.origin != "fork"):
            raise RewindError(f"--force replaces only another fork, which {path.name} is not.", "Choose another --id.")
        options = self.options
        facts = {FORK_KEY: {"changes": msgspec.to_builtins(self.changes), "ran": self.runs}, **(extra or {})}
        files = rerun_files(self.source, options.isolation) if self.runs else RunFiles()
        recorder = child_recorder(path, self.source, self.routes, step=self.chosen.event.step, force=force, extra=facts)
        if self.target and options.live.api_key_env:
            recorder.redactor.rules.learn(self.target.key, f"env:{self.target.key_variable}")
        if any(change.edit_flags for change in self.changes):
            recorder.require(FORK_EDITS)
        if self.runs:
            track_rerun(files, self.source, recorder)
            matcher, edit = self.source.matcher, self.chosen.edit
            policy = Fork(matcher, self.secret_rules(), self.point, self.changes, edit, options.tool_miss)
            outcome = runner(
                plan_fork(
                    self.source,
                    policy,
                    recorder,
                    self.routes,
                    self.destination,
                    options.allow_hosts,
                    files,
                )
            )
            applied = policy.applied
            _renumber(outcome, {step: call.step for step, call in policy.said_at.items() if call.step != step})
        else:
            outcome = self._send_alone(recorder, applied := set())
        is_whole = outcome.written and not (outcome.failure or outcome.drifts)
        if is_whole and (problem := edits.without_effect(self.changes[-1], applied)):
            outcome.failure = shown(problem, self.secret_rules())
            self.source.say(outcome.failure)
        return self._forked(outcome)

    def _forked(self, outcome: RunOutcome) -> Forked:
        report = self._report()
        report.ok = not (outcome.drifts or outcome.failure)
        report.child_exit, report.drifts, report.error = outcome.child_exit, outcome.drifts, outcome.failure
        report.workspace, report.blocked = outcome.workspace, outcome.blocked_addresses
        report.diverged_at_step = outcome.drifts[0].step if outcome.drifts else None
        rows = list(timeline(StoredSession(outcome.written), installed())) if outcome.written else []
        report.tokens_spent, report.trace = live_spend(rows), ChildSteps.of(rows)
        if outcome.written:
            report.child, report.session_id = str(outcome.written), outcome.written.name
        if not self.runs and rows and (last := last_model_call(rows)) and last.event.provenance == "live":
            report.ok, report.error = report.ok and not last.error, report.error or last.error
        return Forked(report=report, outcome=outcome, rows=rows)

    def _send_alone(self, recorder: Recorder, applied: set[str]) -> RunOutcome:
        """Forks without running a program. The child is a copy of the prefix, followed by one call."""
        step = self.chosen.event
        assert self.request and self.target
        codec = live.codec_for(self.request)
        call = ModelCall(request=self.request, codec=codec.name, step=step.step, site=step.site, lane=step.lane)
        try:
            if self.chosen.edit:
                answered = replace(self.chosen.edit.answer(call, codec), provenance="stub")
            else:
                said_at = self._said_at() | {step.step: call}
                call.override = changed_request(call, codec, self.changes, said_at, applied)
                live.send(answered := call, codec, self.target.destination(brings_key=False))
        except BaseException:
            recorder.discard()
            raise
        earlier = [event for event in self.source.events if event.began < step.began]
        for event in earlier:
            its_codec = codec_of(event, installed()) if isinstance(event, HttpCall) else None
            served = self.source.matcher.bindings.served(event, its_codec, whole=True)
            recorder.append(replace(served, provenance="recorded"), its_codec)
        tick = max([step.began, *(event.ended + 1 for event in earlier)])
        recorder.append(replace(answered, began=tick, ended=tick + 1), codec)
        if not (route := self.target.route).is_default:
            recorder.keep_upstream(route.name, route.upstream, is_keyless=route.is_keyless)
        if workspace := self.session.meta.workspace:
            journal = journal_of(self.source)
            prefix = [each for each in journal if each.tick in range(step.began + 1)]
            end = next((each.snapshot for each in reversed(prefix) if each.snapshot), workspace.start)
            recorder.keep_workspace(
                replace(workspace, end=end, in_copy=True, sessions_before=sessions_before(self.session.meta))
            )
            for entry in (inherited_entry(journal), *prefix):
                recorder.add_to_journal(entry)
        recorder.meta.replayable = self.session.meta.replayable
        recorder.finish(None)
        put_in_place(recorder.draft, recorder.path)
        return RunOutcome(written=recorder.path, meta=recorder.meta, failure=recorder.failure, forked_at=step.step)

    def _said_at(self) -> dict[int, HttpCall]:
        """The recorded calls at which earlier forks added a user message."""
        steps = {change.step for change in self.changes if change.say is not None}
        calls = (event for event in self.source.events if isinstance(event, ModelCall) and event.step in steps)
        return {
            call.step: replace(call, request=live.request_of(call, self.source.matcher.bindings, self.options.live))
            for call in calls
        }

    def check_edits(self, options: ForkOptions) -> None:
        """`options` may also be those of another fork at the same step."""
        changes = [*self.changes[:-1], self._own_change(options)]
        later = [
            each for each in self.source.events if isinstance(each, ModelCall) and each.began >= self.point.event.began
        ]
        at_checkpoint = isinstance(self.point.event, Checkpoint)  # `--say` moves such a fork to the next model call.
        calls, bindings = later if self.runs else later[:1], self.source.matcher.bindings
        edits.check_edits(changes, calls, bindings, options, at_checkpoint=at_checkpoint)

    def _check_point(self) -> None:
        options, event = self.options, self.chosen.event
        if not self.runs and not isinstance(event, ModelCall):
            raise RewindError(
                f"Only a running program can use an edited result of the wrapped tool at step {event.step}.",
                "Give its command after `--`.",
            )
        if self.runs and options.tool_miss != "live" and (tools := self.point.enclosing(self.source.events)):
            problem = f"Step {event.step} is inside the wrapped tool at step {tools[-1].step}, which must run again."
            raise RewindError(problem, "Pass --tool-miss live to allow that.")
        if self.call is None and (options.only_here or options.live.redirects):
            raise RewindError(f"No model call follows step {event.step}.", "Choose an earlier point.")

    def _where_calls_go(self) -> tuple[Routes, live.Target | None, Destination | None]:
        wanted, request = self.options.live, self.request
        if request is None:
            return live_routes(self.source, wanted.upstreams), None, None
        if not self.runs and not self.chosen.edit:
            live.check_host(self.source, request, wanted)
        routes = wanted.routes_for(self.source, request, is_only=not self.runs)
        target = live.Target(wanted, request, routes, self.source, runs=self.runs)
        if target.remark:
            self.source.say(target.remark)
        destination = None
        if wanted.redirects:
            target.check_address()
            destination = target.destination(brings_key=True)
            live.check_model(destination, request, live.codec_for(request), self.options.model)
        if self.runs and self.options.only_here and wanted.base_url:
            routes = live_routes(self.source, wanted.upstreams)
        return routes, target, destination

    def _own_change(self, options: ForkOptions) -> ForkChange:
        reach = None
        if options.only_here and self.call and self.request:
            reach = ChangeReach.of(self.call.site, live.codec_for(self.request).read_request(self.request))
        return ForkChange(
            step=self.chosen.event.step,
            system=options.system,
            model=options.model,
            append_system=options.append_system,
            replacements=list(options.replace),
            say=options.say,
            provider=self._new_provider(),
            tool_results=self.chosen.tool_results,
            scope=reach,
        )

    def _new_provider(self) -> str | None:
        return self.target.route.name if self.target and self.target.changes_provider else None

    def _inherited(self) -> list[ForkChange]:
        """Returns the parent's own changes that still apply. A model that was meant for another provider is dropped."""
        stored = self.source.matcher.bindings.value(self.session.meta.extra.get(FORK_KEY))
        changes: list[ForkChange] = []
        with contextlib.suppress(msgspec.ValidationError, TypeError, KeyError):
            changes = msgspec.convert(stored["changes"], list[ForkChange])
        kept = (change for change in changes if change.step <= self.chosen.event.step)
        kept = (c if c.provider in (None, self._new_provider()) else replace(c, model=None) for c in kept)
        return [c for c in kept if c.system is not None or c.model or c.tool_results or c.edit_flags]


def _renumber(outcome: RunOutcome, moved: dict[int, int]) -> None:
    """Calls that ran side by side may have other numbers in the child. A later fork finds `say` by its step."""
    if moved and outcome.written:
        extra = StoredSession(outcome.written).meta.extra
        for change in extra[FORK_KEY]["changes"]:
            change["step"] = moved.get(change["step"], change["step"])
        amend_meta(outcome.written, extra=extra)


def last_model_call(rows: list[Row]) -> Row | None:
    return next((row for row in reversed(rows) if isinstance(row.event, ModelCall)), None)


def _has_command(session: Session) -> bool:
    return bool(session.meta.command and session.meta.replayable) and isinstance(session, StoredSession)


def _idle_program(session: Session, options: ForkOptions) -> Program:
    """Finds the command for a fork that runs nothing. The child stores it, so that the child can be forked too."""
    try:
        return program_for(session, (), trust=options.trust)
    except RewindError:
        return Program()


def public_url(url: str) -> str:
    """Returns the URL without its password and query."""
    with contextlib.suppress(ValueError):
        parts = urlsplit(url)
        return parts._replace(netloc=parts.netloc.rpartition("@")[2], query="").geturl()
    return ""
