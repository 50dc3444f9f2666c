"""Looks for secrets in the files that a bundle is to hold."""

import codecs
import contextlib
import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from agentrewind_cli.config.env_files import EnvFiles
from agentrewind_cli.config.secret_rules import secret_rules
from agentrewind_cli.engine.redaction import shown
from agentrewind_cli.engine.redaction.redactor import Audit
from agentrewind_cli.engine.redaction.texts import as_bytes
from agentrewind_cli.engine.redaction.values import is_distinctive
from agentrewind_cli.store.reader import StoredSession

_ENV_FILE = re.compile(r"(?i)\.env(?!.*(?:example|sample|template|\.dist\b))(?:[.-].+)?")
_KEY_FILE = re.compile(r"(?i)id_(?:rsa|dsa|ecdsa|ed25519)(?:_sk)?|.+\.(?:p12|pfx|jks|keystore)")
_WIDE_TEXT = re.compile(rb"(?:[\t-~]\0){8,}+[\t-~]?")


class FileScreen:
    def __init__(self, session: StoredSession, vault: Mapping[str, str], todays_paths: Iterable[Path]) -> None:
        """The values of the .env files among `todays_paths` count as secrets too."""
        env_files = EnvFiles(Path.cwd(), known=[str(path) for path in todays_paths if "env" in path.name])
        self._rules = secret_rules(sessions=[session], env_files=env_files)
        for label, secret in vault.items():
            if label.isdecimal() and is_distinctive(secret):  # The other entries are spellings, and drawn UUIDs.
                self._rules.learn(secret, "vault")
        self._audit = Audit(self._rules)
        self.findings: dict[str, str] = {}
        """For each file that has a secret, the rule that found it."""

    def check(self, path: str, content: bytes | None) -> None:
        """A folder has no content."""
        if found := self.secrets_in(path, content):
            self.findings.setdefault(self.shown(path), ", ".join(found))

    def secrets_in(self, path: str, content: bytes | None) -> list[str]:
        """Returns the rules that find a secret in the file or its path."""
        for data in (as_bytes(path), *_readings(content or b"")):
            self._audit.data(data)
        found, name = self._audit.take_found(), posixpath.basename(path)
        if content and _ENV_FILE.fullmatch(name):
            found.append("env-file")
        if content and _KEY_FILE.fullmatch(name):
            found.append("key-file")
        return found

    def shown(self, path: str) -> str:
        """Returns the path without any secret that is in it."""
        return str(shown(path, self._rules))


def _readings(data: bytes) -> Iterator[bytes]:
    """Yields the bytes as they are, and any UTF-16 or UTF-32 text in them as UTF-8."""
    yield data
    if b"\0" in data:
        yield b"\n".join(_WIDE_TEXT.findall(data)).replace(b"\0", b"")
    for encoding, mark in (("utf-16", codecs.BOM_UTF16), ("utf-32", codecs.BOM_UTF32)):
        if data.startswith((mark, mark[::-1])):
            with contextlib.suppress(UnicodeError):
                yield data.decode(encoding).encode()
