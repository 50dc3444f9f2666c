"""Makes `socket` and uvloop ask the gateway before they look up a name, connect or send a datagram."""

import _socket
import errno

from . import GuardSetting, questions

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_INTERNET = (_socket.AF_INET, _socket.AF_INET6)


def patch_socket(module: "Any") -> None:
    _patch_lookups(module)
    _patch_connections(module.socket)


def _patch_lookups(module: "Any") -> None:
    real_info, real_by_name, real_by_name_ex = module.getaddrinfo, module.gethostbyname, module.gethostbyname_ex

    def guarded(look_up: "Any", host: "Any", port: "Any", addresses_in: "Any") -> "Any":
        """A stand-in is an address, so looking it up asks no name server, and gives the usual form."""
        if not host or not questions.is_on():
            return look_up(host)
        found = []

        def real_addresses() -> "Any":
            found.append(look_up(host))
            return addresses_in(found[0])

        stand_in = questions.looked_up(host, port, real_addresses)
        return look_up(stand_in) if stand_in else found[0]

    def getaddrinfo(host: "Any", port: "Any", family: int = 0, type: int = 0, proto: int = 0, flags: int = 0) -> "Any":
        def look_up(name: "Any") -> "Any":
            # With AI_ADDRCONFIG, even an address is not found in a network that has only loopback.
            return real_info(name, port, family, type, proto, flags if name is host else 0)

        if flags & _socket.AI_NUMERICHOST:
            return look_up(host)
        return guarded(look_up, host, port, lambda found: [each[4][0] for each in found])

    module.getaddrinfo = getaddrinfo
    module.gethostbyname = lambda host: guarded(real_by_name, host, 0, lambda found: [found])
    module.gethostbyname_ex = lambda host: guarded(real_by_name_ex, host, 0, lambda found: found[2])


def _patch_connections(socket: "Any") -> None:
    real_connect, real_connect_ex = socket.connect, socket.connect_ex
    real_sendto, real_getpeername = socket.sendto, socket.getpeername

    def connect(self: "Any", address: "Any", /) -> None:
        try:
            target = _target(self, address)
        except ConnectionRefusedError:
            if self.type != _socket.SOCK_DGRAM or not address[0].replace(".", "").isdecimal():
                raise
            # This sends nothing, and is the usual way to learn the machine's own address. Only sending must fail.
            real_connect(self, address)
            self.shutdown(_socket.SHUT_WR)
        else:
            real_connect(self, target)

    def connect_ex(self: "Any", address: "Any", /) -> "Any":
        try:
            return real_connect_ex(self, _target(self, address))
        except ConnectionRefusedError:
            return errno.ECONNREFUSED

    def sendto(self: "Any", data: "Any", *rest: "Any") -> "Any":
        if rest and self.type == _socket.SOCK_DGRAM:
            rest = (*rest[:-1], _target(self, rest[-1]))
        return real_sendto(self, data, *rest)

    def getpeername(self: "Any") -> "Any":
        peer = real_getpeername(self)
        is_loopback = self.family in _INTERNET and peer[0].endswith("127.0.0.1")
        return questions.real_peers.get(peer[1], peer) if is_loopback else peer

    socket.connect, socket.connect_ex, socket.sendto, socket.getpeername = connect, connect_ex, sendto, getpeername


def _target(sock: "Any", address: "Any") -> "Any":
    if not questions.is_on():
        return address
    is_stream = sock.type == _socket.SOCK_STREAM
    if sock.family in _INTERNET and isinstance(address, tuple) and len(address) > 1 and isinstance(address[1], int):
        if is_stream or (GuardSetting.is_sealed and sock.type == _socket.SOCK_DGRAM):
            return questions.target_of(address, sock.family, "tcp" if is_stream else "udp")
    elif is_stream and GuardSetting.is_sealed and sock.family == getattr(_socket, "AF_UNIX", None):
        questions.check_path(address)
    return address


def patch_uvloop(loop: "Any") -> None:
    """It looks up names and connects in C, past the `socket` module."""
    import socket

    real_create_connection = loop.create_connection

    async def getaddrinfo(self: "Any", host: "Any", port: "Any", **options: "Any") -> "Any":
        return await self.run_in_executor(None, lambda: socket.getaddrinfo(host, port, **options))

    async def create_connection(
        self: "Any", factory: "Any", host: "Any" = None, port: "Any" = None, **options: "Any"
    ) -> "Any":
        if not (host and port and questions.is_on() and questions.concerns(host, port)):
            return await real_create_connection(self, factory, host, port, **options)
        if options.get("ssl") and options.get("server_hostname") is None:
            options["server_hostname"] = host
        found = await self.getaddrinfo(host, port, family=options.pop("family", 0), type=socket.SOCK_STREAM)
        failure = OSError()
        for *_, address in found:
            try:
                target = questions.target_of(address, socket.AF_INET)
                return await real_create_connection(self, factory, *target[:2], **options)
            except OSError as error:
                failure = error
        raise failure

    loop.getaddrinfo, loop.create_connection = getaddrinfo, create_connection
