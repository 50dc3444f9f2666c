"""The network as the program sees it. The gateway opens every socket that faces the program through it."""

import socket

HostAndPort = tuple[str, int]


class ProgramNetwork:
    """This machine's own network. A sandbox has a private one."""

    is_private = False

    def new_socket(self, family: int = socket.AF_INET) -> socket.socket:
        """Returns a TCP socket that is neither bound nor connected."""
        return socket.socket(family)

    def gateway_listeners(self) -> list[socket.socket]:
        """Returns the listeners at the gateway's own address, besides the one on this machine's network."""
        return []

    def stand_in_listeners(self) -> list[tuple[HostAndPort, socket.socket]]:
        """Returns the listeners that stand in for the plan's `stand_in_addresses`, each with its address."""
        return []
