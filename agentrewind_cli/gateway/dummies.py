"""The dummies that a replay gives in place of credentials, so that a call that slips past the guard is turned down."""

from base64 import b64decode, b64encode
from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from agentrewind_cli.engine.matching.secrets import DUMMY_PREFIX
from agentrewind_cli.engine.redaction.names import kind_of
from agentrewind_cli.program.environment import is_steering
from agentrewind_cli.session.events import CREDENTIALS, Event, HttpCall, Request
from agentrewind_cli.session.meta import Meta
from agentrewind_cli.session.placeholders import numbers_in


def dummy_for(name: str) -> str:
    return DUMMY_PREFIX + name.lower().replace("_", "-")


def sent_variables(meta: Meta, events: Iterable[Event]) -> dict[str, set[str]]:
    """The variables that the recording sent as credentials to other APIs than a model's, each with its routes."""
    routes: dict[str, set[str]] = {}
    for event in events:
        if isinstance(event, HttpCall) and event.request and event.request.noise:
            for number in numbers_in(event.request.noise.get(CREDENTIALS, "")):
                routes.setdefault(number, set()).add(event.request.route)
    # A URL with a password in it must stay a URL.
    names = (name for name in meta.redaction.variables if name.isidentifier() and not is_steering(name))
    numbers = {name: str(meta.redaction.variables[name]) for name in names if kind_of(name.upper())}
    return {name: routes[number] for name, number in numbers.items() if number in routes}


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
