"""The dummies that a replay gives in place of credentials, so that a call that slips past the guard is turned down."""

from base64 import b64decode, b64encode
from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from agentrewind_cli.engine.matching.secrets import DUMMY_PREFIX
from agentrewind_cli.engine.redaction.credentials import credentials_in
from agentrewind_cli.engine.redaction.names import kind_of
from agentrewind_cli.engine.registry import Registry
from agentrewind_cli.program.environment import secret_variables
from agentrewind_cli.session.events import CREDENTIALS, Event, HttpCall, Request
from agentrewind_cli.session.placeholders import restore

_SENT = "sentVariables"


def dummy_for(name: str) -> str:
    return DUMMY_PREFIX + name.lower().replace("_", "-")


def possible_credentials(variables: Mapping[str, str], registry: Registry) -> dict[str, str]:
    """The secret variables, except for the providers' keys, which have rules of their own."""
    providers = registry.providers.values()
    keys = {name for provider in providers for name in (*provider.key_variables, *provider.signing_variables)}
    # A URL with a password in it must stay a URL.
    return {
        name: value
        for name, value in secret_variables(variables).items()
        if name not in keys and kind_of(name.upper()) and "://" not in value
    }


def note_sent_variables(call: HttpCall, candidates: Mapping[str, str], registry: Registry) -> None:
    """Keeps in the call the names of the variables that it sends as credentials."""
    if candidates and call.request:
        sent = {value for value, _ in credentials_in(call.request, registry.secret_headers)}
        if names := sorted(name for name, value in candidates.items() if value.strip() in sent):
            call.extra = {**call.extra, _SENT: names}


def sent_variables(
    events: Iterable[Event], candidates: Mapping[str, str], vault: Mapping[str, str]
) -> dict[str, set[str]]:
    """The `candidates` that the recording sent as credentials, each with its routes.

    A session of the first release has no names, but its vault may hold a variable's value.
    """
    routes: dict[str, set[str]] = {}
    for event in events if candidates else ():
        if isinstance(event, HttpCall) and event.request:
            named = event.extra.get(_SENT)
            values = restore((event.request.noise or {}).get(CREDENTIALS, ""), vault).split()
            for name, value in candidates.items():
                if value in values or (isinstance(named, list) and name in named):
                    routes.setdefault(name, set()).add(event.request.route)
    return routes


def without_dummies(request: Request, values: Mapping[str, str]) -> Request:
    """The request with these variables' values in its path and headers, where it has their dummies."""
    if not values:
        return request

    def real(text: str) -> str:
        if text.startswith("Basic "):
            try:
                return f"Basic {b64encode(real(b64decode(text[6:]).decode()).encode()).decode()}"
            except ValueError:
                return text
        for name in sorted(values, key=len, reverse=True):
            text = text.replace(dummy_for(name), values[name])
        return text

    return replace(request, path=real(request.path), headers={k: real(v) for k, v in request.headers.items()})
