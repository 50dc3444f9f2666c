"""Puts the gateway beneath the clients that ignore the proxy variables, such as aiohttp and http.client.

It runs in the program's interpreter, without agentrewind. run/proxy_variables.py describes the variable.
"""

import _socket
import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_PROXY, _INTERCEPTED, _WATCHED, *_REST = [*os.environ.get("AGENTREWIND_GUARD", "").split(" "), "", ""]
_IS_REPLAY = len(_REST) > 2
_EXEMPT = [name.lstrip("*.").lower() for name in _REST[0].split(",") if name] if _IS_REPLAY else []

_look_up = _socket.getaddrinfo
_hosts: "dict[tuple[str, int], str]" = {}
"""The listed host for which each address was last looked up."""
_stand_ins: "dict[str, str]" = {}
_connects: "list[Any]" = []


def install() -> None:
    _socket.getaddrinfo = _getaddrinfo


def _getaddrinfo(host: "Any", port: "Any", *args: "Any", **kwargs: "Any") -> "Any":
    name = (host.decode("latin-1") if isinstance(host, bytes) else str(host)).lower().rstrip(".")
    number = int(port) if str(port).isdecimal() else 0
    is_intercepted = _is_listed(name, number, _INTERCEPTED)
    if not (number and (is_intercepted or (_is_listed(name, number, _WATCHED) and not _is_exempt(name)))):
        found = _look_up(host, port, *args, **kwargs)
        for *_, address in found:
            _hosts.pop(address[:2], None)  # type: ignore[arg-type]
        return found
    _guard_connections()
    try:
        found = [] if _IS_REPLAY else _look_up(host, port, *args, **kwargs)
    except OSError:
        if not is_intercepted:
            raise
        found = []
    if is_intercepted or _IS_REPLAY:  # The gateway listens on IPv4, and needs no name server.
        found = [each for each in found if each[0] == _socket.AF_INET] or _stand_in(name, number)
    _hosts.update({(str(address[0]), number): name for *_, address in found})
    return found


def _stand_in(host: str, port: int) -> "Any":
    """An address for a host that is never looked up: one from a reserved range, unless the host is an address."""
    count = len(_stand_ins) + 1
    known = "127.0.0.1" if host == "localhost" else host
    address = known if known.replace(".", "").isdecimal() else f"240.0.{count >> 8 & 255}.{count & 255}"
    return [
        (_socket.AF_INET, _socket.SOCK_STREAM, _socket.IPPROTO_TCP, "", (_stand_ins.setdefault(host, address), port))
    ]


def _is_listed(host: str, port: int, patterns: str) -> bool:
    from fnmatch import fnmatchcase

    if _PROXY.endswith((f"@{host}:{port}", f"/{host}:{port}")):
        return False
    # Most patterns are plain names, which are not worth compiling.
    names = (host, f"{host}:{port}")
    candidates = (pattern for pattern in patterns.split(",") if pattern.rpartition("*")[2] in names[1])
    return any(fnmatchcase(name, pattern) for pattern in candidates for name in names)


def _is_exempt(host: str) -> bool:
    return any(not name or f".{host}".endswith(f".{name.partition(':')[0]}") for name in _EXEMPT)


def _guard_connections() -> None:
    import socket

    if not _connects:
        _connects.append(socket.socket.connect)
        socket.socket.connect = _connect  # type: ignore[method-assign]


def _connect(sock: "Any", address: "Any", /) -> None:
    host = _hosts.get(address[:2]) if isinstance(address, tuple) and sock.type == _socket.SOCK_STREAM else None
    if host is not None:
        status, door = _ask(f"{host}:{address[1]}")
        if status == b"201":
            address = door
        elif _IS_REPLAY:
            import errno

            raise ConnectionRefusedError(errno.ECONNREFUSED, f"agentrewind refused a connection to {host} in a replay")
    _connects[0](sock, address)


def _ask(address: str) -> "tuple[bytes, tuple[str, int]]":
    """The answer is 201 with the port at which the host is intercepted, 204 to go ahead, or a refusal."""
    from binascii import b2a_base64
    from urllib.parse import urlsplit

    proxy = urlsplit(_PROXY)
    credentials = b2a_base64(f"{proxy.username}:{proxy.password}".encode(), newline=False).decode()
    head = (
        f"CONNECT {address} HTTP/1.1\r\nProxy-Authorization: Basic {credentials}\r\nX-AgentRewind-Shim: python\r\n\r\n"
    )
    question = _socket.socket()
    try:
        question.connect((proxy.hostname, proxy.port))
        question.sendall(head.encode())
        answer = b"".join(iter(lambda: question.recv(4096), b""))
    except OSError:  # The run is over.
        answer = b""
    finally:
        question.close()
    body = answer.partition(b"\r\n\r\n")[2]
    return answer[9:12], (proxy.hostname or "", int(body) if body.isdigit() else 0)
