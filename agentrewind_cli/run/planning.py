"""Plans for recording and replaying. Nothing here imports the server, so that the program can start early."""

import contextlib
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from agentrewind_cli.config.env_files import EnvFiles
from agentrewind_cli.config.file import Config, Isolation, find_config, load_config
from agentrewind_cli.config.secret_rules import secret_rules
from agentrewind_cli.engine.policies import Policy, Strict, Warn
from agentrewind_cli.engine.redaction import Rules
from agentrewind_cli.errors import RewindError, Say
from agentrewind_cli.gateway.destination import Destination
from agentrewind_cli.gateway.files import RunFiles
from agentrewind_cli.gateway.plan import Plan
from agentrewind_cli.gateway.routes import Routes, host_of
from agentrewind_cli.gateway.source import Source, check_replayable, interception, live_routes
from agentrewind_cli.installed import installed
from agentrewind_cli.program import environment
from agentrewind_cli.program.child import Program
from agentrewind_cli.program.draw_folder import capture_for
from agentrewind_cli.run import proxy_variables as proxy
from agentrewind_cli.run.isolating import recording_files, rerun_files, track_rerun
from agentrewind_cli.session.meta import Meta, Parent
from agentrewind_cli.session.model import Session
from agentrewind_cli.store.folder import Store, check_id, new_id, relative_folder
from agentrewind_cli.store.recorder import Recorder
from agentrewind_cli.workspace.roots import is_home

DriftMode = Literal["strict", "warn", "passthrough"]


class RecordOptions(Struct, kw_only=True):
    id: str | None = None
    force: bool = False
    tags: Sequence[str] = ()
    env: Sequence[str] = ()
    upstreams: Mapping[str, str] = {}
    redact: Sequence[str] = ()
    intercept: Sequence[str] = ()
    entropy: bool | None = None
    """None means yes if there is a command, unless the recording that this one replaces has no draws."""
    workspace: str | bool | None = None
    """A folder, True for the usual one, or False for none. None leaves the choice to agentrewind.toml."""


class ReplayOptions(Struct, kw_only=True):
    drift: DriftMode = "strict"
    speed: float = 0
    """How many times faster than recorded the answers come. Zero means no waiting at all."""
    allow_hosts: Sequence[str] = ()
    upstreams: Mapping[str, str] = {}
    trust: bool = False
    isolation: Isolation | None = None
    """None leaves the choice to agentrewind.toml, and then takes the strongest level that works here."""


def plan_record(store: Store, program: Program, options: RecordOptions, say: Say, path: Path | None = None) -> Plan:
    """Creates the new session, at `path` if that is given and otherwise in the store."""
    registry, config, environ = installed(), load_config(program.folder), program.environ
    preset, intercept = interception([*config.record.intercept, *options.intercept], program)
    if intercept:
        proxy.check_own_proxy(environ)
    env_files = EnvFiles(program.folder, program.command)
    routes = Routes(
        registry,
        environ,
        options.upstreams,
        config.upstreams,
        env_files=env_files,
        follows_variables=preset is not None,
    )
    rules = secret_rules(options.redact, folder=program.folder, env_files=env_files, environ=environ, for_run=True)
    path = path or store.path / (new_id() if options.id is None else check_id(options.id))
    names = [*config.record.env, *options.env]
    if wrong := [name for name in names if not name or "=" in name]:
        problem = f"--env takes a variable's name, not {wrong[0].partition('=')[0]}=VALUE."
        raise RewindError(problem, "Set the variable first, then name it.")
    meta = Meta(tags=list(options.tags), env={name: environ.get(name) for name in names}, intercept=intercept)
    if config.record.entropy and (bool(program.command) if options.entropy is None else options.entropy):
        meta.entropy = capture_for(environ)
    workspace = _workspace(options, config, program)
    store.prepare()
    recorder = _recorder(path, meta, program, rules, say, force=options.force)
    recorder.keep_patterns(options.redact)
    with _discarding_on_failure(recorder):
        files = recording_files(recorder, program, workspace, say, preset)
    return Plan(
        mode="record",
        program=program,
        policy=Policy(),
        registry=registry,
        say=say,
        routes=routes,
        recorder=recorder,
        allow_hosts=config.replay.allow_hosts,
        intercept=intercept,
        preset=preset,
        files=files,
    )


def plan_replay(
    session: Session, store: Store, program: Program, options: ReplayOptions, say: Say, *, is_test: bool = False
) -> Plan:
    """A passthrough writes its fork into `store`. A test always runs today's code, even for a coding agent."""
    from agentrewind_cli.engine.fork import Passthrough

    check_replayable(session)
    source = Source(session, program, say, trust=options.trust)
    source.check_providers()
    routes = None
    if options.drift == "passthrough":
        source.check_patterns()
        routes = live_routes(source, options.upstreams)
        store.prepare()
    files = rerun_files(source, options.isolation, tests_todays_code=is_test)
    policy = {"strict": Strict, "warn": Warn, "passthrough": Passthrough}[options.drift]
    plan = Plan(
        mode="replay",
        program=source.program,
        policy=policy(source.matcher, source.secret_rules()),
        registry=installed(),
        say=say,
        source=source,
        speed=options.speed,
        allow_hosts=[*source.config.replay.allow_hosts, *options.allow_hosts],
        intercept=source.intercept,
        preset=source.preset,
        files=files,
    )
    if routes is None:
        return plan
    recorder = child_recorder(store.path / new_id(), source, routes)
    track_rerun(files, source, recorder)
    return replace(plan, mode="fork", routes=routes, recorder=recorder)


def plan_fork(
    source: Source,
    policy: Policy,
    recorder: Recorder,
    routes: Routes,
    destination: Destination | None,
    allow_hosts: Sequence[str],
    files: RunFiles,
) -> Plan:
    return Plan(
        mode="fork",
        program=source.program,
        policy=policy,
        registry=installed(),
        say=source.say,
        source=source,
        recorder=recorder,
        routes=routes,
        destination=destination,
        allow_hosts=[*source.config.replay.allow_hosts, *allow_hosts],
        files=files,
        intercept=source.intercept,
        preset=source.preset,
    )


def child_recorder(
    path: Path, source: Source, routes: Routes, *, step: int = 0, force: bool = False, extra: Mapping[str, Any] = {}
) -> Recorder:
    """Creates the session of a fork of `source` at `step`. The parent's secrets are redacted in it too."""
    parent = source.session
    environ = environment.applied(source.program.environ, source.restored)
    meta = Meta(
        origin="fork",
        parent=Parent(id=parent.id, uid=parent.meta.uid, step=step),
        foreign=parent.meta.foreign,
        env={name: environ.get(name) for name in parent.meta.env},
        secret_variables=parent.meta.secret_variables,
        env_files=parent.meta.env_files,
        seen_by=_moved_routes(source, routes),
        extra=dict(extra),
        intercept=list(source.intercept),
        entropy=parent.meta.entropy,
    )
    recorder = _recorder(path, meta, source.program, source.secret_rules(), source.say, force=force)
    recorder.keep_patterns(source.patterns)
    # A route that the child uses only in its prefix must still lead to the same host when the child is forked.
    for route in routes.table.values():
        if route.name in parent.meta.upstreams and route.upstream and not route.is_default:
            recorder.keep_upstream(route.name, route.upstream, is_keyless=route.is_keyless)
    return recorder


def _recorder(path: Path, meta: Meta, program: Program, rules: Rules, say: Say, *, force: bool) -> Recorder:
    meta.command, meta.cwd, meta.replayable = program.command, relative_folder(program.folder, path), True
    variables = environment.secret_variables(program.environ)
    meta.secret_variables = sorted({*meta.secret_variables, *(variables.keys() & meta.env.keys())})
    return Recorder(path, meta, rules, installed(), say, folder=str(program.folder), variables=variables, force=force)


def _workspace(options: RecordOptions, config: Config, program: Program) -> Path | Literal[False] | None:
    """Returns the folder that the user chose, False for no workspace, or None for the usual one."""
    chosen, base = options.workspace, program.folder
    if chosen is None:
        chosen, base = config.record.workspace, (find_config(program.folder) or base).parent
    if isinstance(chosen, bool) or not program.command:
        return None if chosen else False
    folder = (base / os.path.expanduser(chosen)).resolve()
    if not folder.is_dir():
        raise RewindError(f"The workspace {folder} is not a folder.", "Name one that exists.")
    if is_home(folder):
        raise RewindError(f"{folder} cannot be a workspace, because it is no project.", "Name a folder inside it.")
    return folder


@contextlib.contextmanager
def _discarding_on_failure(recorder: Recorder) -> Iterator[None]:
    try:
        yield
    except BaseException:
        recorder.discard()
        raise


def _moved_routes(source: Source, routes: Routes) -> dict[str, str]:
    """The routes that now lead to another host, each with the host that it led to in the recording."""
    today = {name: routes.find(name, is_programs_choice=True) for name in source.routes}
    moved = (name for name, route in today.items() if not route or host_of(route.upstream) != source.seen_by(name))
    return {name: source.seen_by(name) for name in moved}
