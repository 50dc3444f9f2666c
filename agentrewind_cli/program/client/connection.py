"""A client of the protocol. It does not use http.client, which would double the import time of `exec`."""

import contextlib
import json
import os
import re
import socket
import sys
import time
from collections.abc import AsyncIterator, Callable, Mapping
from typing import Any

from agentrewind_cli.errors import EXIT_DRIFT, RewindError

JsonAnswer = dict[str, Any]
HeaderMap = Mapping[str, str]

_MAYBE_SECRET = re.compile(
    "SECRET|PASS|PHRASE|PW|PSK|CRED|TOK|TKN|KEY|_PAT|^PAT|PAT$|_PIN|AUTH|BEARER|JWT"
    "|HMAC|SALT|PEPPER|MNEMONIC|COOKIE|SESS|[CX]SRF|DSN|UR[LI]$",
    re.IGNORECASE,
)


class DriftError(RewindError):
    """The program did something that its recording does not hold."""

    exit_code = EXIT_DRIFT


class GatewayError(RewindError):
    """A run is active, but its gateway is gone or refused the request."""


def ask(url: str, endpoint: str, body: object = None, headers: HeaderMap | None = None) -> JsonAnswer:
    """Sends a request to the gateway and returns its answer. It is a POST, or a GET if there is no body."""
    address, request = _request(url, endpoint, body, headers or {})
    try:
        with socket.create_connection(address, None) as connection:
            connection.sendall(request)
            response = b"".join(iter(lambda: connection.recv(1 << 18), b""))
    except OSError as error:
        raise _gone(error.strerror or str(error)) from None
    return _answer(response)


async def ask_async(url: str, endpoint: str, body: object = None, headers: HeaderMap | None = None) -> JsonAnswer:
    import asyncio

    try:
        loop = asyncio.get_running_loop()
    except RuntimeError:  # Another library's loop, such as trio's.
        return ask(url, endpoint, body, headers)
    address, request = _request(url, endpoint, body, headers or {})
    try:
        # Connecting and sending without a pause keeps concurrent calls in the order that the program made them.
        connection = socket.create_connection(address, None)
        with connection:
            connection.sendall(request)
            connection.setblocking(False)
            chunks = []
            while chunk := await loop.sock_recv(connection, 1 << 18):
                chunks.append(chunk)
    except OSError as error:
        raise _gone(error.strerror or str(error)) from None
    return _answer(b"".join(chunks))


async def ask_lines(url: str, endpoint: str, body: object, headers: HeaderMap) -> AsyncIterator[JsonAnswer]:
    """Yields each line of an answer as it comes. An ordinary answer is one line."""
    import asyncio

    address, request = _request(url, endpoint, body, headers)
    has_answered = False
    try:
        # Connecting and sending without a pause keeps concurrent calls in the order that the program made them.
        connection = socket.create_connection(address, None)
        connection.sendall(request)
        reader, writer = await asyncio.open_connection(sock=connection, limit=sys.maxsize)
        with contextlib.closing(writer):
            async for line in reader:
                if line.startswith(b"{"):  # The other lines are the head and the sizes of chunks.
                    if "action" not in (answer := json.loads(line)):
                        raise _refusal(answer["error"]["type"], answer["error"]["message"])
                    has_answered = has_answered or answer["action"] != "notice"
                    yield answer
    except OSError as error:
        raise _gone(error.strerror or str(error)) from None
    except (ValueError, LookupError, TypeError):
        has_answered = False
    if not has_answered:
        raise _gone("it gave no answer")


def draw(url: str, source: str, key: str, headers: HeaderMap) -> Any:
    """A draw through the gateway, or simply the live value if there is no `url`."""
    value = os.environ.get(key) if source == "env" else LIVE_SOURCES[source]()
    return ask(url, "draw", {"source": source, "key": key, "value": value}, headers)["value"] if url else value


def _uuid() -> str:
    import uuid

    return str(uuid.UUID(bytes=os.urandom(16), version=4))


LIVE_SOURCES: dict[str, Callable[[], object]] = {
    "uuid": _uuid,
    "clock": lambda: time.time_ns() // 1_000_000,
    "random": lambda: (int.from_bytes(os.urandom(7)) >> 3) / (1 << 53),
}


def possible_secrets() -> dict[str, str]:
    """The variables that may be secrets. This process may have some that the run did not start with."""
    return {name: os.environ[name] for name in os.environ if _MAYBE_SECRET.search(name)}


def environment_inside(environ: Mapping[str, str], url: str, inner_url: str) -> dict[str, str]:
    """The variables for a process that a wrapped tool starts, so that its calls count as inside that tool."""
    old, new = url.rpartition("/")[2], inner_url.rpartition("/")[2]
    # The token is in each base URL, and is the password of the proxy.
    moved = {
        name: value.replace(f"/{old}/", f"/{new}/").replace(f":{old}@", f":{new}@") for name, value in environ.items()
    }
    return moved | {"AGENTREWIND_URL": inner_url}


def _request(url: str, endpoint: str, body: object, headers: HeaderMap) -> tuple[tuple[str, int], bytes]:
    authority, _, token = url.removeprefix("http://").partition("/")
    host, _, port = authority.rpartition(":")
    if not (url.startswith("http://") and url.isascii() and port.isdecimal() and int(port) < 1 << 16 and token):
        raise GatewayError("AGENTREWIND_URL is not the URL of a run.", "Unset it, or copy it from `agentrewind serve`.")
    data = b"" if body is None else json.dumps(body, separators=(",", ":")).encode()
    fields = {"host": authority, "connection": "close", "content-length": len(data), **headers}
    lines = [f"{'GET' if body is None else 'POST'} /{token}/v1/{endpoint} HTTP/1.1"]
    lines += [f"{name}: {value}" for name, value in fields.items()]
    return (host.strip("[]"), int(port)), "\r\n".join([*lines, "", ""]).encode() + data


def _answer(response: bytes) -> JsonAnswer:
    head, _, body = response.partition(b"\r\n\r\n")
    try:
        answer: JsonAnswer = json.loads(body)
        if head.split()[1] == b"200":
            return answer
        kind, message = answer["error"]["type"], answer["error"]["message"]
    except (ValueError, LookupError, TypeError):
        raise _gone("it gave no answer") from None
    raise _refusal(kind, message)


def _refusal(kind: str, message: str) -> RewindError:
    return (DriftError if kind == "drift" else GatewayError)(message.removeprefix("agentrewind: "))


def _gone(reason: str) -> GatewayError:
    problem = f"The gateway of this run cannot be reached: {reason}."
    return GatewayError(problem, "If the run is over, unset AGENTREWIND_URL.")
