"""Recording and replaying inside the calling process."""

import asyncio
import os
import threading
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from types import TracebackType
from typing import TYPE_CHECKING, Any, Self

from agentrewind import _propagation
from agentrewind._arguments import Location, listed
from agentrewind._automatic_draws import capture_draws, follow_time_zone, set_order_advice
from agentrewind._calls import close_streams
from agentrewind._errors import DriftError, RewindError
from agentrewind._scope import InProcess
from agentrewind_cli.engine.drift import Drift
from agentrewind_cli.gateway.plan import Plan
from agentrewind_cli.program.child import Program
from agentrewind_cli.program.discovery import announce
from agentrewind_cli.program.draw_folder import FOLDER_VARIABLE
from agentrewind_cli.program.environment import Variables
from agentrewind_cli.program.shims.python import _agentrewind_guard as guard
from agentrewind_cli.program.shims.python._agentrewind_imports import patch_on_import
from agentrewind_cli.program.shims.python._agentrewind_variables import own_files, watch
from agentrewind_cli.run.carried_options import carried_options, replaced_by
from agentrewind_cli.run.launch import ActiveRun
from agentrewind_cli.run.outcome import RunOutcome
from agentrewind_cli.run.planning import DriftMode, RecordOptions, ReplayOptions, plan_record, plan_replay
from agentrewind_cli.run.proxy_variables import SHIM_VARIABLE, proxy_url, shims
from agentrewind_cli.store.folder import Store
from agentrewind_cli.store.selectors import finder
from agentrewind_cli.views.drift import drift_report
from agentrewind_cli.views.runs import not_replaced, say_recorded, say_replayed
from agentrewind_cli.views.terminal import say

if TYPE_CHECKING:
    from agentrewind._sessions import Session

_only_run = threading.Lock()
_past_urls: list[str] = []
"""These are the URLs of earlier runs. A client that was built in one block may be used in the next."""


def record(
    id: str | None = None,
    *,
    store: Location | None = None,
    force: bool = False,
    tags: Sequence[str] = (),
    env: Sequence[str] = (),
    redact: Sequence[str] = (),
    upstreams: Mapping[str, str] | None = None,
    intercept: Sequence[str] = (),
    entropy: bool = True,
) -> "Run":
    """Records what a `with` or `async with` block does. The options are those of `agentrewind record`."""
    options = RecordOptions(
        id=id,
        force=force,
        tags=listed(tags),
        env=listed(env),
        redact=listed(redact),
        upstreams=upstreams or {},
        intercept=listed(intercept),
        entropy=entropy,
    )

    def plan() -> Plan:
        found = Store.find(store)
        carried = carried_options(options, replaced_by(options, found), Path.cwd(), say)
        return plan_record(found, Program(), carried, say)

    return Run(plan)


def replay(
    session: Location = "latest",
    *,
    store: Location | None = None,
    drift: DriftMode = "strict",
    speed: float = 0,
    allow_hosts: Sequence[str] = (),
    upstreams: Mapping[str, str] | None = None,
    trust: bool = False,
) -> "Run":
    """Answers a `with` or `async with` block from a recording, and raises DriftError at its end if it drifted."""
    if drift not in ("strict", "warn", "passthrough"):
        raise RewindError(f"{drift!r} is not a drift mode.", "Choose strict, warn or passthrough.")
    options = ReplayOptions(
        drift=drift, speed=speed, allow_hosts=listed(allow_hosts), upstreams=upstreams or {}, trust=trust
    )

    def plan() -> Plan:
        sessions = finder(store, say)
        return plan_replay(sessions.one(os.fspath(session)), sessions.store, Program(), options, say)

    return Run(plan, in_full=drift == "warn")


class Run:
    """A recording or a replay, from `record` or `replay`. Its attributes are set when the block is entered."""

    id: str
    path: Path
    """`id` and `path` name the session that is recorded or replayed."""
    url: str
    env: dict[str, str]
    """These are the variables that the run has set in `os.environ`."""
    report: dict[str, Any]
    """This is set when the block ends. It holds what `record --json` or `replay --json` would print."""

    def __init__(self, plan: Callable[[], Plan], *, in_full: bool = False) -> None:
        self._make_plan, self._in_full = plan, in_full

    def base_url(self, provider: str) -> str:
        """Returns the base URL for a client of this provider, or of a name in `upstreams`."""
        return f"{self.url}/{provider}"

    @property
    def session(self) -> "Session":
        from agentrewind._sessions import open_session

        recorder = self._active.plan.recorder
        is_draft = recorder and recorder.path == self.path and recorder.draft.exists()
        return open_session(recorder.draft if recorder and is_draft else self.path)

    def __enter__(self) -> Self:
        if not _only_run.acquire(blocking=False):
            problem = "Another record() or replay() block is open, and the two would share os.environ."
            raise RewindError(problem, "End that one first, or use a process for each.")
        try:
            self._open()
        except BaseException:
            _only_run.release()
            raise
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        outcome = self._close()
        is_clean = error is None or (isinstance(error, SystemExit) and not error.code)
        self._keep(outcome, "" if is_clean else f"the block raised {type(error).__name__}.")
        self._conclude(outcome, error)

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        await asyncio.sleep(0)  # This lets cancelled tasks and dropped streams close their connections.
        self.__exit__(kind, error, traceback)

    def _open(self) -> None:
        plan = self._make_plan()
        self._active = active = ActiveRun(plan)
        active.start()
        _propagation.install()
        if plan.source:
            self.id, self.path = plan.source.session.id, plan.source.session.path
        elif plan.recorder:
            self.id, self.path = plan.recorder.path.name, plan.recorder.path
        self.url = active.url
        if SHIM_VARIABLE not in active.variables:  # The shims capture calls to a local model.
            active.variables |= shims(proxy_url(active.url.rpartition("/")[0], active.url), (), (), os.environ)
        self.env = {name: value for name, value in active.variables.items() if value is not None}
        self._withdraw = announce(active.url, os.getpid())
        self._previous: Variables = {name: os.environ.get(name) for name in active.variables}
        InProcess.url, InProcess.redirects = active.url, _redirects(active)
        _set_variables(active.variables)
        guard.configure(self.env[SHIM_VARIABLE], has_gateway=True)
        guard.hook_sockets(patch_on_import)
        self._stop_watching = _watch_variables(active)
        self._stop_capturing = capture_draws(self.env.get(FOLDER_VARIABLE, ""))

    def _close(self) -> RunOutcome:
        self._leave()
        return self._active.close()

    def _keep(self, outcome: RunOutcome, objection: str = "") -> None:
        self._active.keep(outcome, objection)
        self.report = outcome.replay_document() if outcome.source else outcome.recording_document()

    def _abandon(self) -> None:
        self._leave()
        self._active.abandon()

    def _leave(self) -> None:
        try:
            close_streams()
        finally:
            self._stop_capturing()
            self._stop_watching()
            guard.configure("")
            _set_variables(self._previous)
            InProcess.url, InProcess.redirects = "", {}
            _past_urls.append(self.url)
            self._withdraw()
            _only_run.release()

    def _conclude(self, outcome: RunOutcome, error: BaseException | None) -> None:
        if outcome.kept:
            if error is None:
                raise RewindError(not_replaced(outcome))
            return say_recorded(outcome)
        if isinstance(error, KeyboardInterrupt):
            return
        # A program that raised an error leaves recorded calls unused. Report its error, and not that drift.
        is_consequence = isinstance(error, Exception) and all(drift.kind == "unused" for drift in outcome.drifts)
        if outcome.drifts and not is_consequence:
            remedy = 'record again, or replay with drift="passthrough".'
            raise DriftError(self._explain(outcome.drifts, remedy)) from error
        if outcome.failure:
            raise RewindError(outcome.failure) from error
        if outcome.first_miss or outcome.blocked or outcome.placeholders:
            say_replayed(outcome, self.id)
        elif not outcome.source and not outcome.counts and error is None:
            say_recorded(outcome)

    def _explain(self, drifts: list[Drift], remedy: str) -> str:
        selector = self.id if self.path.parent == Store.find().path else str(self.path)
        source = self._active.plan.source
        seed = source.session.meta.entropy.hash_seed if source and source.session.meta.entropy else 1
        report = drift_report(drifts, selector, in_full=self._in_full, remedy=remedy)
        return "\n".join(report + set_order_advice(drifts, seed))


def _watch_variables(active: ActiveRun) -> Callable[[], None]:
    """Notes which variables the block reads, as the shim does. Returns a function that stops this."""
    observer, recorder = active.observer, active.plan.recorder
    if observer is None or recorder is None:
        return lambda: None
    for file in own_files(set()) if recorder.unused_variables else ():
        observer.see("source", file)
    return watch(recorder.unused_variables, observer.see)


def _set_variables(variables: Variables) -> None:
    for name, value in variables.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
    if "TZ" in variables:
        follow_time_zone()


def _redirects(active: ActiveRun) -> dict[str, str]:
    """Maps base URLs that older clients may hold to the gateway, but only where the upstream stays the same."""
    plan, found = active.plan, dict.fromkeys(_past_urls, active.url)
    variables = {**(plan.source.env_files.likely_settings() if plan.source else {}), **plan.program.environ}
    variables = plan.routes.variables if plan.routes else variables
    for provider in plan.registry.providers.values():
        for name in provider.url_variables:
            if (old := variables.get(name)) and (new := active.variables.get(name)):
                is_same = plan.routes is None or old.startswith(plan.routes.for_variable(provider, name).upstream)
                if is_same:
                    found.setdefault(old.rstrip("/"), new)
        if provider.default_upstream and (plan.routes is None or plan.routes.table[provider.name].is_default):
            found.setdefault(provider.default_upstream, f"{active.url}/{provider.name}")
    return {old: found[old] for old in sorted(found, key=len, reverse=True)}
