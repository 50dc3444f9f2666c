"""Where each route leads. A session never chooses where a key goes."""

from collections.abc import Collection, Mapping
from urllib.parse import urlsplit

from msgspec import Struct
from msgspec.structs import replace

from agentrewind_cli.config.env_files import EnvFiles
from agentrewind_cli.engine.interfaces import Provider
from agentrewind_cli.engine.registry import Registry
from agentrewind_cli.errors import RewindError
from agentrewind_cli.gateway.proxy.hosts import Origin
from agentrewind_cli.patterns import lazy_pattern
from agentrewind_cli.session.events import ROUTE_ALIAS, Request

_NAME = lazy_pattern(
    r"(?!v\d+$)([A-Za-z][A-Za-z0-9_.-]*|[a-z0-9_-]+\.[a-z0-9_.-]+|[a-z0-9_-]+(?=:)|\[[0-9a-f:.]+\])(:\d+)?"
)
"""A route's name is a word or a host. Names like `v1` are reserved for the gateway's own protocol."""
_USER = lazy_pattern(r"://[^/]*@")
_BASE_PATH = lazy_pattern(r"(/[a-z]+)?/v1(?=/)")


class Route(Struct):
    name: str
    provider: Provider
    upstream: str
    in_upstream: str = ""
    """A prefix of each request's path that the upstream's URL already contains."""
    is_keyless: bool = False
    """The user's key is not known to be for this upstream, so it is not sent there."""
    key: str | None = None
    """A key that the user chose for a fork, in place of those in the provider's variables."""
    settings: Mapping[str, str] = {}
    """The variables of the .env file that names this upstream. They override those of the environment."""

    def prepared(self, request: Request, url: str, environ: Mapping[str, str]) -> Request:
        """The request as the provider wants it. That may sign it with a key, so a keyless route skips it."""
        return request if self.is_keyless else self.provider.prepare(request, url, self._allowed(environ))

    def url(self, request: Request, environ: Mapping[str, str]) -> str:
        if is_own_origin(self.name, self.upstream):
            return self.upstream.rstrip("/") + request.path
        return self.provider.url(
            self.upstream, replace(request, path=self._below(request.path)), self._allowed(environ)
        )

    def _allowed(self, environ: Mapping[str, str]) -> Mapping[str, str]:
        """A provider may put a key from these variables into the URL, so it sees only the key for this upstream."""
        environ = {**environ, **self.settings} if self.settings else environ
        if self.key is None and not self.is_keyless:
            return environ
        names = self.provider.key_variables
        others = {name: value for name, value in environ.items() if name not in names}
        return others | dict.fromkeys(names[:1], self.key) if self.key else others

    def _below(self, path: str) -> str:
        # A base URL given for an intercepted host stands for the one in the program's code.
        if "." in self.name and self.upstream.rstrip("/").endswith("/v1") and (base := _BASE_PATH.match(path)):
            return path[base.end() :]
        return path.removeprefix(self.in_upstream) if path.startswith(self.in_upstream + "/") else path

    @property
    def is_default(self) -> bool:
        return self.upstream.rstrip("/") == self.provider.default_upstream


def host_of(url: str) -> str:
    """The URL's host, with its port unless that is 443. Empty if the text is not a URL."""
    origin = Origin.of(_USER.sub("://", url))
    return origin.name if origin else ""


def is_own_origin(name: str, upstream: str) -> bool:
    """Whether this is the route of an intercepted host that leads to just that host."""
    origin = Origin.of(upstream)
    return origin is not None and (origin.name, origin.url) == (name, upstream.rstrip("/"))


class Routes:
    """An upstream comes from `flags`, else the environment or .env, else `fallbacks`, else it is the default.

    Clients read different variables for one provider. Where their values differ, the later ones get a route each.
    So do the URLs in .env files, because a program may load any of them over its environment.
    With `follows_variables`, a provider's intercepted host leads to its upstream wherever that came from.
    """

    def __init__(
        self,
        registry: Registry,
        environ: Mapping[str, str],
        flags: Mapping[str, str],
        fallbacks: Mapping[str, str],
        *,
        env_files: EnvFiles,
        recorded: Collection[str] = (),
        follows_variables: bool = False,
    ) -> None:
        """`recorded` names the routes whose fallback is from a recording. A .env file that the program may not even
        load does not change them.
        """
        self._environ, self.env_files, self._fallbacks = environ, env_files, fallbacks
        self.variables = env_files.likely_settings()
        """The variables as the program has them after loading its .env file."""
        for name, provider in registry.providers.items() if env_files.all else ():
            own = [*provider.url_variables, *provider.key_variables]
            settings = _settings_for(provider, env_files, environ, fallbacks[name] if name in recorded else "")
            self.variables = {key: value for key, value in self.variables.items() if key not in own}
            self.variables |= {key: settings[key] for key in own if key in settings}
        self.variables |= environ
        environ = self.variables
        for name, url in {**fallbacks, **flags}.items():
            _check(name, url)
        self._registry = registry
        self._flags = flags
        self._follows_variables = follows_variables
        self.table = {name: self._to_host(name, url) for name, url in {**fallbacks, **flags}.items()}
        for name, provider in registry.providers.items():
            first = next(iter(provider.url_variables), "")
            upstream = flags.get(name) or environ.get(first) or fallbacks.get(name) or provider.default_upstream
            self.table[name] = Route(name, provider, upstream)
            for variable, beyond in provider.url_variables.items():
                alias = f"{name}{ROUTE_ALIAS}{variable}"
                url = (environ.get(variable) or fallbacks.get(alias, "")).rstrip("/")
                self.table.pop(alias, None)
                if url and name not in flags and url != upstream.rstrip("/") + beyond:
                    self.table[alias] = Route(alias, provider, url, beyond)
                self._add_file_routes(provider, variable)

    def _add_file_routes(self, provider: Provider, variable: str) -> None:
        prefix, beyond = _file_route_name(provider, variable, ""), provider.url_variables[variable]
        recorded = [self.table.pop(name) for name in list(self.table) if name.startswith(prefix)]
        if provider.name in self._flags:
            return
        self.table |= {each.name: Route(each.name, provider, each.upstream, beyond) for each in recorded}
        usual, files = self.for_variable(provider, variable), self.env_files.with_urls(variable)
        usual_url = usual.upstream.rstrip("/") + beyond.removeprefix(usual.in_upstream)
        if any(file.settings[variable].rstrip("/") != usual_url for file in files.values()):
            for digest, file in files.items():
                name, url = prefix + digest, file.settings[variable].rstrip("/")
                self.table[name] = Route(name, provider, url, beyond, settings=file.settings)

    def withhold_keys(self, urls: Collection[str], owners: list[Mapping[str, str]]) -> None:
        """Sends no key to these upstreams, unless a variable or one of the `owners` tables names the same host too."""
        for name, route in self.table.items():
            if route.upstream and route.upstream in urls:
                provider, base = route.provider, name.partition(ROUTE_ALIAS)[0]
                own = [provider.default_upstream, f"https://{base}", *map(self.variables.get, provider.url_variables)]
                own += (table.get(key) for table in owners for key in (name, base))
                route.is_keyless = host_of(route.upstream) not in map(host_of, filter(None, own))

    def for_keys(self, route: Route, keys: Collection[str]) -> Route:
        """The route with the upstream from the program's real .env file. The files that it has opened, and the `keys`
        that it sends, show which file that is.
        """
        provider, files = route.provider, self.env_files
        is_chosen = route.name in self._flags or any(map(self._environ.get, provider.url_variables))
        if (
            is_chosen
            or route.is_keyless
            or route.name not in self._registry.providers
            or not (files.all or files.defaults)
        ):
            return route
        is_guess = not (
            files.loaded or files.defaults or any(file.has_key(provider.key_variables, keys) for file in files.all)
        )
        if is_guess and not _url_in(self.variables, provider):
            return route
        url = _url_in(files.likely_settings(provider.key_variables, keys), provider)
        url = url or self._fallbacks.get(route.name) or provider.default_upstream
        return route if url == route.upstream else replace(route, upstream=url)

    def for_variable(self, provider: Provider, variable: str) -> Route:
        return self.table.get(f"{provider.name}{ROUTE_ALIAS}{variable}") or self.table[provider.name]

    def for_file_url(self, provider: Provider, variable: str, digest: str) -> Route:
        """The route for a program that sets the variable to the URL with this digest."""
        return self.table.get(_file_route_name(provider, variable, digest)) or self.for_variable(provider, variable)

    def for_origin(self, origin: Origin, *, follows_variables: bool = False) -> Route:
        """An intercepted call goes where the program sent it, unless the user names that host or its provider."""
        named = self.table.get(origin.name)
        if named and origin.name not in self._registry.providers and not is_own_origin(named.name, named.upstream):
            return named
        direct = self._to_host(origin.name, origin.url)
        default = direct.provider.default_upstream
        follows_variables |= self._follows_variables
        if Origin.of(default) == origin and (follows_variables or direct.provider.name in self._flags):
            chosen = self.table[direct.provider.name]
            return direct if chosen.is_default else replace(chosen, in_upstream=urlsplit(default).path)
        return direct

    def find(self, name: str, *, is_programs_choice: bool = False) -> Route | None:
        """The route that a stored request names. Of intercepted hosts, a session may choose only a provider's own."""
        origin, provider = Origin.of(f"https://{name}"), self._registry.provider_at(name)
        if origin and is_programs_choice and name not in self.table and "." in name:
            return self.for_origin(origin)
        if origin and provider and Origin.of(provider.default_upstream) == origin:
            return self.for_origin(origin, follows_variables=True)
        return self.table.get(name) or self.table.get(name.partition(ROUTE_ALIAS)[0])

    def _to_host(self, name: str, url: str) -> Route:
        return Route(name, self._registry.provider_at(name) or Provider(), url)


def _file_route_name(provider: Provider, variable: str, digest: str) -> str:
    return ROUTE_ALIAS.join([provider.name, variable, digest])


def _url_in(settings: Mapping[str, str], provider: Provider) -> str:
    return next(filter(None, map(settings.get, provider.url_variables)), "")


def _settings_for(provider: Provider, files: EnvFiles, environ: Mapping[str, str], recorded: str) -> dict[str, str]:
    """The provider's variables from .env files. With a `recorded` upstream, only a key that is meant for that host."""
    settings = files.likely_settings(
        provider.key_variables, set(filter(None, map(environ.get, provider.key_variables)))
    )
    if not recorded:
        return settings
    fitting = (each for each in (*(file.settings for file in files.all), settings) if _is_for(each, provider, recorded))
    keys = next(fitting, {} if _url_in(settings, provider) else settings)
    return {name: keys[name] for name in provider.key_variables if name in keys}


def _is_for(settings: Mapping[str, str], provider: Provider, url: str) -> bool:
    return host_of(_url_in(settings, provider)) == host_of(url) and any(map(settings.get, provider.key_variables))


def _check(name: str, url: str) -> None:
    if not _NAME.fullmatch(name.partition(ROUTE_ALIAS)[0]):
        raise RewindError(f"{name!r} cannot name an upstream.", "Write NAME=URL, as in groq=https://api.groq.com.")
    try:
        parts = urlsplit(url)
        is_valid = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid:
        raise RewindError(f"The upstream {name} is not an http or https URL.", f"Write {name}=https://HOST/PATH.")
