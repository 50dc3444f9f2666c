"""Finds AWS keys in the environment and in ~/.aws, and signs with them. botocore would be a large install for that."""

import hmac
import os
import re
import time
from collections.abc import Mapping
from hashlib import sha256
from typing import NamedTuple
from urllib.parse import quote, unquote, urlsplit

from msgspec.structs import replace

from agentrewind.plugin import Request

_FILES = {"AWS_CONFIG_FILE": "config", "AWS_SHARED_CREDENTIALS_FILE": "credentials"}
_OTHER_SOURCES = ("role_arn", "sso_session", "sso_start_url")
"""If a profile has one of these settings, clients do not use the profile's own keys."""
_ENDPOINT_SETTINGS = ("endpoint_url", "services", "use_fips_endpoint", "use_dualstack_endpoint")

Settings = dict[str, str]


class Key(NamedTuple):
    id: str
    secret: str
    token: str


def current_key(environ: Mapping[str, str]) -> Key | None:
    """Returns the key that a client will use, unless its code chooses another."""
    if key := _key(_in_environment(environ)):
        return key
    profile = _current_profile(environ)
    return None if any(map(profile.get, _OTHER_SOURCES)) else _key(profile)


def key_with_id(key_id: str, environ: Mapping[str, str]) -> Key | None:
    if (key := _key(_in_environment(environ))) and key.id == key_id:
        return key
    return next((key for key in map(_key, _profiles(environ).values()) if key and key.id == key_id), None)


def region(environ: Mapping[str, str]) -> str:
    return environ.get("AWS_REGION") or environ.get("AWS_DEFAULT_REGION") or _current_profile(environ).get("region", "")


def chooses_an_endpoint(environ: Mapping[str, str]) -> bool:
    """Returns whether the user has an endpoint setting that our URL variable would override."""
    settings = _current_profile(environ) | _in_environment(environ)
    values = (settings.get(name) or settings.get(f"aws_{name}", "") for name in _ENDPOINT_SETTINGS)
    return any(value.lower() not in ("", "false") for value in values)


def _in_environment(environ: Mapping[str, str]) -> Settings:
    return {name.lower(): value for name, value in environ.items() if name.startswith("AWS_")}


def _key(settings: Settings) -> Key | None:
    key = Key(*(settings.get(f"aws_{name}", "") for name in ("access_key_id", "secret_access_key", "session_token")))
    return key if key.id and key.secret else None


def _current_profile(environ: Mapping[str, str]) -> Settings:
    return _profiles(environ).get(environ.get("AWS_PROFILE") or environ.get("AWS_DEFAULT_PROFILE") or "default", {})


def _profiles(environ: Mapping[str, str]) -> dict[str, Settings]:
    home = environ.get("HOME") or os.path.expanduser("~")
    paths = (environ.get(variable) or os.path.join(home, ".aws", name) for variable, name in _FILES.items())
    profiles: dict[str, Settings] = {}
    for path in filter(os.path.isfile, map(os.path.expanduser, paths)):
        import configparser

        parser = configparser.RawConfigParser(strict=False)
        try:
            parser.read(path, "utf-8")
        except (configparser.Error, UnicodeError):
            continue  # The program's own SDK says what is wrong with it.
        for section in parser.sections():
            profiles.setdefault(section.removeprefix("profile ").strip(), {}).update(parser[section])
    return profiles


_ALGORITHM = "AWS4-HMAC-SHA256"


def signed(request: Request, url: str, key: Key, region: str, service: str) -> Request:
    """Returns the request with a signature for `url` in place of any that it had."""
    target, now = urlsplit(url), time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
    body_hash = sha256(request.body.data).hexdigest()
    headers = request.headers | {"host": target.netloc.rpartition("@")[2], "x-amz-date": now}
    if key.token:
        headers["x-amz-security-token"] = key.token
    if "x-amz-content-sha256" in headers:
        headers["x-amz-content-sha256"] = body_hash
    names = sorted(filter(re.compile(r"host$|content-type$|x-amz-|x-amzn-bedrock-").match, headers))
    canonical = (
        request.method,
        quote(target.path or "/"),  # It is escaped already, and AWS signs it escaped twice.
        _canonical_query(target.query),
        "".join(f"{name}:{' '.join(headers[name].split())}\n" for name in names),
        ";".join(names),
        body_hash,
    )
    scope = (now[:8], region, service, "aws4_request")
    digest = sha256("\n".join(canonical).encode("utf-8", "surrogateescape")).hexdigest()
    signature = f"AWS4{key.secret}".encode()
    for text in (*scope, "\n".join((_ALGORITHM, now, "/".join(scope), digest))):
        signature = hmac.digest(signature, text.encode(), "sha256")
    fields = f"Credential={'/'.join((key.id, *scope))}, SignedHeaders={';'.join(names)}, Signature={signature.hex()}"
    return replace(request, headers=headers | {"authorization": f"{_ALGORITHM} {fields}"})


def _canonical_query(query: str) -> str:
    fields = (field.partition("=")[::2] for field in query.split("&") if field)
    escaped = sorted((quote(unquote(name), safe=""), quote(unquote(value), safe="")) for name, value in fields)
    return "&".join(f"{name}={value}" for name, value in escaped)
