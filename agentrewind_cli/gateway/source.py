"""A session opened to be run again: its answers, its secrets, and the hosts that it may lead to."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from agentrewind_cli.engine.config import Config
from agentrewind_cli.engine.matching.matcher import Matcher
from agentrewind_cli.engine.matching.shapes import ROUTE_ALIAS
from agentrewind_cli.engine.preset import Preset
from agentrewind_cli.engine.presets import noise_in
from agentrewind_cli.engine.redaction import Rules
from agentrewind_cli.engine.registry import installed
from agentrewind_cli.errors import RewindError
from agentrewind_cli.gateway import dotenv
from agentrewind_cli.gateway.routes import Routes, is_own_origin
from agentrewind_cli.session.events import HttpCall
from agentrewind_cli.session.model import Session
from agentrewind_cli.session.placeholders import restore_value
from agentrewind_cli.session.reader import StoredSession
from agentrewind_cli.session.vault import Vault, VaultLocked, is_sealed


class Source:
    """`folder` and `preset` are those of the program that runs today."""

    def __init__(
        self, session: Session, folder: Path, preset: Preset | None, config: Config, say: Callable[[str], None]
    ) -> None:
        self.session = session
        self.preset = preset
        self._folder = folder
        self.events = list(session.events())
        self.vault, self.patterns = _read_vault(session, say)
        noise = config.ignore.noise + noise_in(self.events, installed())
        self.matcher = Matcher(
            self.events, session.meta, installed(), noise=noise, vault=self.vault, folder=str(folder)
        )
        calls = (event for event in self.events if isinstance(event, HttpCall))
        self.routes = list(dict.fromkeys(call.request.route for call in calls if call.request))
        if isinstance(session, StoredSession) and session.meta.events_hash not in ("", session.events_hash):
            say(f"The events of {session.id} were changed after it was recorded.")

    def secret_rules(self, environ: Mapping[str, str], config: Config) -> Rules:
        """Today's secrets, and the session's."""
        rules = secret_rules(environ, config, self.patterns)
        dotenv.learn_secrets(self._folder, rules)
        for secret in self.matcher.bindings.secrets():
            rules.learn(secret, "parent")
        return rules

    def lacks_patterns(self, config: Config, given: Sequence[str] = ()) -> bool:
        """Whether the recording was redacted by more patterns than are known today."""
        known = len(config.redaction.patterns) + len(self.patterns) + len(given)
        used = (rule.partition(":") for rule in self.session.meta.redaction.by_pattern)
        return any(kind == "pattern" and number.isdecimal() and int(number) > known for kind, _, number in used)

    def blob(self, name: str | None) -> bytes | None:
        """With secrets and masked values put back."""
        return None if name is None else self.matcher.bindings.data(self.session.blob(name))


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


def secret_rules(environ: Mapping[str, str], config: Config, patterns: Sequence[str] = ()) -> Rules:
    return Rules.from_environment(environ, [*config.redaction.patterns, *patterns], enabled=config.redaction.enabled)


def _read_vault(session: Session, say: Callable[[str], None]) -> tuple[dict[str, str], list[str]]:
    """Its secrets, and the patterns that --redact gave."""
    vault = Vault(session.path, session.meta.uid)
    try:
        return vault.read(), vault.patterns()
    except VaultLocked as error:
        say(f"The vault of {session.id} cannot be opened: {error}. Its secrets replay as placeholders.")
        return {}, []
