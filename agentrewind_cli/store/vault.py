"""The encrypted originals of a session's secrets, and the user's key, which lives outside every store."""

import base64
import contextlib
import hashlib
import hmac
import os
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from agentrewind_cli.session import jsonio
from agentrewind_cli.session.meta import Meta
from agentrewind_cli.store.files import replace_file
from agentrewind_cli.store.own_folders import state_folder

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

VAULT_FILE = "vault.enc"
KEY_VARIABLE = "AGENTREWIND_VAULT_KEY"
_NONCE_SIZE = 12
_PATTERN = "pattern:"


class VaultLocked(Exception):
    """The vault cannot be read or written with this user's key."""


class Vault:
    def __init__(self, session: Path, uid: str, state: Path | None = None) -> None:
        """`state` is the folder of the user's key, for a recorder whose program may change HOME meanwhile."""
        self._phrase, self._state = os.environ.get(KEY_VARIABLE), state
        self._path = session / VAULT_FILE
        self._uid = uid.encode()
        self._cipher: AESGCM | None = None

    def add(self, entries: Mapping[str, str]) -> None:
        nonce = os.urandom(_NONCE_SIZE)
        sealed = self._open_cipher(create=True).encrypt(nonce, jsonio.dumps(entries), self._uid)
        with open(self._path, "ab", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(base64.b64encode(nonce + sealed) + b"\n")

    def add_patterns(self, patterns: Sequence[str]) -> None:
        """Stores the --redact patterns. They belong in the vault, because a pattern may itself be the secret."""
        self.add({f"{_PATTERN}{number}": pattern for number, pattern in enumerate(patterns)})

    def read(self) -> dict[str, str]:
        """Every secret; none if the session has no vault."""
        return {name: value for name, value in self._entries.items() if not name.startswith(_PATTERN)}

    def patterns(self) -> list[str]:
        return [value for name, value in self._entries.items() if name.startswith(_PATTERN)]

    @cached_property
    def _entries(self) -> dict[str, str]:
        if not self._path.is_file():
            return {}
        from cryptography.exceptions import InvalidTag

        entries: dict[str, str] = {}
        cipher = self._open_cipher(create=False)
        for line in self._path.read_bytes().split():
            with contextlib.suppress(InvalidTag, ValueError):  # A crash can tear the last line.
                sealed = base64.b64decode(line)
                entries |= jsonio.loads(cipher.decrypt(sealed[:_NONCE_SIZE], sealed[_NONCE_SIZE:], self._uid))
        if not entries:
            raise VaultLocked("it was written with another key")
        return entries

    def _open_cipher(self, *, create: bool) -> "AESGCM":
        if self._cipher is None:
            from cryptography.hazmat.primitives.ciphers.aead import AESGCM

            if phrase := self._phrase:
                key = hashlib.scrypt(os.fsencode(phrase), salt=self._uid, n=1 << 14, r=8, p=1, dklen=32)
            else:
                key = _user_key(self._state, create=create)
            self._cipher = AESGCM(key)
        return self._cipher


def seal(meta: Meta, state: Path | None = None, *, create: bool = True) -> str:
    """Proof that this user chose the session's upstreams. Empty if the user has no key."""
    try:
        key = _user_key(state, create=create)
    except VaultLocked:
        return ""
    return hmac.new(key, jsonio.dumps(["seal", meta.uid, meta.upstreams], sort_keys=True), "sha256").hexdigest()[:32]


def is_sealed(meta: Meta) -> bool:
    return bool(meta.seal) and meta.seal == seal(meta, create=False)


def _user_key(state: Path | None, *, create: bool) -> bytes:
    path = (state or state_folder()) / "vault.key"
    try:
        if create and not path.exists():
            _create_key(path)
        key = bytes.fromhex(path.read_text("ascii"))
    except OSError as error:
        raise VaultLocked(f"its key, {path}, is not available ({error.strerror})") from None
    except ValueError:
        key = b""
    if len(key) != 32:
        raise VaultLocked(f"its key, {path}, is damaged")
    return key


def _create_key(path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    draft = path.with_name(f"vault.key.{os.urandom(4).hex()}")
    replace_file(draft, os.urandom(32).hex().encode() + b"\n", 0o600)
    # Linking fails if another recorder has just made the key, where renaming would replace theirs.
    try:
        os.link(draft, path)
    except OSError:
        if not path.exists():
            draft.rename(path)
    draft.unlink(missing_ok=True)
