"""Hosts, and the patterns that say which are intercepted."""

import re
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from typing import NamedTuple
from urllib.parse import urlsplit

from agentrewind_cli.engine.interfaces import Provider
from agentrewind_cli.errors import RewindError

ALL_PROVIDERS = "providers"

_PORTS = {"http": 80, "https": 443}
_PATTERN = r"(?P<host>[a-z0-9*_.-]{1,253}|\[[0-9a-f:.]+\])(?::(?P<port>[1-9]\d{0,4}))?"


class Origin(NamedTuple):
    scheme: str
    host: str
    port: int

    @staticmethod
    def of(url: str) -> "Origin | None":
        try:
            parts = urlsplit(url)
            port = parts.port or _PORTS[parts.scheme]
        except (ValueError, KeyError):
            return None
        host = (parts.hostname or "").rstrip(".")
        return Origin(parts.scheme, host, port) if re.fullmatch(r"[a-z0-9_.:-]{1,253}", host) else None

    @property
    def address(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def name(self) -> str:
        """The name of this origin's route, which is also what `--intercept` takes."""
        return self.address.removesuffix(":443")

    @property
    def url(self) -> str:
        return f"{self.scheme}://{self.address.removesuffix(f':{_PORTS[self.scheme]}')}"


def path_of(url: str) -> str:
    """The URL's path and query, exactly as they are written."""
    return "/" + re.sub(r"^\w+://[^/?]*/?", "", url)


def expand(words: Iterable[str], providers: Mapping[str, Provider]) -> list[str]:
    """Patterns from what a user may write: a host, with a port or `*` or neither, a URL, a provider, or all of them."""
    patterns: list[str] = []
    for word in words:
        if word == ALL_PROVIDERS:
            patterns += (host for provider in providers.values() for host in provider.hosts)
        elif word in providers:
            patterns += providers[word].hosts
        else:
            patterns.append(_pattern(word))
    return list(dict.fromkeys(patterns))


def is_listed(origin: Origin, patterns: Iterable[str]) -> bool:
    return any(port in ("", str(origin.port)) and fnmatchcase(origin.host, host) for host, port in map(split, patterns))


def split(pattern: str) -> tuple[str, str]:
    """A pattern's host, and its port if it names one."""
    found = re.fullmatch(_PATTERN, pattern)
    return (found["host"].strip("[]"), found["port"] or "") if found else (pattern, "")


def _pattern(word: str) -> str:
    origin = Origin.of(word) if "://" in word else None
    pattern = origin.name if origin else word.lower().rstrip(".")
    found = re.fullmatch(_PATTERN, pattern)
    if not found or int(found["port"] or 0) > 65535:
        fix = f"Write one like api.example.com, *.example.com or localhost:8443, or `{ALL_PROVIDERS}`."
        raise RewindError(f"{word!r} is not a host that can be intercepted.", fix)
    return pattern


def is_loopback_name(host: str) -> bool:
    """Whether this is one of the names that all mean the same: this machine's usual loopback address."""
    return host in ("localhost", "127.0.0.1", "::1", "0.0.0.0", "::")


def same_server(host: str, port: int) -> tuple[str, int]:
    """A key that is equal for all spellings of one server's address."""
    return "localhost" if is_loopback_name(host) else host, port


def allowed_patterns(words: Iterable[str]) -> list[tuple[str, str]]:
    """The host and the port, if any, of each HOST, HOST:PORT, *.DOMAIN or URL that the user allowed."""
    found = (origin.address if "://" in word and (origin := Origin.of(word)) else word.lower() for word in words)
    return [split(f"*{word}" if word.startswith(".") else word) for word in found if "/" not in word]


def is_allowed(host: str, port: int | None, patterns: Iterable[tuple[str, str]]) -> bool:
    """Without a `port`, whether any port of the host is allowed."""
    return any(
        (port is None or its_port in ("", str(port)))
        and (fnmatchcase(host, pattern) or (is_loopback_name(host) and is_loopback_name(pattern)))
        for pattern, its_port in patterns
    )


def service_at(route: str) -> Origin | None:
    """The server that a route's name stands for, if it has the form that a captured local server gets."""
    return Origin.of(f"http://{route}") if ":" in route else None
