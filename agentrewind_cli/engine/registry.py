"""Holds what the plugins have registered. A broken plugin is reported, and stops nothing else."""

from collections.abc import Callable, Iterable
from fnmatch import fnmatchcase
from functools import cache
from typing import Any

import pluggy
from msgspec import Struct

from agentrewind_cli.engine.coding_agents import CodingAgent
from agentrewind_cli.engine.interfaces import Codec, Preset, Provider, Scorer
from agentrewind_cli.engine.isolation import command_stand_in, stand_in
from agentrewind_cli.errors import Say
from agentrewind_cli.session.events import Request
from agentrewind_cli.session.loader import Loader

GROUP = "agentrewind"
OWN_DISTRIBUTION = "agentrewind-cli"
INTERFACES: dict[str, type] = {
    "codec": Codec,
    "provider": Provider,
    "loader": Loader,
    "scorer": Scorer,
    "preset": Preset,
    "agent": CodingAgent,
}

hookimpl = pluggy.HookimplMarker(GROUP)
_hookspec = pluggy.HookspecMarker(GROUP)


class Hooks:
    """Each hook returns a list of objects that have a `name`. It is called only when its kind is needed."""

    @_hookspec
    def agentrewind_codecs(self) -> Any: ...
    @_hookspec
    def agentrewind_providers(self) -> Any: ...
    @_hookspec
    def agentrewind_loaders(self) -> Any: ...
    @_hookspec
    def agentrewind_scorers(self) -> Any: ...
    @_hookspec
    def agentrewind_presets(self) -> Any: ...
    @_hookspec
    def agentrewind_agents(self) -> Any: ...
    @_hookspec
    def agentrewind_commands(self) -> Any: ...


class PluginEntry(Struct):
    """One thing that a plugin registered, or one failure of a plugin."""

    name: str
    kind: str
    distribution: str
    value: Any = None
    """The plugin's own object. Only the conformance checks call it directly."""
    stand_in: Any = None
    failure: BaseException | None = None

    @property
    def error(self) -> str | None:
        return None if self.failure is None else f"{type(self.failure).__name__}: {self.failure}"


class Registry:
    """`say` is told about each broken plugin, once."""

    def __init__(self, say: Say = lambda message: None) -> None:
        self._say = cache(say)
        self._plugins: list[tuple[str, str, pluggy.HookRelay]] = []
        self._entries: dict[str, list[PluginEntry]] = {"plugin": []}
        self._codecs: list[Codec] | None = None
        self._secret_headers: frozenset[str] | None = None

    def add(self, name: str, plugin: object, distribution: str = "") -> None:
        """Registers a module or an object that has hooks."""
        # Each plugin has its own manager, because a manager stops at the first hook that raises.
        manager = pluggy.PluginManager(GROUP)
        manager.add_hookspecs(Hooks)
        manager.register(plugin, name)
        hooks = manager.get_hookcallers(plugin) or ()
        if not any(hook.has_spec() for hook in hooks):
            raise LookupError("it has no known hook, such as agentrewind_codecs, that is marked with @hookimpl")
        if unknown := [hook.name for hook in hooks if not hook.has_spec()]:
            self._say(f"the plugin {name!r} has a hook that this release does not know: {', '.join(unknown)}")
        self._plugins.append((name, distribution, manager.hook))
        self._entries = {"plugin": self._entries["plugin"]}
        self._codecs = self._secret_headers = None

    def load(self, name: str, distribution: str, load: Callable[[], object]) -> None:
        """Registers the plugin that `load` imports. If that fails, the plugin is listed as broken."""
        try:
            self.add(name, load(), distribution)
        except (Exception, SystemExit) as error:
            self._entries["plugin"].append(self._failed(name, "plugin", distribution, error))

    def entries(self, kinds: Iterable[str] = ("plugin", *INTERFACES, "command")) -> list[PluginEntry]:
        """Returns everything of these kinds, failures included. Other distributions come before the built-ins."""
        found: list[PluginEntry] = []
        for kind in kinds:
            if kind not in self._entries:
                entries = [entry for plugin in self._plugins for entry in self._call_hook(kind, *plugin)]
                self._entries[kind] = sorted(entries, key=lambda entry: entry.distribution == OWN_DISTRIBUTION)
            found += self._entries[kind]
        return found

    def named(self, kind: str) -> dict[str, Any]:
        """Returns the working plugins of one kind, by name."""
        found: dict[str, Any] = {}
        for entry in self.entries([kind]):
            if entry.failure is None:
                found.setdefault(entry.name, entry.stand_in)
        return found

    @property
    def codecs(self) -> list[Codec]:
        if self._codecs is None:
            self._codecs = sorted(self.named("codec").values(), key=lambda codec: -codec.priority)
        return self._codecs

    @property
    def providers(self) -> dict[str, Provider]:
        return self.named("provider")

    @property
    def secret_headers(self) -> frozenset[str]:
        """The providers' secret headers. Their secret query keys are here too, as `ROUTE KEY` or `HOST KEY`."""
        if self._secret_headers is None:  # It is read for every header of every request.
            names: set[str] = set()
            for provider in self.providers.values():
                names.update(map(str.lower, provider.secret_headers))
                routes = (provider.name, *provider.hosts)
                names.update(f"{route} {key}" for key in provider.secret_query_keys for route in routes)
            self._secret_headers = frozenset(names)
        return self._secret_headers

    @property
    def loaders(self) -> dict[str, Loader]:
        return self.named("loader")

    @property
    def presets(self) -> dict[str, Preset]:
        return self.named("preset")

    def codec_for(self, request: Request) -> Codec | None:
        return next((codec for codec in self.codecs if codec.recognises(request)), None)

    def provider_at(self, host: str) -> Provider | None:
        host = host.lower().rstrip(".")
        return next((p for p in self.providers.values() if any(fnmatchcase(host, h) for h in p.hosts)), None)

    def _call_hook(self, kind: str, name: str, distribution: str, hooks: pluggy.HookRelay) -> list[PluginEntry]:
        try:
            results = getattr(hooks, f"agentrewind_{kind}s")()
            return [self._entry(kind, name, distribution, value) for result in results for value in result]
        except (Exception, SystemExit) as error:
            return [self._failed(name, kind, distribution, error)]

    def _entry(self, kind: str, name: str, distribution: str, value: Any) -> PluginEntry:
        """An object that is not valid fails alone. It is listed under its plugin's `name` if it has no name."""
        try:
            if not _is_of_kind(value, kind):
                raise TypeError(f"{value!r} is not an instance of {kind.title()}")
            if not isinstance(value.name, str):
                raise TypeError("its `name` is not a string")
            name = value.name
            if (interface := INTERFACES.get(kind)) is None:
                return PluginEntry(name, kind, distribution, value, command_stand_in(value))
            is_built_in = distribution == OWN_DISTRIBUTION
            return PluginEntry(name, kind, distribution, value, stand_in(value, interface, self._say, is_built_in))
        except (Exception, SystemExit) as error:
            return self._failed(name, kind, distribution, error)

    def _failed(self, name: str, kind: str, distribution: str, error: BaseException) -> PluginEntry:
        entry = PluginEntry(name, kind, distribution, failure=error)
        self._say(f"the plugin {name!r} is broken and was skipped: {entry.error!r}. See `agentrewind plugins check`.")
        return entry


def _is_of_kind(value: object, kind: str) -> bool:
    """A command is known by click's method, because the engine does not import click. A scorer needs no base class."""
    if kind in ("command", "scorer"):
        return hasattr(value, "make_context" if kind == "command" else "score")
    return isinstance(value, INTERFACES[kind])
