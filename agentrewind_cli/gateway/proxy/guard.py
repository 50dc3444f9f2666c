"""Decides what happens to a connection that is neither for the gateway nor for an intercepted host."""

import contextlib
import errno
import os
import socket
from typing import Literal

from agentrewind_cli.engine.drift import Drift
from agentrewind_cli.engine.live_requests import TOKEN_HOSTS, asks_a_model
from agentrewind_cli.gateway.proxy import hosts
from agentrewind_cli.gateway.proxy.hosts import Origin, same_server
from agentrewind_cli.gateway.proxy.listeners import Holder, Owners
from agentrewind_cli.gateway.state import RunState
from agentrewind_cli.session.events import HttpCall

Access = Literal["own", "closed", "open", "captured", "refused"]
"""`own` stays in the program's network, and `open` goes out unread. `closed` is a local port with no listener. Of a
`captured` connection, plain HTTP becomes steps, and anything else goes out if the guard lets it pass.
"""


class Guard:
    def __init__(self, run: RunState, token: bytes) -> None:
        self._run = run
        self._plan = plan = run.plan
        self._is_in_caller = not plan.program.command
        self._owners = Owners(plan.made_at, token, is_the_program=self._is_in_caller)
        self._allowed = hosts.allowed_patterns(plan.allow_hosts)
        source = plan.source
        self._recorded = {same_server(each.host, each.port) for each in (source.services if source else ())}
        calls = (each for each in (source.events if source else ()) if isinstance(each, HttpCall))
        routes = (
            {call.request.route for call in calls if call.request and not asks_a_model(call)} if self._recorded else ()
        )
        self._recorded_whole = _servers([hosts.service_at(route) for route in routes])
        self._upstreams = _servers([Origin.of(url) for url in source.session.meta.upstreams.values()] if source else [])

    def access(self, origin: Origin, address: str = "") -> Access:
        """`address` is what the program has looked up for the host, if it has."""
        addresses = local_addresses(address or origin.host)
        is_recorded, is_private = self.is_recorded(origin), self._run.network.is_private
        if is_recorded and (is_private or not addresses):
            return "captured"
        if not addresses or self._plan.registry.provider_at(origin.host):
            return "open" if self.lets_pass(origin) else "refused"
        holder = self._holder(origin, addresses)
        if holder == "run":
            self._run.report.blocked.pop(origin.address, None)  # The program was waiting for this server.
            return "own"
        if is_private and holder == "nobody":  # The connection can only end inside, so the program may try it.
            return self._unless_held_nearby(origin, "own")
        if is_recorded or self._plan.policy.is_unguarded:
            return "captured"
        if self._is_allowed(origin):
            return "open"
        if self._is_in_caller and same_server(origin.host, origin.port) not in self._upstreams:
            return "captured"
        return self._unless_held_nearby(origin, "closed") if holder == "nobody" else "refused"

    def lets_pass(self, origin: Origin, *, at_any_port: bool = False) -> bool:
        """Whether traffic may go to this host without being recorded or served."""
        policy = self._plan.policy
        if policy.is_unguarded or hosts.is_allowed(origin.host, None if at_any_port else origin.port, self._allowed):
            return True
        if policy.renews_tokens and hosts.is_listed(origin, TOKEN_HOSTS):
            return True
        if policy.is_live and self._plan.registry.provider_at(origin.host):
            return True
        return self._is_in_caller and bool(local_addresses(origin.host))

    def is_recorded(self, origin: Origin) -> bool:
        return same_server(origin.host, origin.port) in self._recorded

    def stays_real(self, origin: Origin) -> bool:
        """A test's database, or an allowed one, may speak HTTP. It gets what the session has no answer for."""
        return self._is_in_caller or self._is_allowed(origin)

    def is_step(self, origin: Origin, call: HttpCall) -> bool:
        """Whether a request to a server that stays real is a step all the same."""
        source = self._plan.source
        if asks_a_model(call) or source is None:
            return asks_a_model(call)
        if same_server(origin.host, origin.port) not in self._recorded_whole:
            return False
        return self._plan.policy.is_live or not self._is_allowed(origin) or source.matcher.find(call) is not None

    def lets_look_up(self, origin: Origin) -> bool:
        network = self._run.network
        if network.is_private:  # It has no name server, and knows only the names of its stand-ins.
            return any(host == origin.host for (host, _), _ in network.stand_in_listeners())
        return not self.is_recorded(origin) and self.lets_pass(origin, at_any_port=True)

    def lets_datagram_pass(self, origin: Origin, address: str) -> bool:
        addresses = local_addresses(address or origin.host)
        if self.lets_pass(origin) or (addresses and self._run.network.is_private):
            return True
        return bool(addresses) and self._owners.of_port(addresses, origin.port, "udp") != "other"

    def lets_path_pass(self, path: str, made_at: float) -> bool:
        """About a Unix socket. `made_at` is its time as the program sees it, and negative if it sees no such file."""
        if self._is_in_caller or self._plan.policy.is_unguarded or path in self._plan.allow_hosts:
            return True
        if path.startswith("@"):
            return self._run.network.is_private or self._owners.of_abstract_socket(path) != "other"
        if made_at < 0:
            return not os.path.exists(path)
        return self._owners.is_new(made_at) or os.path.isfile(path)

    def refusal(self, address: str, host: str = "") -> str:
        """Notes that a connection was refused, and returns what to tell the program."""
        run = self._run
        if not run.report.blocked[address] and host and self._plan.registry.provider_at(host):
            message = f"The program tried to reach {host} itself, past the gateway."
            self._plan.policy.note(Drift(kind="network", message=message))
        run.report.blocked[address] += 1
        return f"agentrewind refused a connection to {address}. --allow-host {address} permits it."

    def note_bypass(self, origin: Origin) -> None:
        report = self._run.report
        (report.bypassed if self._plan.registry.provider_at(origin.host) else report.tunnelled)[origin.name] += 1

    def _is_allowed(self, origin: Origin) -> bool:
        return hosts.is_allowed(origin.host, origin.port, self._allowed)

    def _holder(self, origin: Origin, addresses: list[str]) -> Holder:
        holder = self._owners.of_port(addresses, origin.port)
        if holder == "nobody" or not self._run.network.is_private:
            return holder
        return "run" if any(self._is_taken(address, origin.port) for address in addresses) else "other"

    def _unless_held_nearby(self, origin: Origin, access: Access) -> Access:
        """A client tries each address of `localhost`, and shows only the last error. That one must be the refusal."""
        is_held = self._holder(origin, local_addresses(origin.host)) == "other"
        return "refused" if is_held and not self.lets_pass(origin) else access

    def _is_taken(self, address: str, port: int) -> bool:
        try:
            with self._run.network.new_socket(family_of(address)) as probe:
                probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
                probe.bind((address, port))
        except OSError as error:
            return error.errno == errno.EADDRINUSE
        return False


def family_of(address: str) -> int:
    return socket.AF_INET6 if ":" in address else socket.AF_INET


def local_addresses(host: str) -> list[str]:
    """The addresses that this host stands for, if it is this machine. No name server is asked about other names."""
    if f".{host}".endswith(".localhost"):
        return ["127.0.0.1", "::1"]
    if host in ("0.0.0.0", "::"):
        return ["::1" if ":" in host else "127.0.0.1"]
    with contextlib.suppress(OSError):
        if host == socket.gethostname().lower():
            return list(dict.fromkeys(str(each[4][0]) for each in socket.getaddrinfo(host, None)))
        packed = socket.inet_pton(family_of(host), host)
        if packed[0] >= 0xFF or (len(packed) == 4 and packed[0] >= 224):  # A multicast address can be bound too.
            return []
        if host != "::1" and not host.startswith("127."):
            with socket.socket(family_of(host), socket.SOCK_DGRAM) as probe:
                probe.bind((host, 0))
        return [host]
    return []


def _servers(origins: list[Origin | None]) -> set[tuple[str, int]]:
    return {same_server(origin.host, origin.port) for origin in origins if origin}
