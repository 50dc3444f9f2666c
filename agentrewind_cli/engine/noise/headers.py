"""Says which headers a replay does not compare. docs/guide/record-replay.md lists them."""

import hashlib
from functools import lru_cache

from msgspec.structs import replace

from agentrewind_cli.engine.interfaces import Codec
from agentrewind_cli.engine.redaction import credentials
from agentrewind_cli.engine.registry import Registry
from agentrewind_cli.patterns import lazy_pattern
from agentrewind_cli.session.events import CREDENTIALS, ROUTE_ALIAS, Request

_FRAMING = "framing"
_AT_ANY_API = {
    _FRAMING: lazy_pattern(
        r"host|connection|keep-alive|proxy-.*|te|trailer|transfer-encoding|upgrade|http2-settings|expect"
        r"|content-(length|md5|digest)|x-amz-(content-sha256|checksum-.*|sdk-checksum-algorithm)"
    ),
    "tracing headers": lazy_pattern(
        r".*(trac(e|ing)|\bspan|correlation|request-?id|invocation-id|idempotency|nonce|timestamp).*"
        r"|baggage|b3|x-b3-.*|x-datadog-.*|newrelic|(x-amz-|x-ms-)?date"
    ),
    "client headers": lazy_pattern(
        r".*user-?agent.*|accept-encoding|sec-.*|priority|x-stainless-.*|x-fern-.*|.*\bsdk\b.*|.*telemetry.*"
        r"|x-goog-api-client|x-client-(info|name|version|os|sku|ver|cpu)"
    ),
}
_AT_A_MODEL_API = {
    "session headers": lazy_pattern(
        r".*(session|thread|conversation|affinity|installation|privileged-user).*|x-codex-.*"
        r"|helicone-(property|cache)-.*|helicone-user-id|x-portkey-metadata"
    ),
    "client headers": lazy_pattern(
        r"accept.*|content-type|originator|x-app|(http-)?referer|x-(openrouter-)?(title|categories)|x-litellm-(tags|.*metadata|call-id)"
        r"|.*(client(?!-id$)|version|runtime|platform|retry|timeout|browser-access).*"
    ),
}
CHOOSES_THE_ANSWER = lazy_pattern(
    r"(?i).*(?<![a-z])((prompt|model|template|config|policy|schema|dataset|index)[_-]?version"
    r"|(as[_-]?of|since|until|from|to|start|end|before|after|min|max|snapshot)[_-]?timestamp)"
)
_SAYS_NOTHING = {("accept", "*/*"), ("accept-language", "*")}
"""One HTTP library sends these values where another one sends no header."""


def is_model_api(request: Request, codec: Codec | None, registry: Registry) -> bool:
    """A provider's other endpoints, such as embeddings, count too, because the same clients call them."""
    route = request.route.partition(ROUTE_ALIAS)[0]
    return codec is not None or route in registry.providers or registry.provider_at(route) is not None


def counted_headers(request: Request, codec: Codec | None, registry: Registry) -> dict[str, str]:
    significant = codec.significant_headers if codec else ()
    at_model = is_model_api(request, codec, registry)
    return {
        name: value
        for name, value in request.headers.items()
        if name in significant or not (_rule_for(name, at_model, registry) or (name, value) in _SAYS_NOTHING)
    }


def with_noise(request: Request, codec: Codec | None, registry: Registry) -> Request:
    """Adds a checksum of the headers that are not compared, to show later whether they changed."""
    at_model = is_model_api(request, codec, registry)
    by_rule: dict[str, list[tuple[str, str]]] = {}
    for name, value in sorted(request.headers.items()):
        if rule := _rule_for(name, at_model, registry):
            by_rule.setdefault(rule, []).append((name, value))
    by_rule.pop(_FRAMING, None)
    by_rule.pop(CREDENTIALS, None)
    noise = {rule: hashlib.sha256(ascii(headers).encode()).hexdigest()[:6] for rule, headers in by_rule.items()}
    # A replay gives a provider's clients dummy keys, so only another API's credentials can tell calls apart.
    if not at_model and (keys := credentials.keys_in(request, registry.secret_headers)):
        noise[CREDENTIALS] = keys
    return replace(request, noise=noise)


def as_stored(request: Request, codec: Codec | None, registry: Registry) -> Request:
    if request.noise is None:
        return request
    kind = {name: value for name, value in request.headers.items() if name == "content-type"}
    return replace(request, headers=kind | counted_headers(request, codec, registry))


@lru_cache(2048)
def _rule_for(name: str, at_model: bool, registry: Registry) -> str | None:
    # At other APIs, cookies are compared. They come from the recorded answers, and may hold settings.
    if credentials.is_private_header(name, registry.secret_headers) and (at_model or name != "cookie"):
        return CREDENTIALS
    if CHOOSES_THE_ANSWER.fullmatch(name):
        return None
    tables = (_AT_ANY_API, _AT_A_MODEL_API) if at_model else (_AT_ANY_API,)
    return next((rule for table in tables for rule, names in table.items() if names.fullmatch(name)), None)
