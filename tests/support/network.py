"""A stand-in for the internet, on loopback: a TLS server, and a "user's proxy" that leads every host name to it."""

import contextlib
import select
import socket
import socketserver
import ssl
import threading

import trustme

from support.upstream import Upstream

HOSTS = (
    *("*.example.test", "localhost", "127.0.0.1"),
    *(
        "openrouter.ai",
        "api.openai.com",
        "api.anthropic.com",
        "api.groq.com",
        "generativelanguage.googleapis.com",
        "bedrock-runtime.eu-west-1.amazonaws.com",
    ),
)
"""Only names on a certificate: nothing looks them up."""


def tls_upstream(authority, hosts=HOSTS):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert(*hosts).configure_cert(context)
    return Upstream(tls=context)


class Network:
    """`env` makes a program use it. `connects` holds the head of each request to the proxy."""

    def __init__(self, folder):
        self.authority = trustme.CA(organization_name="the test")
        self.roots = folder / "test-roots.pem"
        self.authority.cert_pem.write_to_path(self.roots)
        self.upstream = tls_upstream(self.authority)
        self.connects = []
        self._proxy = socketserver.ThreadingTCPServer(("127.0.0.1", 0), _Tunnel)
        self._proxy.daemon_threads, self._proxy.network = True, self
        threading.Thread(target=self._proxy.serve_forever, args=(0.01,), daemon=True).start()

    @property
    def trust(self):
        return dict.fromkeys(("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"), str(self.roots))

    @property
    def env(self):
        proxy = f"http://me:proxy-password@127.0.0.1:{self._proxy.server_address[1]}"
        return {"HTTPS_PROXY": proxy, "HTTP_PROXY": proxy, **self.trust}

    @property
    def reached(self):
        return [head.split()[1] for head in self.connects]

    def stop(self):
        self.upstream.stop()
        self._proxy.shutdown()
        self._proxy.server_close()


class _Tunnel(socketserver.StreamRequestHandler):
    rbufsize = 0

    def handle(self):
        network = self.server.network
        head = b"\n".join(iter(lambda: self.rfile.readline().strip(), b"")).decode()
        network.connects.append(head)
        if not head.startswith("CONNECT") or "forbidden" in head:
            return self.wfile.write(b"HTTP/1.1 403 Not through this proxy\r\ncontent-length: 0\r\n\r\n")
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", network.upstream.port)) as far:
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            peers = {self.connection: far, far: self.connection}
            while data := (source := select.select(list(peers), [], [])[0][0]).recv(65536):
                peers[source].sendall(data)
