"""Finds the headers and query keys that carry credentials. These are never stored in clear.

`secret_headers` is `Registry.secret_headers`. The patterns here also apply to hosts that no plugin knows.
"""

import re
from base64 import b64decode
from collections.abc import Collection, Iterator
from fnmatch import fnmatchcase
from urllib.parse import unquote_plus

from msgspec.structs import replace

from agentrewind_cli.engine.redaction.names import is_secret_header
from agentrewind_cli.patterns import lazy_pattern
from agentrewind_cli.session.events import ROUTE_ALIAS, Request

_QUERY_KEY = lazy_pattern(
    r"(api[_-]?|subscription-)key|(access|auth|id)_token|client_secret|password"
    r"|x-(amz|goog)-(signature|credential|security-token)",
    re.IGNORECASE,
)
_SIGNED_BY = lazy_pattern(r"AWS4-[\w-]+ Credential=([^/]+)/")
_SIGNATURE = lazy_pattern(r"(?i:sig|signature)=[\w%+/=.-]{16,}")
_NO_KEY = lazy_pattern(r"(?i:cookie|sig)|query:(token|auth)$")
_GOOGLE_PATH = lazy_pattern(r"/models/[^/]+:\w+$|/v1beta")
_MAYBE_QUERY_KEY = ("key", "token", "auth")
_ACCOUNT_HEADER = lazy_pattern(r"organization|(openai|goog-user)-project|account-id|workspace-id")


def without_credentials(request: Request, secret_headers: Collection[str] = ()) -> str:
    """Returns the request's path without the query keys that carry credentials."""
    endpoint, _, query = request.path.partition("?")
    if not query:
        return request.path
    kept = [field for field in query.split("&") if not _is_credential(field, request, secret_headers)]
    return f"{endpoint}?{'&'.join(kept)}" if kept else endpoint


def without_keys(request: Request, secret_headers: Collection[str] = ()) -> Request:
    """Returns the request without its credentials, for a host that must not get them."""
    kept = {name: value for name, value in request.headers.items() if not is_private_header(name, secret_headers)}
    return replace(request, path=without_credentials(request, secret_headers), headers=kept)


def keys_in(request: Request, secret_headers: Collection[str]) -> str:
    """Returns the credentials that identify the caller, on one line. Signatures and cookies are left out."""
    found = credentials_in(request, secret_headers)
    return " ".join(sorted(key for key, holder in found if key and not _NO_KEY.search(holder)))


def credentials_in(request: Request, secret_headers: Collection[str]) -> Iterator[tuple[str, str]]:
    """Yields each credential's value, and the header or query key that held it."""
    for name, value in request.headers.items():
        if name == "cookie":
            crumbs = (crumb.partition("=")[2].strip() for crumb in value.split(";"))
            yield from ((crumb, "header:cookie") for crumb in crumbs if len(crumb) >= 16)
        elif signed := _SIGNED_BY.match(value):  # The signature is valid for only this request.
            yield signed[1], f"header:{name}"
        elif name in secret_headers or is_secret_header(name):
            yield value.rpartition(" ")[2], f"header:{name}"
            if value.startswith("Basic "):
                yield _basic_secret(value.removeprefix("Basic ")), f"header:{name}"
    for field in request.path.partition("?")[2].split("&"):
        name, _, value = field.partition("=")
        if _is_credential(field, request, secret_headers) or (name in _MAYBE_QUERY_KEY and len(value) >= 16):
            yield unquote_plus(value), f"query:{name}"


def is_private_header(name: str, secret_headers: Collection[str]) -> bool:
    """Returns whether a header is a credential or names the account."""
    return name in secret_headers or is_secret_header(name) or bool(_ACCOUNT_HEADER.search(name))


def _basic_secret(encoded: str) -> str:
    """Some APIs take their key as the user's name, with no password."""
    try:
        user, _, password = b64decode(encoded).decode().partition(":")
    except ValueError:
        return ""
    return password or user


def _is_credential(field: str, request: Request, secret_headers: Collection[str]) -> bool:
    name = field.partition("=")[0]
    if _QUERY_KEY.fullmatch(name) or _SIGNATURE.fullmatch(field):
        return True
    # All of Google's APIs take their API key as `key`. At other APIs, `key` may be the thing that is asked for.
    if name == "key" and (request.route.endswith("googleapis.com") or _GOOGLE_PATH.search(request.endpoint)):
        return True
    query_key = f"{request.route.partition(ROUTE_ALIAS)[0]} {name}"
    return any(fnmatchcase(query_key, pattern) for pattern in secret_headers if " " in pattern)
