"""Servers of a test's own that do not speak HTTP."""

import contextlib
import itertools
import os
import socket
import socketserver
import threading

# The system hands out ports from 32768 on to any server that asks, so each worker has its own share of lower ones.
_WORKER = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
_SHARE = range(20_000 + _WORKER, 32_768, int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", 1)))
_turns = itertools.count(os.getpid() * 997)  # Two runs of the suite begin far apart.


class Greeter(socketserver.ThreadingTCPServer):
    """Echoes one line. With a `greeting` it speaks first, as a mail server does. `visits` counts its connections."""

    daemon_threads = True

    def __init__(self, address=("127.0.0.1", 0), greeting=b"", family=socket.AF_INET):
        self.address_family, self.greeting, self.visits = family, greeting, 0
        super().__init__(address, _Echo)
        self.port = self.server_address[1]
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()


class _Echo(socketserver.StreamRequestHandler):
    def handle(self):
        self.server.visits += 1
        self.wfile.write(self.server.greeting)
        self.wfile.write(self.rfile.readline())


def free_port():
    """A port that no other test opens, so it is closed whenever the test's own server is off."""
    for _ in _SHARE:
        port = _SHARE[next(_turns) % len(_SHARE)]
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise AssertionError("All of this worker's ports are taken.")
