"""A certificate authority for one run. Its key never leaves this process, and only the program is told to trust it."""

import contextlib
import ipaddress
import os
import re
import shutil
import ssl
import tempfile
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime, timedelta
from pathlib import Path

import certifi
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from agentrewind_cli import clock
from agentrewind_cli.installed import installed
from agentrewind_cli.program.environment import Variables

_BUNDLE_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "HTTPLIB2_CA_CERTS")
"""The file that one of these names replaces a client's usual root certificates."""
_EXTRA_VARIABLES = ("NODE_EXTRA_CA_CERTS", "DENO_CERT")
"""The file that one of these names adds to them."""
_CERTIFICATE = re.compile(rb"-----BEGIN ((?:TRUSTED )?)CERTIFICATE-----[^-]+-----END \1CERTIFICATE-----")
_LIFETIME = timedelta(days=365)
_CLOCK_SKEW = timedelta(days=1)


class Authority:
    """Its `variables` make a program trust this authority, in addition to those that the program trusted before."""

    def __init__(self, environ: Mapping[str, str]) -> None:
        self._key = ec.generate_private_key(ec.SECP256R1())
        self._name = _name(f"agentrewind run {os.urandom(4).hex()}")
        self._contexts: dict[str, ssl.SSLContext] = {}
        self._folder = Path(tempfile.mkdtemp(prefix="agentrewind-"))
        own = self._certificate(self._name, self._key, [(x509.BasicConstraints(True, 0), True)])
        providers = installed().providers.values()
        bundle_variables = [*_BUNDLE_VARIABLES, *(name for each in providers for name in each.ca_bundle_variables)]
        extra_variables = [*_EXTRA_VARIABLES, *(name for each in providers for name in each.extra_ca_variables)]
        roots = [ssl.get_default_verify_paths().cafile, certifi.where(), environ.get("SSL_CERT_DIR")]
        roots += map(environ.get, bundle_variables)
        self.variables: Variables = {
            **dict.fromkeys(bundle_variables, self._bundle("roots.pem", own, roots)),
            **dict.fromkeys(extra_variables, self._bundle("extra.pem", own, map(environ.get, extra_variables))),
        }

    def context_for(self, host: str) -> ssl.SSLContext:
        """Returns the TLS settings with which the gateway answers as this host."""
        if host not in self._contexts:
            self._contexts[host] = self._new_context(host)
        return self._contexts[host]

    def close(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)

    def _new_context(self, host: str) -> ssl.SSLContext:
        key = ec.generate_private_key(ec.SECP256R1())
        extensions = [
            (x509.BasicConstraints(False, None), True),
            (x509.SubjectAlternativeName([_general_name(host)]), False),
            (x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), False),
        ]
        # The ssl module reads a key only from a file, so the host's key is there for a moment, encrypted.
        password, path = os.urandom(16).hex().encode(), self._folder / "host.pem"
        encryption = serialization.BestAvailableEncryption(password)
        sealed = key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, encryption)
        path.write_bytes(self._certificate(_name(host[:64]), key, extensions) + sealed)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        try:
            context.load_cert_chain(path, password=password)
        finally:
            path.unlink()
        context.set_alpn_protocols(["http/1.1"])
        return context

    def _certificate(
        self, name: x509.Name, key: ec.EllipticCurvePrivateKey, extensions: list[tuple[x509.ExtensionType, bool]]
    ) -> bytes:
        now, is_own = datetime.fromtimestamp(clock.now(), UTC), key is self._key
        builder = x509.CertificateBuilder(
            self._name, name, key.public_key(), x509.random_serial_number(), now - _CLOCK_SKEW, now + _LIFETIME
        )
        # Strict verifiers, such as Python's from 3.13, require these three extensions.
        for extension, is_critical in (
            (x509.KeyUsage(True, False, False, False, False, is_own, is_own, False, False), True),
            (x509.SubjectKeyIdentifier.from_public_key(key.public_key()), False),
            (x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key()), False),
            *extensions,
        ):
            builder = builder.add_extension(extension, is_critical)
        return builder.sign(self._key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)

    def _bundle(self, name: str, own: bytes, sources: Iterable[str | None]) -> str:
        """Writes a file with each certificate once. Nothing else is copied, because a file may also hold a key."""
        found = {
            b"".join(match[0].split()): match[0] for data in _read(sources) for match in _CERTIFICATE.finditer(data)
        }
        path = self._folder / name
        path.write_bytes(b"\n".join([own.strip(), *found.values(), b""]))
        return str(path)


def _read(sources: Iterable[str | None]) -> Iterable[bytes]:
    for source in dict.fromkeys(Path(part) for each in sources if each for part in each.split(os.pathsep) if part):
        for path in sorted(source.glob("*")) if os.path.isdir(source) else [source]:
            with contextlib.suppress(OSError):  # The variable may name a file that no longer exists.
                yield path.read_bytes()


def _name(text: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, text)])


def _general_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)
