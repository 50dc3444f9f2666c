"""Large or binary payloads, in files named by their hash."""

import hashlib
import os
from pathlib import Path

from agentrewind_cli.errors import DamagedSession
from agentrewind_cli.patterns import lazy_pattern
from agentrewind_cli.session import jsonio
from agentrewind_cli.session.limits import MAX_STORED_BODY_SIZE, TooLarge, over
from agentrewind_cli.store.decoding import as_utf8
from agentrewind_cli.store.files import replace_file

BLOB_NAME = lazy_pattern(r"[0-9a-f]{64}\.(json|bin)")


def is_text(data: bytes) -> bool:
    if b"\0" in data:  # In JSON each NUL would take six bytes.
        return False
    try:
        return data.isascii() or bool(data.decode())
    except UnicodeDecodeError:
        return False


def write_blob(session: Path, data: bytes) -> str:
    # Text goes on one line, as a JSON string, so that a change of line ends cannot touch it.
    content, suffix = (jsonio.dumps(data.decode()), "json") if is_text(data) else (data, "bin")
    if len(content) > MAX_STORED_BODY_SIZE:
        raise TooLarge("A payload", MAX_STORED_BODY_SIZE)
    name = f"{hashlib.sha256(content).hexdigest()}.{suffix}"
    path = session / "blobs" / name
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        replace_file(path, content)
    return name


def blob_size(session: Path, name: str) -> int:
    """The size of the blob's file, which is at least that of its content. Zero if it is missing."""
    try:
        return os.stat(f"{session}/blobs/{name}").st_size if BLOB_NAME.fullmatch(name) else 0
    except OSError:
        return 0


def read_blob(session: Path, name: object) -> bytes:
    if not isinstance(name, str) or not BLOB_NAME.fullmatch(name):
        raise DamagedSession(str(session / "blobs"), None, f"{name!r} is not the name of a blob")
    path = session / "blobs" / name
    if path.is_symlink() or path.parent.is_symlink():
        raise DamagedSession(str(path), None, "the blob is a link")
    if not path.is_file():
        raise DamagedSession(str(path), None, "the blob is missing")
    is_text = name.endswith(".json")
    if path.stat().st_size > MAX_STORED_BODY_SIZE:
        raise DamagedSession(str(path), None, f"the blob is {over(MAX_STORED_BODY_SIZE)}")
    content = path.read_bytes()
    if is_text:
        content = as_utf8(content).strip()
    if not name.startswith(hashlib.sha256(content).hexdigest()):
        raise DamagedSession(str(path), None, "the blob does not match its hash")
    if not is_text:
        return content
    text = jsonio.try_loads(content)
    if not isinstance(text, str):
        raise DamagedSession(str(path), None, "the blob is not a JSON string")
    return text.encode("utf-8", "surrogatepass")
