"""Finds plugins through the `agentrewind` entry-point group. A broken one is reported and stops nothing else."""

import sys
from collections.abc import Callable, Iterable
from fnmatch import fnmatchcase
from typing import Any, Protocol, runtime_checkable

import pluggy
from msgspec import Struct

from agentrewind_cli.engine.interfaces import Codec, Preset, Provider
from agentrewind_cli.session.events import Request
from agentrewind_cli.session.loader import Loader

GROUP = "agentrewind"
OWN_DISTRIBUTION = "agentrewind-cli"


KINDS = ("codec", "provider", "loader", "scorer", "preset", "command")

hookimpl = pluggy.HookimplMarker(GROUP)
_hookspec = pluggy.HookspecMarker(GROUP)


@runtime_checkable
class _Command(Protocol):
    """As click has them."""

    def make_context(self) -> Any: ...


_BASE_CLASSES = {
    "command": _Command,
    "codec": Codec,
    "provider": Provider,
    "loader": Loader,
    "preset": Preset,
}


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
    def agentrewind_commands(self) -> Any: ...


class PluginEntry(Struct):
    """One thing that a plugin registered, or its failure to."""

    name: str
    kind: str
    distribution: str
    error: str | None = None
    value: Any = None


class Registry:
    def __init__(self) -> None:
        self._manager = pluggy.PluginManager(GROUP)
        self._manager.add_hookspecs(Hooks)
        self._distributions: dict[str, tuple[str, str]] = {}
        self._entries: dict[str, list[PluginEntry]] = {"plugin": []}
        self._codecs: list[Codec] | None = None

    def add(self, name: str, plugin: object, distribution: str = "") -> None:
        """Register a module or an object that has hooks."""
        key = f"{distribution}:{name}"
        self._manager.register(plugin, key)
        self._distributions[key] = name, distribution
        self._entries = {"plugin": self._entries["plugin"]}
        self._codecs = None

    def load(self, name: str, distribution: str, load: Callable[[], object]) -> None:
        """Register the plugin that `load` imports. If that fails, it is listed as broken."""
        try:
            self.add(name, plugin := load(), distribution)
            self._check_hooks(plugin)
        except (Exception, SystemExit) as error:
            self._entries["plugin"].append(_failure(name, "plugin", distribution, error))

    def entries(self, kinds: Iterable[str] = ("plugin", *KINDS)) -> list[PluginEntry]:
        """Everything of these kinds, failures included. Other distributions come before the built-ins."""
        found: list[PluginEntry] = []
        for kind in kinds:
            if kind not in self._entries:
                self._entries[kind] = self._collect(kind)
            found += self._entries[kind]
        return found

    def named(self, kind: str) -> dict[str, Any]:
        """The working plugins of one kind, by name."""
        found: dict[str, Any] = {}
        for entry in self.entries([kind]):
            if entry.error is None:
                found.setdefault(entry.name, entry.value)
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
    def secret_headers(self) -> set[str]:
        return {name for provider in self.providers.values() for name in provider.secret_headers}

    @property
    def loaders(self) -> dict[str, Loader]:
        return self.named("loader")

    @property
    def presets(self) -> dict[str, Preset]:
        return self.named("preset")

    def codec_for(self, request: Request) -> Codec | None:
        for codec in self.codecs:
            try:
                if codec.recognises(request):
                    return codec
            except Exception as error:
                self._entries["codec"].append(_failure(codec.name, "codec", "", error))
                self._codecs = [other for other in self.codecs if other is not codec]
        return None

    def provider_at(self, host: str) -> Provider | None:
        host = host.lower().rstrip(".")
        return next((p for p in self.providers.values() if any(fnmatchcase(host, h) for h in p.hosts)), None)

    def _check_hooks(self, plugin: object) -> None:
        """A plugin that registers nothing is a mistake that its author would otherwise have to guess."""
        if not any(hook.has_spec() for hook in self._manager.get_hookcallers(plugin) or ()):
            raise LookupError("it has no known hook, such as agentrewind_codecs, that is marked with @hookimpl")

    def _collect(self, kind: str) -> list[PluginEntry]:
        entries = []
        for hook in getattr(self._manager.hook, f"agentrewind_{kind}s").get_hookimpls():
            name, distribution = self._distributions[hook.plugin_name]
            try:
                for value in hook.function() or ():
                    if not isinstance(value, _BASE_CLASSES.get(kind, object)):
                        raise TypeError(f"{value!r} is not an instance of {kind.title()}")
                    entries.append(PluginEntry(value.name, kind, distribution, value=value))  # type: ignore[attr-defined]
            except (Exception, SystemExit) as error:
                entries.append(_failure(name, kind, distribution, error))
        return sorted(entries, key=lambda entry: entry.distribution == OWN_DISTRIBUTION)


def _failure(name: str, kind: str, distribution: str, error: BaseException) -> PluginEntry:
    return PluginEntry(name, kind, distribution, report_broken(name, error))


def report_broken(name: str, error: BaseException) -> str:
    problem = f"{type(error).__name__}: {error}"
    print(f"agentrewind: the plugin {name!r} is broken and was skipped: {problem!r}", file=sys.stderr)
    return problem
