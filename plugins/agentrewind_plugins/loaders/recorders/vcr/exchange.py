"""One interaction of a cassette as a call."""

import re
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from agentrewind.plugin import Body, HttpCall, ModelCall, Request, Response, as_number, as_object, as_text, as_time
from agentrewind_plugins.loaders.recorders.vcr.bodies import body_of
from agentrewind_plugins.loaders.recorders.wire import codec_name
from agentrewind_plugins.providers import agentrewind_providers
from agentrewind_plugins.values import Json, count

_FRAMING = ("content-length", "transfer-encoding", "connection", "keep-alive", "host")
_MILLISECONDS = {"h": 3_600_000, "m": 60_000, "s": 1000, "ms": 1, "us": 1e-3, "µs": 1e-3, "ns": 1e-6}
_ENDPOINT_BY_ANSWER = {
    rb'"object":\s*"chat\.completion': ("openai", "/chat/completions"),
    rb'"object":\s*"response"': ("openai", "/responses"),
    rb'"type":\s*"message"': ("anthropic", "/v1/messages"),
}


class Exchange(NamedTuple):
    call: HttpCall
    host: str
    """The host and any port other than 443. It is empty if the cassette hides the address."""


def exchange(interaction: Json) -> Exchange:
    """Raises ValueError, with the reason, if the interaction cannot be read."""
    sent, answered = as_object(interaction, "request"), as_object(interaction, "response")
    response = _response(answered)
    host, route, path = _address(as_text(sent.get("uri") or sent.get("url")), response.body.data)
    headers = _headers(sent)
    method = as_text(sent, "method").lstrip(":").upper() or "GET"
    request = Request(method=method, route=route, path=path, headers=headers, body=Body(body_of(sent, headers)))
    codec = codec_name(request)
    call = (ModelCall if codec else HttpCall)(request=request, response=response, codec=codec)
    call.time = _time(as_text(interaction, "recorded_at") or response.headers.get("date", ""))
    call.duration_ms = _duration(answered.get("duration"))
    return Exchange(call, host)


def _response(half: Json) -> Response:
    stated = half.get("status")
    status = count(as_object(stated).get("code") or half.get("code") or half.get("status_code") or stated)
    if not 100 <= status < 600:
        raise ValueError("no response status")
    headers = _headers(half)
    return Response(status=status, headers=headers, body=Body(body_of(half, headers)))


def _headers(half: Json) -> dict[str, str]:
    headers = {}
    for key, value in as_object(half, "headers").items():
        values = [_header_text(each) for each in (value if isinstance(value, list) else [value]) if each is not None]
        if (name := _header_text(key).lower()) not in _FRAMING:
            headers[name] = ("; " if name == "cookie" else ", ").join(values)
    return headers


def _header_text(value: Any) -> str:
    return value.decode("utf-8", "replace") if isinstance(value, bytes) else str(value)


def _address(url: str, answer: bytes) -> tuple[str, str, str]:
    """Returns the host, and the route and path under which a recording would have the request."""
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname:
        # Some projects scrub the whole address.
        for pattern, (route, path) in _ENDPOINT_BY_ANSWER.items():
            if re.search(pattern, answer):
                return "", route, path
        raise ValueError("no address")
    port = parts.port or (443 if parts.scheme == "https" else 80)
    host = f"[{parts.hostname}]" if ":" in parts.hostname else parts.hostname
    host += "" if port == 443 else f":{port}"
    path = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
    for provider in agentrewind_providers():
        if provider.default_upstream and f"https://{host}{path}".startswith(provider.default_upstream + "/"):
            return host, provider.name, f"https://{host}{path}".removeprefix(provider.default_upstream)
    return host, host, path


def _time(date: str) -> float | None:
    from email.utils import mktime_tz, parsedate_tz

    return as_time(mktime_tz(parsed) * 1000 if (parsed := parsedate_tz(date)) else date)


def _duration(stated: Any) -> float | None:
    """Go writes `1m2.5s`, or a count of nanoseconds."""
    if nanoseconds := as_number(stated):
        return nanoseconds / 1e6
    amounts = re.findall(r"(\d+(?:\.\d+)?)(h|ms|m|s|us|µs|ns)", as_text(stated))
    return round(sum(float(amount) * _MILLISECONDS[unit] for amount, unit in amounts), 3) or None
