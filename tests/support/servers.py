"""Servers of a test's own that do not speak HTTP."""

import socket
import socketserver
import threading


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
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]
