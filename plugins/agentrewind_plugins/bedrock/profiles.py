"""Reads AWS keys and settings from the environment and from ~/.aws. It never runs a program to get them."""

import os
from collections.abc import Mapping
from typing import NamedTuple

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
