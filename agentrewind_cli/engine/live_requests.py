"""Says which requests a fork may send without asking, because they change nothing of the user's."""

from collections.abc import Iterable

from agentrewind_cli.engine.noise.headers import is_model_api
from agentrewind_cli.engine.registry import Registry
from agentrewind_cli.engine.usage import uses_model
from agentrewind_cli.patterns import lazy_pattern
from agentrewind_cli.session.events import Event, HttpCall, ModelCall, Request

TOKEN_HOSTS = (
    *("oauth2.googleapis.com", "sts.googleapis.com", "iamcredentials.googleapis.com", "login.microsoftonline.com"),
    *("sts.amazonaws.com", "sts.*.amazonaws.com", "oidc.*.amazonaws.com", "portal.sso.*.amazonaws.com"),
)
"""The clouds' hosts that give out access tokens. A fork reaches them even if it cannot read what is asked."""

_MODEL_INPUTS = ("messages", "prompt", "input", "inputs", "contents", "documents", "texts")
_MODEL_ENDPOINT = lazy_pattern(r"(?i)(embed(dings?)?|rerank|count[-_]?tokens|input_tokens|tokenize|/api/show)$")
_GRANT = lazy_pattern(r'(^|[&?])(grant_type=|Action=AssumeRole)|"grant_type"\s*:\s*"')
_TOKEN_ENDPOINT = lazy_pattern(
    r"(/oauth2?(/v[\d.]+)?/token|/installations/\d+/access_tokens|/copilot_internal/v\d+/token|:generate(Access|Id)Token)$"
)
_LONGEST_GRANT = 64 << 10


def asks_a_model(event: Event) -> bool:
    """Whether the request is plainly for a model, at whatever host. An order for a car has a `model` too."""
    if isinstance(event, ModelCall):
        return True
    request = _request_of(event)
    return request is not None and uses_model(event) and any(name in request.body.outline() for name in _MODEL_INPUTS)


def asks_for_a_token(event: Event) -> bool:
    request = _request_of(event)
    if request is None or isinstance(event, ModelCall) or len(request.body.data) > _LONGEST_GRANT:
        return False
    body = request.body.data.decode("latin-1")
    if "authorization_code" in body:  # Such a code works only once.
        return False
    return bool(_GRANT.search(body) or _GRANT.search(request.path) or _TOKEN_ENDPOINT.search(request.endpoint))


class LiveRequests:
    def __init__(self, recorded: Iterable[Event], registry: Registry) -> None:
        self._registry = registry
        requests = [(event, request) for event in recorded if (request := _request_of(event))]
        self._routes = {request.route for _, request in requests}
        self._model_routes = {request.route for event, request in requests if asks_a_model(event)}

    def is_harmless(self, call: Event) -> bool:
        if (request := _request_of(call)) is None:
            return False
        if request.method in ("GET", "HEAD") and request.route in self._routes:
            return True
        if is_model_api(request, None, self._registry) or asks_a_model(call) or asks_for_a_token(call):
            return True
        # One host may serve a model beside other things.
        return request.route in self._model_routes and bool(
            uses_model(call) or _MODEL_ENDPOINT.search(request.endpoint)
        )


def _request_of(event: Event) -> Request | None:
    return event.request if isinstance(event, HttpCall) else None
