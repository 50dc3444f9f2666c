"""Asks the gateway what to do about a name or an address. gateway/proxy/shim_questions.py gives the answers."""

import _socket
import errno
import os
import sys

from . import GuardSetting

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_GO_AHEAD, _USE_THIS_PORT, _REFUSED = b"204", b"201", b"403"
_STAND_IN = "239.255."
"""Hosts that are never looked up get such an address. Code in C that connects to it fails at once."""

_names: "dict[tuple[str, int], str]" = {}
"""The host for which each address and port was last looked up."""
_stand_ins: "dict[str, str]" = {}
real_peers: "dict[int, Any]" = {}
"""For each port that the gateway opened, the address that the program asked for."""


def is_on() -> bool:
    """A gateway in the program's own process is not guarded. Its threads are known by their name."""
    if not GuardSetting.proxy:
        return False
    threading = sys.modules.get("threading") if GuardSetting.has_gateway else None
    return not (threading and threading.current_thread().name.startswith("agentrewind"))


def looked_up(host: "Any", port: "Any", look_up: "Callable[[], list[str]]") -> str:
    """Returns a stand-in for the host's address, or nothing if the real addresses from `look_up` are to be used."""
    name, number = _name_of(host), int(port) if str(port).isdecimal() else 0
    may_be_unknown = not _is_address(name) and not _is_own_name(name)
    if may_be_unknown and GuardSetting.is_sealed and _ask(name, number, "lookup")[0] != _GO_AHEAD:
        return _stand_in(name)
    try:
        addresses = look_up()
    except OSError:
        if may_be_unknown and _is_listed(name, number, GuardSetting.intercepted):
            return _stand_in(name)
        raise
    _names.update({(address, number): name for address in addresses})
    return ""


def target_of(address: "Any", family: int, kind: str = "tcp") -> "Any":
    """Returns the address to use in place of this one, or raises the refusal."""
    host, port = _name_of(address[0]), address[1]
    name = _names.get((host, port)) or _names.get((host, 0), host)
    gateway = _gateway()
    if (host, port) == gateway or not concerns(name, port, host):
        return address
    is_stand_in = host in _stand_ins.values()
    status, body = _ask(name, port, f"{kind} {host}" if _is_address(host) and not is_stand_in else kind)
    if status == _USE_THIS_PORT:
        real_peers[int(body)] = address
        return (f"::ffff:{gateway[0]}" if family == _socket.AF_INET6 else gateway[0], int(body))
    if status != _GO_AHEAD and GuardSetting.is_sealed:
        raise _refusal(status, body)
    return (name, port) if is_stand_in else address


def check_path(path: "Any") -> None:
    """Raises the refusal if this is the Unix socket of another program."""
    name = os.fsencode(path if isinstance(path, str) else bytes(path))
    try:
        made_at = 0.0 if name.startswith(b"\0") else os.stat(name).st_mtime
    except OSError:
        made_at = -1.0
    name = name if name.startswith(b"\0") else os.path.abspath(name)
    status, body = _ask("localhost", 0, f"unix {name.hex()} {made_at}")
    if status != _GO_AHEAD:
        raise _refusal(status, body)


def concerns(host: "Any", port: int, address: str = "") -> bool:
    name = _name_of(host)
    if GuardSetting.is_sealed or _is_own_name(name) or _is_local(address or name):
        return True
    return _is_listed(name, port, f"{GuardSetting.intercepted},{GuardSetting.watched}")


def _name_of(host: "Any") -> str:
    name = (host.decode("latin-1") if isinstance(host, (bytes, bytearray)) else str(host or "0.0.0.0")).lower()
    name = name.rstrip(".").partition("%")[0].removeprefix("::ffff:")
    return name if name.isascii() else name.encode("idna").decode()


def _is_address(name: str) -> bool:
    return ":" in name or name.replace(".", "").isdecimal()


def _is_own_name(name: str) -> bool:
    return f".{name}".endswith(".localhost") or name == _socket.gethostname().lower()


def _is_local(address: str) -> bool:
    """An address of this machine is one that can be bound."""
    if not _is_address(address):
        return False
    try:
        probe = _socket.socket(_socket.AF_INET6 if ":" in address else _socket.AF_INET, _socket.SOCK_DGRAM)
        try:
            probe.bind((address, 0))
        finally:
            probe.close()
    except OSError:
        return False
    return True


def _is_listed(host: str, port: int, patterns: str) -> bool:
    from fnmatch import fnmatchcase

    # Most patterns are plain names, which are not worth compiling.
    names = (host, f"{host}:{port}")
    candidates = (pattern for pattern in patterns.split(",") if pattern.rpartition("*")[2] in names[1])
    return any(fnmatchcase(name, pattern) for pattern in candidates for name in names)


def _stand_in(name: str) -> str:
    count = len(_stand_ins) + 1
    address = _stand_ins.setdefault(name, f"{_STAND_IN}{count >> 8 & 255}.{count & 255}")
    _names[address, 0] = name
    return address


def _refusal(status: bytes, body: bytes) -> OSError:
    message = body.decode(errors="replace") if status == _REFUSED else os.strerror(errno.ECONNREFUSED)
    return ConnectionRefusedError(errno.ECONNREFUSED, message)


def _gateway() -> "tuple[str, int]":
    host, _, port = GuardSetting.proxy.rpartition("@")[2].rpartition(":")
    return host, int(port or 0)


def _ask(host: str, port: int, question: str) -> "tuple[bytes, bytes]":
    from binascii import b2a_base64

    password = GuardSetting.proxy.partition("://")[2].rpartition("@")[0]
    head = (
        f"CONNECT {f'[{host}]' if ':' in host else host}:{port} HTTP/1.1\r\n"
        f"Proxy-Authorization: Basic {b2a_base64(password.encode(), newline=False).decode()}\r\n"
        f"X-AgentRewind-Shim: {question}\r\n\r\n"
    )
    line = _socket.socket()
    try:
        line.settimeout(None)
        line.connect(_gateway())
        line.sendall(head.encode())
        answer = b"".join(iter(lambda: line.recv(4096), b""))
    except OSError:  # The run is over.
        answer = b""
    finally:
        line.close()
    return answer[9:12], answer.partition(b"\r\n\r\n")[2]
