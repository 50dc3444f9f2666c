"""A session opened to be run again: its answers, its secrets, and the hosts that it may lead to."""

import os
import threading
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from agentrewind_cli.config.env_files import EnvFiles
from agentrewind_cli.config.file import load_config
from agentrewind_cli.config.secret_rules import secret_rules
from agentrewind_cli.engine.interfaces import Preset
from agentrewind_cli.engine.matching.matcher import Matcher
from agentrewind_cli.engine.presets import for_command, noise_in, presets_in
from agentrewind_cli.engine.reading import read_reply
from agentrewind_cli.engine.redaction import Redactor, Rules
from agentrewind_cli.engine.redaction.credentials import without_keys
from agentrewind_cli.engine.redaction.rules import PATTERN_RULE, checksum
from agentrewind_cli.engine.redaction.values import is_distinctive
from agentrewind_cli.errors import RewindError, Say
from agentrewind_cli.gateway.http.encoding import decompressed
from agentrewind_cli.gateway.proxy import hosts
from agentrewind_cli.gateway.routes import Route, Routes, host_of, is_own_origin
from agentrewind_cli.installed import installed
from agentrewind_cli.program.child import Program
from agentrewind_cli.program.environment import Variables, applied, recorded_variables
from agentrewind_cli.session.body import Body
from agentrewind_cli.session.events import ROUTE_ALIAS, Event, HttpCall, ModelCall, Request
from agentrewind_cli.session.meta import RANDOM_RULE
from agentrewind_cli.session.model import Session
from agentrewind_cli.session.placeholders import restore, restore_bytes, restore_value
from agentrewind_cli.store.command_paths import home_folder
from agentrewind_cli.store.former_project import follower
from agentrewind_cli.store.reader import StoredSession
from agentrewind_cli.store.vault import Vault, VaultLocked, is_sealed


class Source:
    """`program` is what runs today. `trust` allows variables of a stranger's session that could steer it."""

    def __init__(self, session: Session, program: Program, say: Say, *, trust: bool = False) -> None:
        self.session = session
        self.program = program
        self.config = load_config(program.folder, Path.cwd())
        self.preset, self.intercept = interception(session.meta.intercept, program)
        self.env_files = EnvFiles(
            program.folder, program.command, [] if session.meta.foreign else session.meta.env_files
        )
        self.events = list(map(_readable, session.events()))
        self.vault, self.patterns = _read_vault(session, say)
        self._of_presets = noise_in(self.events, installed())
        self.has_file_check = False
        """Without one, a coding agent's tools are not ignored: it would then pass with the wrong files."""
        homes = {self.recorded_home: home_folder()} if self.recorded_home and home_folder() else {}
        self.run_at(homes | {session.meta.project or str(program.folder): str(program.folder)})
        calls = (event for event in self.events if isinstance(event, HttpCall))
        self.routes = list(dict.fromkeys(call.request.route for call in calls if call.request))
        origins = filter(None, map(hosts.service_at, self.routes))
        self.services = [origin for origin in origins if not hosts.is_listed(origin, self.intercept)]
        """The servers on the recording's machine whose traffic was captured."""
        self.say = say
        self._screening = threading.Lock()
        self._screened_for: set[str] = set()
        if isinstance(session, StoredSession) and session.was_changed:
            say(f"The events of {session.id} were changed after it was recorded.")
        self.is_trusted = trust or not session.meta.foreign
        self.restored = self._restored_variables(trusted=self.is_trusted)
        """What the recording adds to today's environment."""

    def run_at(self, folders: Mapping[str, str]) -> None:
        """Says where the program finds the folders that the recording names. Call it before anything is matched."""
        meta, rules = self.session.meta, self._todays_rules
        of_presets = self._of_presets if self.has_file_check else replace(self._of_presets, tools=(), outputs=())
        noise, self._folders = self.config.ignore.noise + of_presets, folders
        self.matcher = Matcher(
            self.events, meta, installed(), noise=noise, vault=self.vault, folders=folders, rules=rules
        )

    def rely_on_file_check(self) -> None:
        """Call it before anything is matched."""
        self.has_file_check = True
        if self.is_coding_agent:
            self.run_at(self._folders)

    @property
    def is_coding_agent(self) -> bool:
        return bool(self._of_presets.tools or self._of_presets.outputs)

    @property
    def agents_own_files(self) -> tuple[str, ...]:
        return self._of_presets.files

    @property
    def has_ignored_tools(self) -> bool:
        if self.is_coding_agent or not self.config.ignore.tools:
            return self.is_coding_agent
        replies = (read_reply(event, installed()) for event in self.events if isinstance(event, ModelCall))
        names = (call.name for reply in replies if reply for call in reply.tool_calls)
        return any(map(self.matcher.shapes.outputs.ignores, names))

    @cached_property
    def recognised(self) -> list[Preset]:
        """The presets of the coding agents that wrote the recorded requests."""
        return presets_in(self.events, installed())

    @property
    def recorded_home(self) -> str:
        """Another home folder that the recording names. Empty if the command gives it to the program as mere text."""
        home = self.session.meta.home
        is_text = any(home in word and not os.path.exists(word) for word in self.program.command)
        return "" if is_text or home == home_folder() else home

    @property
    def available_variables(self) -> dict[str, str]:
        """The variables that the program has today, or may load from a file."""
        in_files = {name: value for file in self.env_files.all for name, value in file.settings.items()}
        return in_files | applied(self.program.environ, self.restored)

    def _restored_variables(self, *, trusted: bool) -> Variables:
        restored, refused = recorded_variables(self.session.meta, self.vault, trusted=trusted)
        if refused:
            self.say(
                f"The recorded {', '.join(refused)} was not set, because the session is not your own. --trust sets it."
            )
        if isinstance(self.session, StoredSession) and any(restored.values()):
            follow = follower(self.session, self.program.folder)
            return {name: value and follow(value, ()) for name, value in restored.items()}
        return restored

    def secret_rules(self) -> Rules:
        """The rules for today's secrets and for those of the session."""
        rules = self._todays_rules()
        for secret in filter(is_distinctive, self.matcher.bindings.secrets()):
            rules.learn(secret, "parent")
        rules.hides_served_draws = RANDOM_RULE in self.session.meta.redaction.by_pattern
        return rules

    def _todays_rules(self) -> Rules:
        program, logs = self.program, [] if isinstance(self.session, StoredSession) else [self.session]
        return secret_rules(
            self.patterns, logs, folder=program.folder, env_files=self.env_files, environ=program.environ, for_run=True
        )

    def check_providers(self) -> None:
        """Raises if a provider of the session seems to be broken. Its calls would then not come to the gateway."""
        registry, meta = installed(), self.session.meta
        if meta.source or not (broken := [each for each in registry.entries(["plugin", "provider"]) if each.failure]):
            return
        for call in self.events:
            if not isinstance(call, HttpCall) or call.request is None:
                continue
            route = call.request.route.partition(ROUTE_ALIAS)[0]
            lacks_codec = isinstance(call, ModelCall) and call.codec not in registry.named("codec")
            if route not in registry.providers and "." not in route and (route not in meta.upstreams or lacks_codec):
                problem = f"{self.session.id} needs the provider {route}, and the plugin {broken[0].name!r} is broken."
                raise RewindError(problem, "Repair or remove that plugin. `agentrewind plugins check` shows the error.")

    def check_patterns(self, given: Sequence[str] = (), fix: str = "") -> None:
        """Raises if the patterns that redacted this session are missing. A fork would store their matches in clear."""
        redaction = self.session.meta.redaction
        known = {*self.config.redaction.patterns, *self.patterns, *given}
        used = (rule.removeprefix(PATTERN_RULE) for rule in redaction.by_pattern if rule.startswith(PATTERN_RULE))
        has_too_few = not self.patterns and any(number.isdecimal() and int(number) > len(known) for number in used)
        if has_too_few or not set(redaction.patterns) <= set(map(checksum, known)):
            raise RewindError(
                f"{self.session.id} was redacted with patterns that cannot be read here, so new matches would be "
                "stored in clear.",
                fix or "Put the same patterns under [redaction] in agentrewind.toml.",
            )

    def blob(self, name: str | None) -> bytes | None:
        """A blob of the session, with its secrets and masked values put back."""
        return None if name is None else self.matcher.bindings.data(self.session.blob(name))

    def took(self, route: str) -> bool:
        return any(each.partition(ROUTE_ALIAS)[0] == route.partition(ROUTE_ALIAS)[0] for each in self.routes)

    def seen_by(self, route: str) -> str:
        """The host that got this route's requests with their secrets. Empty if the session does not say."""
        meta, registry, base = self.session.meta, installed(), route.partition(ROUTE_ALIAS)[0]
        provider = registry.providers.get(base) or registry.provider_at(base)
        usual = provider.default_upstream if provider and provider.name == base else f"https://{base}"
        if route in meta.seen_by:
            return meta.seen_by[route]
        if meta.source:  # Other recorders name a route after its format. Only a cassette also has the host.
            return host_of(usual) if host_of(usual) in meta.intercept else ""
        names = (route, base, provider.name if provider else "")
        return host_of(next((meta.upstreams[name] for name in names if name in meta.upstreams), usual))

    def screened(self, request: Request, route: Route) -> Request:
        """The request to send on this route. A host that never saw the session's secrets gets placeholders."""
        if (host := host_of(route.upstream)) == self.seen_by(request.route):
            return request
        with self._screening:
            path = restore(self._screen.text(request.path), {})
            data = restore_bytes(self._screen.request_body(request.body).data, {})
            others = without_keys(request, installed().secret_headers).headers
            headers = request.headers | restore_value(self._screen.value(others), {})
            if (path, headers, data) == (request.path, request.headers, request.body.data):
                return request
            if host not in self._screened_for:
                self._screened_for.add(host)
                self.say(f"{host} never saw the secrets of {self.session.id}, so it gets placeholders for them.")
        return replace(request, path=path, headers=headers, body=Body(data))

    @cached_property
    def _screen(self) -> Redactor:
        return Redactor(self.secret_rules(), taken=self.session.meta.redaction.total)


def interception(words: Sequence[str], program: Program) -> tuple[Preset | None, list[str]]:
    """The program's preset, and the host patterns to intercept: those that `words` name, and those that it needs."""
    preset, needed = for_command(program.command, program.environ, installed())
    return preset, hosts.expand([*words, *needed], installed().providers)


def check_replayable(session: Session) -> None:
    if not session.meta.replayable:
        problem = f"{session.id} does not hold the traffic that a replay needs."
        raise RewindError(problem, "Read it with `agentrewind inspect`, or record a run with `agentrewind record`.")


def live_routes(
    source: Source, flags: Mapping[str, str], only: str | None = None, keyless: str | None = None
) -> Routes:
    """The routes for going live from a recording. Its stored upstreams count only if this user made it on this machine.
    `only` names the route that will be used, if there is just one. `keyless` is an address in `flags` that the user
    gave without naming its provider, so no key is sent there.
    """
    meta, config = source.session.meta, source.config
    is_own = not meta.foreign and is_sealed(meta)
    recorded = restore_value(meta.upstreams, source.vault) if is_own else {}
    unowned = {name: url for name, url in recorded.items() if name in meta.keyless}
    routes = Routes(
        installed(),
        source.program.environ,
        flags,
        recorded | config.upstreams,
        recorded=recorded.keys() - config.upstreams.keys(),
        env_files=source.env_files,
        follows_variables=source.preset is not None,
    )
    owned = {name: url for name, url in recorded.items() if name not in unowned}
    named = {name: url for name, url in flags.items() if url != keyless}
    routes.withhold_keys([*unowned.values(), keyless or ""], [owned, config.upstreams, named])
    for name in meta.upstreams.keys() - recorded.keys():
        if is_own_origin(name, meta.upstreams[name]) and name not in installed().providers:
            continue  # The program names an intercepted host itself.
        base = name.partition(ROUTE_ALIAS)[0]
        if only is not None and base != only.partition(ROUTE_ALIAS)[0]:
            continue
        provider = installed().providers.get(base)
        variables = provider.url_variables if provider else {}
        if base not in flags and base not in config.upstreams and not any(map(routes.variables.get, variables)):
            problem = f"{source.session.id} sent {base} to {meta.upstreams[name]}, but you did not record it here."
            raise RewindError(problem, f"Say where your key may go with --upstream {base}=URL.")
    return routes


def _readable(event: Event) -> Event:
    """A request is stored compressed if its recorder did not know the encoding."""
    if not (isinstance(event, HttpCall) and event.request and "content-encoding" in event.request.headers):
        return event
    request = decompressed(event.request)
    return replace(event, request=replace(request, noise=None) if event.request.noise is None else request)


def _read_vault(session: Session, say: Say) -> tuple[dict[str, str], list[str]]:
    """The session's secrets, and the patterns that --redact gave."""
    vault = Vault(session.path, session.meta.uid)
    try:
        return vault.read(), vault.patterns()
    except VaultLocked as error:
        say(f"The vault of {session.id} cannot be opened: {error}. Its secrets replay as placeholders.")
        return {}, []
