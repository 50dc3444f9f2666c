"""Leads curl's connections to local servers through the gateway, while a command is recorded.

A proxy variable would change how a closed port fails. So curl gets a settings file, which names another port for each
server that is listening when the run begins.
"""

import contextlib
import os
import socket
from collections.abc import Mapping
from pathlib import Path

from agentrewind_cli.gateway.proxy.hosts import Origin
from agentrewind_cli.gateway.proxy.listeners import listeners, reached_by
from agentrewind_cli.program.environment import Variables
from agentrewind_cli.program.network import HostAndPort, ProgramNetwork
from agentrewind_cli.run.proxy_variables import goes_direct

_LOOPBACK = "127.0.0.1"
_MOST_SERVERS = 100


class CurlPorts(ProgramNetwork):
    def __init__(self, folder: Path, environ: Mapping[str, str], gateway_port: int) -> None:
        """`folder` is the run's own, and `environ` holds the run's proxy variables."""
        self._ports: list[tuple[HostAndPort, socket.socket]] = []
        self.variables: Variables = {}
        found = listeners()
        lines: list[str] = []
        with contextlib.suppress(OSError):
            for port in sorted({each.port for each in found} - {gateway_port})[:_MOST_SERVERS]:
                at_port = [each for each in found if each.port == port]
                own = [each.address for each in at_port if each.address.startswith("127.")]
                addresses = [each for each in dict.fromkeys([_LOOPBACK, "::1", *own]) if reached_by(each, at_port)]
                for index, address in enumerate(addresses):
                    names = [address, "localhost"] if index == 0 and address in (_LOOPBACK, "::1") else [address]
                    self._ports.append(((address, port), listener := socket.create_server((_LOOPBACK, 0))))
                    origins = (Origin("http", name, port) for name in names if goes_direct(name, environ))
                    lines += (
                        f'connect-to = "{each.address}:{_LOOPBACK}:{listener.getsockname()[1]}"' for each in origins
                    )
            if lines:
                (folder / ".curlrc").write_bytes(_users_settings(environ) + "\n".join(["", *lines, ""]).encode())
                self.variables = {"CURL_HOME": str(folder)}

    def stand_in_listeners(self) -> list[tuple[HostAndPort, socket.socket]]:
        return self._ports


def _users_settings(environ: Mapping[str, str]) -> bytes:
    """The file that curl would have read."""
    places = (("CURL_HOME", ".curlrc"), ("XDG_CONFIG_HOME", "curlrc"), ("HOME", ".curlrc"), ("HOME", ".config/curlrc"))
    paths = (Path(environ[variable], name) for variable, name in places if environ.get(variable))
    return next((path.read_bytes() for path in paths if os.path.isfile(path)), b"")
