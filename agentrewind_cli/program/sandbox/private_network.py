"""A sandbox's network, which has only a loopback. The gateway serves it through sockets that were made inside."""

import contextlib
import ipaddress
import re
import socket
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from agentrewind_cli.program.network import HostAndPort, ProgramNetwork

if TYPE_CHECKING:
    from agentrewind_cli.program.sandbox.control import SandboxControl

HOSTS_FILE = "/etc/hosts"

_LOOPBACK = "127.0.0.1"
_FIRST_FOR_NAMES = ipaddress.IPv4Address("127.77.0.1")


class PrivateNetwork(ProgramNetwork):
    is_private = True

    def __init__(self, gateway: HostAndPort, stand_ins: Sequence[HostAndPort]) -> None:
        self._gateway = gateway
        self._stand_ins = stand_ins
        self._control: SandboxControl | None = None
        self._gateway_listeners: list[socket.socket] = []
        self._stand_in_listeners: list[tuple[HostAndPort, socket.socket]] = []
        names = dict.fromkeys(host.lower() for host, _ in stand_ins if _is_name(host))
        self._names = {name: str(_FIRST_FOR_NAMES + index) for index, name in enumerate(names)}
        self._names |= {name: _LOOPBACK for name in names if name.endswith(".localhost")}

    def hosts_file(self) -> str | None:
        """Returns the text that /etc/hosts needs inside, or None if the real file will do."""
        try:
            lines = [line.partition("#")[0].split() for line in Path(HOSTS_FILE).read_text("latin-1").splitlines()]
        except OSError:
            return None
        names, own = dict(self._names), socket.gethostname().lower()
        if not any(own in words[1:] and words[0].startswith("127.") for words in lines):
            names.setdefault(own, _LOOPBACK)
        if not names:
            return None
        kept = [[word for word in words if word.lower() not in names] for words in lines]
        added = [[address, name] for name, address in names.items()]
        return "".join(f"{' '.join(words)}\n" for words in kept + added if len(words) > 1)

    def listen(self, control: "SandboxControl") -> None:
        """We bind the sockets ourselves. As the sandbox's owner, we may use the ports under 1024 there."""
        self._control = control
        self._gateway_listeners.append(self._listener(*self._gateway))
        for host, port in self._stand_ins:
            for address in self._addresses(host):
                with contextlib.suppress(OSError, OverflowError):
                    self._stand_in_listeners.append(((host, port), self._listener(address, port)))

    def new_socket(self, family: int = socket.AF_INET) -> socket.socket:
        assert self._control
        if not (descriptors := self._control.ask(b"s", family)):
            raise OSError("Too many open files")
        return socket.socket(fileno=descriptors[0])

    def gateway_listeners(self) -> list[socket.socket]:
        return self._gateway_listeners

    def stand_in_listeners(self) -> list[tuple[HostAndPort, socket.socket]]:
        return self._stand_in_listeners

    def close(self) -> None:
        for listener in (*self._gateway_listeners, *(each for _, each in self._stand_in_listeners)):
            listener.close()

    def _addresses(self, host: str) -> list[str]:
        if host.lower() == "localhost":
            return [_LOOPBACK, "::1"]
        if host.lower() in self._names:
            return [self._names[host.lower()]]
        if host == "0.0.0.0":
            return [_LOOPBACK]
        return [host.strip("[]")] if _is_address(host) else []

    def _listener(self, address: str, port: int) -> socket.socket:
        listener = self.new_socket(socket.AF_INET6 if ":" in address else socket.AF_INET)
        try:
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            listener.bind((address, port))
            listener.listen(socket.SOMAXCONN)
        except BaseException:
            listener.close()
            raise
        return listener


def _is_address(host: str) -> bool:
    try:
        ipaddress.ip_address(host.strip("[]"))
    except ValueError:
        return False
    return True


def _is_name(host: str) -> bool:
    return host.lower() != "localhost" and not _is_address(host) and bool(re.fullmatch(r"[\w.-]+", host, re.ASCII))
