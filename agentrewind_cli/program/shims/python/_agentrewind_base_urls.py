"""Keeps a program at the gateway when it loads a .env file over its environment. run/base_urls.py is the other side."""

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def install() -> None:
    gateway_urls: dict[str, dict[str, str]] = {}
    for entry in os.environ["AGENTREWIND_BASE_URLS"].split():
        name, digest, url = entry.split(",", 2)
        gateway_urls.setdefault(name, {})[digest] = url
    kind: Any = type(os.environ)
    put = kind.__setitem__

    def __setitem__(environ: object, key: "Any", value: "Any") -> None:
        if type(key) is str and type(value) is str and key in gateway_urls:
            value = gateway_urls[key].get(_digest(value), value)
        put(environ, key, value)

    kind.__setitem__ = __setitem__
    # A shell script or `dotenv run` may have loaded the file before this process started.
    gateway = os.environ.get("AGENTREWIND_URL", "-")
    for name in gateway_urls.keys() & os.environ.keys():
        if not os.environ[name].startswith(gateway):
            os.environ[name] = os.environ[name]


def _digest(url: str) -> str:
    from hashlib import sha256

    return sha256(os.fsencode(url)).hexdigest()[:12]
