"""The checks of a provider and of a preset. They compare only values, and send nothing."""

from contextlib import suppress
from unittest import SkipTest

from agentrewind_cli.analysis.conformance.check import Check, expect, scratch_folder
from agentrewind_cli.engine.interfaces import Preset, Provider
from agentrewind_cli.engine.isolation import checked_attributes
from agentrewind_cli.engine.redaction.credentials import is_private_header
from agentrewind_cli.errors import RewindError
from agentrewind_cli.installed import installed
from agentrewind_cli.session.body import Body
from agentrewind_cli.session.events import Request

_UPSTREAM = "https://upstream.invalid"
_KEY = "key-0123456789"
_REQUEST = Request(method="POST", path="/generate", body=Body(b'{"model": "m"}'))


def provider_checks(provider: Provider) -> list[Check]:
    return [
        Check("attributes", lambda: checked_attributes(provider, Provider)),
        Check("names", lambda: _names(provider)),
        Check("codec", lambda: _codec(provider)),
        Check("credentials", lambda: _credentials(provider)),
        Check("requests", lambda: _requests(provider)),
    ]


def preset_checks(preset: Preset) -> list[Check]:
    return [
        Check("attributes", lambda: checked_attributes(preset, Preset)),
        Check("recognition", lambda: expect(not preset.recognises(_REQUEST), "It claims an unrelated request.")),
        Check("intercept", lambda: _intercept(preset)),
    ]


def _names(provider: Provider) -> None:
    for other in installed().providers.values():
        shared = {provider.name, *provider.aliases} & {other.name, *other.aliases}
        expect(other.name == provider.name or not shared, f"{other.name} is also called {', '.join(sorted(shared))}.")


def _codec(provider: Provider) -> None:
    if not provider.codec and not provider.model_prefixes:
        raise SkipTest("It names no `codec`, so it cannot be a fork's new provider or the judge.")
    expect(provider.codec in installed().named("codec"), f"No installed codec is called {provider.codec!r}.")


def _credentials(provider: Provider) -> None:
    names = [name for name, value in provider.credentials(_KEY).items() if _KEY in value]
    listed = [name.lower() for name in provider.secret_headers]
    for name in names:
        expect(name == name.lower(), f"The header name {name} is not in lower case.")
        expect(is_private_header(name, listed), f"`secret_headers` lacks {name}, which has the key.")


def _requests(provider: Provider) -> None:
    """A provider may raise RewindError here, because it may need a setting that this empty environment lacks."""
    with scratch_folder() as home, suppress(RewindError):
        environ = {"HOME": str(home)}
        provider.redirects(environ)
        url = provider.url(_UPSTREAM, _REQUEST, environ)
        expect(url.startswith(f"{_UPSTREAM}/"), f"A request for the upstream {_UPSTREAM} would go to {url}.")
        expect(isinstance(provider.prepare(_REQUEST, url, environ), Request), "`prepare` returns no Request.")


def _intercept(preset: Preset) -> None:
    with scratch_folder() as home:
        hosts = preset.intercept([], {"HOME": str(home)})
    expect(isinstance(hosts, list) and all(isinstance(host, str) for host in hosts), "It returns no list of strings.")
