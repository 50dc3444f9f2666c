"""What is settled before a program starts. Nothing here imports the server, so that the program starts early."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from msgspec import Struct, field

from agentrewind_cli.engine.config import Config, load_config
from agentrewind_cli.engine.fork import Passthrough
from agentrewind_cli.engine.matching.matcher import Matcher
from agentrewind_cli.engine.matching.shapes import ROUTE_ALIAS
from agentrewind_cli.engine.policies import Policy, Strict, Warn
from agentrewind_cli.engine.preset import Preset
from agentrewind_cli.engine.recorder import Recorder
from agentrewind_cli.engine.redaction import Rules
from agentrewind_cli.engine.registry import Registry, installed
from agentrewind_cli.errors import RewindError
from agentrewind_cli.gateway import environment, presets
from agentrewind_cli.gateway.destination import Destination
from agentrewind_cli.gateway.entropy import capture_for
from agentrewind_cli.gateway.proxy import hosts
from agentrewind_cli.gateway.proxy import variables as proxy
from agentrewind_cli.gateway.routes import Routes, is_own_origin
from agentrewind_cli.session.events import HttpCall
from agentrewind_cli.session.meta import Meta, Parent
from agentrewind_cli.session.model import Session
from agentrewind_cli.session.placeholders import restore_value
from agentrewind_cli.session.reader import StoredSession
from agentrewind_cli.session.store import Store, check_id, new_id, relative_folder
from agentrewind_cli.session.vault import Vault, VaultLocked, is_sealed

if TYPE_CHECKING:
    from agentrewind_cli.gateway.hold import Hold

Say = Callable[[str], None]
DriftMode = Literal["strict", "warn", "passthrough"]


class Program(Struct, kw_only=True):
    """What runs. With no command, the caller runs it."""

    command: list[str] = []
    folder: Path = field(default_factory=Path.cwd)
    environ: Mapping[str, str] = field(default_factory=lambda: dict(os.environ))


class RecordOptions(Struct, kw_only=True):
    id: str | None = None
    force: bool = False
    tags: Sequence[str] = ()
    env: Sequence[str] = ()
    upstreams: Mapping[str, str] = {}
    redact: Sequence[str] = ()
    intercept: Sequence[str] = ()
    entropy: bool = True


class ReplayOptions(Struct, kw_only=True):
    drift: DriftMode = "strict"
    speed: float = 0
    """A multiple of the recorded pace; zero is no waiting at all."""
    allow_hosts: Sequence[str] = ()
    upstreams: Mapping[str, str] = {}
    trust: bool = False


class Source:
    """A session opened for replaying."""

    def __init__(self, session: Session, program: Program, config: Config, registry: Registry, say: Say) -> None:
        self.session = session
        self.events = list(session.events())
        self.preset, self.intercept = _interception(session.meta.intercept, program, registry)
        self.vault = _read_vault(session, say)
        noise = config.ignore.noise + presets.noise_in(self.events, registry)
        self.matcher = Matcher(
            self.events, session.meta, registry, noise=noise, vault=self.vault, folder=str(program.folder)
        )
        calls = (event for event in self.events if isinstance(event, HttpCall))
        self.routes = list(dict.fromkeys(call.request.route for call in calls if call.request))
        if isinstance(session, StoredSession) and session.meta.events_hash not in ("", session.events_hash):
            say(f"The events of {session.id} were changed after it was recorded.")

    def secret_rules(self, environ: Mapping[str, str], config: Config) -> Rules:
        """Today's secrets, and the session's."""
        rules = secret_rules(environ, config)
        for secret in self.matcher.bindings.secrets():
            rules.learn(secret, "parent")
        return rules

    def blob(self, name: str | None) -> bytes | None:
        """With secrets and masked values put back."""
        return None if name is None else self.matcher.bindings.data(self.session.blob(name))


class Plan(Struct, kw_only=True):
    program: Program
    policy: Policy
    registry: Registry
    config: Config
    say: Say
    routes: Routes | None = None
    """None in a replay, whose gateway then has no way to an upstream."""
    destination: Destination | None = None
    """Where a fork sends its model calls instead."""
    recorder: Recorder | None = None
    source: Source | None = None
    speed: float = 0
    allow_hosts: Sequence[str] = ()
    restored: environment.Variables = {}
    """What the source's recording adds to today's environment."""
    intercept: Sequence[str] = ()
    """Patterns of the hosts that are recorded or replayed through the proxy."""
    preset: Preset | None = None
    hold: "Hold | None" = None

    def variables(self, address: str, url: str) -> environment.Variables:
        """What to set for a program, given the gateway's address, and its URL with the token."""
        environ, providers = self.program.environ, self.registry.providers.values()
        used = [route.partition(ROUTE_ALIAS)[0] for route in self.source.routes] if self.source else []
        variables = dict(self.restored)
        if self.source:
            today = environment.applied(environ, variables)
            meta = self.source.session.meta
            keyed = [*used, *(provider.name for provider in map(self.registry.provider_at, used) if provider)]
            variables |= environment.dummy_keys(meta, providers, today, keyed, withhold=self.routes is None)
        variables |= environment.redirection(url, providers, environ, self.routes, used, self.intercept)
        variables |= self.preset.variables if self.preset else {}
        return variables | self._proxy_variables(address, url, environment.applied(environ, variables))

    def _proxy_variables(self, address: str, url: str, environ: Mapping[str, str]) -> environment.Variables:
        url = proxy.proxy_url(address, url)
        watched = hosts.expand([hosts.ALL_PROVIDERS], self.registry.providers)
        if self.routes is None:  # A refusal needs no token.
            return proxy.guarding(
                url if self.intercept else address, self.intercept, watched, self.allow_hosts, environ
            )
        if self.intercept:
            return proxy.intercepting(url, self.intercept, watched, environ)
        # --no-entropy is the way to run a program with none of our code in it.
        shims = self.recorder is not None and self.recorder.meta.entropy is not None
        # A shell or a process that outlives the gateway would lose its network to a proxy that it did not ask for.
        return proxy.watching(url, watched, environ, shims=shims) if self.program.command else {}


def plan_record(store: Store, program: Program, options: RecordOptions, say: Say, path: Path | None = None) -> Plan:
    """`path` is for a draft, which has no id yet."""
    registry, config, environ = installed(), load_config(program.folder), program.environ
    preset, intercept = _interception([*config.record.intercept, *options.intercept], program, registry)
    if intercept:
        proxy.check_own_proxy(environ)
    routes = Routes(registry, environ, options.upstreams, config.upstreams, follows_variables=preset is not None)
    rules = secret_rules(environ, config, options.redact)
    path = path or store.path / (new_id() if options.id is None else check_id(options.id))
    names = [*config.record.env, *options.env]
    if wrong := [name for name in names if not name or "=" in name]:
        problem = f"--env takes a variable's name, not {wrong[0].partition('=')[0]}=VALUE."
        raise RewindError(problem, "Set the variable first, then name it.")
    meta = Meta(tags=list(options.tags), env={name: environ.get(name) for name in names}, intercept=intercept)
    if options.entropy and config.record.entropy and program.command:
        meta.entropy = capture_for(environ)
    store.prepare()
    recorder = _recorder(path, meta, program, rules, say, force=options.force)
    return Plan(
        program=program,
        policy=Policy(),
        registry=registry,
        config=config,
        say=say,
        routes=routes,
        recorder=recorder,
        intercept=intercept,
        preset=preset,
    )


def plan_replay(session: Session, store: Store, program: Program, options: ReplayOptions, say: Say) -> Plan:
    """`store` gets the child session of a passthrough."""
    check_replayable(session)
    plan, source = plan_source(session, program, say, trust=options.trust)
    policy = {"strict": Strict, "warn": Warn, "passthrough": Passthrough}[options.drift]
    plan.policy = policy(source.matcher, secret_rules(program.environ, plan.config))
    plan.speed, plan.allow_hosts = options.speed, [*plan.config.replay.allow_hosts, *options.allow_hosts]
    if options.drift == "passthrough":
        plan.routes = live_routes(source, program.environ, options.upstreams, plan.config)
        store.prepare()
        plan.recorder = child_recorder(store.path / new_id(), source, plan)
    return plan


def plan_source(session: Session, program: Program, say: Say, *, trust: bool) -> tuple[Plan, Source]:
    """What a replay and a fork have in common. The caller sets the policy."""
    registry, config = installed(), load_config(program.folder, Path.cwd())
    source = Source(session, program, config, registry, say)
    trusted = trust or not session.meta.foreign
    restored, refused = environment.recorded_variables(session.meta, source.vault, trusted=trusted)
    if refused:
        say(f"The recorded {', '.join(refused)} was not set, as the session is not your own. --trust sets it.")
    plan = Plan(
        program=program, policy=Policy(), registry=registry, config=config, say=say, source=source, restored=restored
    )
    plan.preset, plan.intercept = source.preset, source.intercept
    return plan, source


def check_replayable(session: Session) -> None:
    if not session.meta.replayable:
        problem = f"{session.id} does not hold the traffic that a replay needs."
        raise RewindError(problem, "Read it with `agentrewind inspect`, or record a run with `agentrewind record`.")


def live_routes(
    source: Source, environ: Mapping[str, str], flags: Mapping[str, str], config: Config, only: str | None = None
) -> Routes:
    """For going live from a recording. Its own upstreams count only if this user made it on this machine.

    `only` names the route that will be used, if it is known that there is just one.
    """
    meta = source.session.meta
    is_own = not meta.foreign and is_sealed(meta)
    recorded = restore_value(meta.upstreams, source.vault) if is_own else {}
    routes = Routes(
        installed(), environ, flags, recorded | config.upstreams, follows_variables=source.preset is not None
    )
    for name in meta.upstreams.keys() - recorded.keys():
        if is_own_origin(name, meta.upstreams[name]) and name not in installed().providers:
            continue  # The program names an intercepted host itself.
        base = name.partition(ROUTE_ALIAS)[0]
        if only is not None and base != only.partition(ROUTE_ALIAS)[0]:
            continue
        provider = installed().providers.get(base)
        variables = provider.url_variables if provider else {}
        if base not in flags and base not in config.upstreams and not any(map(environ.get, variables)):
            problem = f"{source.session.id} sent {base} to {meta.upstreams[name]}, but you did not record it here."
            raise RewindError(problem, f"Say where your key may go with --upstream {base}=URL.")
    return routes


def child_recorder(
    path: Path, source: Source, plan: Plan, *, step: int = 0, force: bool = False, extra: Mapping[str, Any] = {}
) -> Recorder:
    """For a fork of `source` at `step`. The parent's secrets stay secrets."""
    parent = source.session
    environ = environment.applied(plan.program.environ, plan.restored)
    rules = source.secret_rules(environ, plan.config)
    meta = Meta(
        origin="fork",
        parent=Parent(id=parent.id, uid=parent.meta.uid, step=step),
        foreign=parent.meta.foreign,
        env={name: environ.get(name) for name in parent.meta.env},
        secret_variables=parent.meta.secret_variables,
        extra=dict(extra),
        intercept=list(plan.intercept),
        entropy=parent.meta.entropy,
    )
    recorder = _recorder(path, meta, plan.program, rules, plan.say, force=force)
    # A route that the child uses only in its prefix must still lead to the same host when the child is forked.
    for route in plan.routes.table.values() if plan.routes else ():
        if route.name in parent.meta.upstreams and route.upstream and not route.is_default:
            recorder.keep_upstream(route.name, route.upstream)
    return recorder


def secret_rules(environ: Mapping[str, str], config: Config, patterns: Sequence[str] = ()) -> Rules:
    return Rules.from_environment(environ, [*config.redaction.patterns, *patterns], enabled=config.redaction.enabled)


def _interception(words: Sequence[str], program: Program, registry: Registry) -> tuple[Preset | None, list[str]]:
    preset, needed = presets.for_command(program.command, program.environ, registry)
    return preset, hosts.expand([*words, *needed], registry.providers)


def _recorder(path: Path, meta: Meta, program: Program, rules: Rules, say: Say, *, force: bool) -> Recorder:
    meta.command, meta.cwd, meta.replayable = program.command, relative_folder(program.folder, path), True
    meta.secret_variables = sorted({*meta.secret_variables, *environment.secret_variables(program.environ)})
    return Recorder(path, meta, rules, installed(), say, folder=str(program.folder), force=force)


def _read_vault(session: Session, say: Say) -> dict[str, str]:
    try:
        return Vault(session.path, session.meta.uid).read()
    except VaultLocked as error:
        say(f"The vault of {session.id} cannot be opened: {error}. Its secrets replay as placeholders.")
        return {}
