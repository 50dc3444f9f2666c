"""A session as one file: a zstd tar that opens with a manifest of hashes. See docs/reference/session-format.md."""

import contextlib
import filecmp
import hashlib
import io
import os
import shutil
import tarfile
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, NamedTuple

import msgspec
import zstandard
from msgspec import Struct

from agentrewind_cli.errors import DamagedSession, RewindError
from agentrewind_cli.progress import counted
from agentrewind_cli.session import jsonio
from agentrewind_cli.session.events import JsonStruct
from agentrewind_cli.session.journal import Workspace
from agentrewind_cli.session.limits import MAX_SMALL_FILE_SIZE, MAX_UNPACKED_SIZE
from agentrewind_cli.store import remote
from agentrewind_cli.store.annotations import ANNOTATIONS_FILE, as_lines, read_annotations
from agentrewind_cli.store.blobs import BLOB_NAME
from agentrewind_cli.store.files import replacing_file, scratch_folder
from agentrewind_cli.store.folder import (
    Store,
    amend_meta,
    amended_meta,
    check_id,
    is_session,
    relative_folder,
)
from agentrewind_cli.store.journal import JOURNAL_FILE
from agentrewind_cli.store.own_folders import STORE_NAME
from agentrewind_cli.store.reader import EVENTS_FILE, META_FILE, StoredSession
from agentrewind_cli.store.remote import address_of
from agentrewind_cli.store.replacing import drafting, put_in_place
from agentrewind_cli.store.sources import BundledSession, address

FORMAT = "agentrewind-bundle"
FORMAT_VERSION = 1
MANIFEST_FILE = "manifest.json"
CONTENT_FILE = "workspace.bin"
"""The last member, if there is one: the workspace's files and listings, each after its size. No session holds it."""
_SIZE_BYTES = 8
_BLOCK = tarfile.BLOCKSIZE
_CHUNK = 1 << 20
_LEVEL = 9
_FOREIGN = {"foreign": True, "seal": None}


class ManifestFile(JsonStruct, kw_only=True):
    sha256: str
    size: int


class BundleManifest(JsonStruct, kw_only=True):
    format: str
    format_version: int
    id: str
    files: dict[str, ManifestFile]


class BundleContent(NamedTuple):
    workspace: Workspace
    """It replaces the one in the session's metadata."""
    path: Path
    """A file that `write_content` has filled."""


def write_content(out: IO[bytes], content: bytes) -> None:
    out.writelines([len(content).to_bytes(_SIZE_BYTES), content])


def contents_in(bundle: Path, max_size: int, largest: int) -> Iterator[bytes]:
    """Yields the files and listings of the bundle's workspace. Their common hash is checked after the last one."""
    with _reading(bundle.open("rb"), address_of(bundle)) as stream:
        members = _members(stream)
        if (expected := _read_manifest(stream, next(members, None), max_size).files.get(CONTENT_FILE)) is None:
            return
        while (member := next(members, None)) and member.name != CONTENT_FILE:
            for _ in _chunks(stream, member.size):
                pass
        digest, left = hashlib.sha256(), expected.size
        while left:
            head = b"".join(_chunks(stream, _SIZE_BYTES))
            if (size := int.from_bytes(head)) > min(largest, left - _SIZE_BYTES):
                raise ValueError(f"a file of its workspace cannot have {size} bytes")
            digest.update(head)
            digest.update(content := b"".join(_chunks(stream, size)))
            left -= _SIZE_BYTES + size
            yield content
        if digest.hexdigest() != expected.sha256:
            raise ValueError(f"{CONTENT_FILE} does not match its hash")


def refusal(bundle: Path | str, reason: object) -> RewindError:
    name = address_of(bundle) if isinstance(bundle, Path) else bundle
    return RewindError(f"The bundle {name} is refused: {reason}.", "Ask for it to be packed again.")


def is_bundle(head: bytes) -> bool:
    """`head` is the start of the file, decompressed."""
    return head.startswith(MANIFEST_FILE.encode() + b"\0") and FORMAT.encode() in head[_BLOCK : 2 * _BLOCK]


def pack(
    session: StoredSession, out: IO[bytes], annotations: bytes = b"", workspace: BundleContent | None = None
) -> None:
    """The same session always gives the same bytes. The vault stays behind."""
    described = {"workspace": msgspec.to_builtins(workspace.workspace)} if workspace else {}
    contents: dict[str, bytes | Path] = {META_FILE: amended_meta(session.path, **_FOREIGN, **described)}
    if annotations:
        contents[ANNOTATIONS_FILE] = annotations
    for path in (
        session.path / EVENTS_FILE,
        *session.path.glob(JOURNAL_FILE),
        *sorted((session.path / "blobs").glob("*")),
    ):
        name = path.relative_to(session.path).as_posix()
        if not _belongs(name):
            continue
        if path.is_symlink() or ("/" in name and path.parent.is_symlink()):
            raise DamagedSession(str(path), None, "the file is a link")
        contents[name] = path
    if workspace:
        contents[CONTENT_FILE] = workspace.path
    files = {name: _measure(content) for name, content in contents.items()}
    manifest = BundleManifest(format=FORMAT, format_version=FORMAT_VERSION, id=session.id, files=files)
    listing = jsonio.pretty(msgspec.to_builtins(manifest))
    with (
        zstandard.ZstdCompressor(level=_LEVEL, write_checksum=True).stream_writer(out, closefd=False) as stream,
        tarfile.open(fileobj=stream, mode="w|", format=tarfile.USTAR_FORMAT) as archive,
    ):
        for name, content in counted({MANIFEST_FILE: listing, **contents}.items(), "Packing files"):
            member = tarfile.TarInfo(name)
            member.size = files[name].size if name in files else len(listing)
            with _open(content) as file:
                archive.addfile(member, file)


def save_bundle(session: StoredSession, out: str, workspace: BundleContent | None = None, *, force: bool) -> None:
    """Packs the session and its annotations to a path or a URL. Only `force` replaces a file that differs."""
    if remote.is_url(out):
        if out.endswith("/"):
            raise RewindError(f"{out} names a folder.", "Add the bundle's own name.")
        save_bundle(session, str(draft := scratch_folder() / "bundle"), workspace, force=True)
        if not force and remote.exists(out):
            _check_same(draft, remote.fetch(out))
        return remote.upload(draft, out)
    if (path := Path(out)).exists() and not path.is_file():
        raise RewindError(f"{path} is not a regular file.", "Name a file to write.")
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing_file(path) as file:
        pack(session, file, as_lines(read_annotations(session)), workspace)
        if path.exists() and not force:
            file.flush()
            _check_same(Path(file.name), path)


def _check_same(draft: Path, present: Path) -> None:
    if not filecmp.cmp(draft, present, shallow=False):
        raise RewindError(f"{remote.address_of(present)} already exists.", "Choose another name, or pass --force.")


def extract(file: IO[bytes], folder: Path, bundle: str, *, cwd: str | None, max_size: int = MAX_UNPACKED_SIZE) -> str:
    """Fill an empty folder with the session, marked foreign, and give its id. `cwd` replaces `meta.cwd`.

    `file` is closed afterwards; `bundle` is its name in messages.
    """
    with _reading(file, bundle) as stream:
        session_id = _extract(stream, folder, max_size)
        amend_meta(folder, **_FOREIGN, **({} if cwd is None else {"cwd": cwd}))
    return session_id


@contextlib.contextmanager
def _reading(file: IO[bytes], bundle: str) -> Iterator[IO[bytes]]:
    try:
        with file:
            yield io.BufferedReader(zstandard.ZstdDecompressor().stream_reader(file, read_across_frames=True), _CHUNK)
    except (zstandard.ZstdError, tarfile.TarError):
        fix = "`agentrewind pack` makes one, and `agentrewind import` reads other recorders' files."
        raise RewindError(f"{bundle} is not a bundle, or is damaged.", fix) from None
    except (ValueError, msgspec.ValidationError) as error:
        raise refusal(bundle, error) from None


def unpack(
    bundle: Path,
    destination: Path,
    *,
    replace: bool = False,
    max_size: int = MAX_UNPACKED_SIZE,
    receive: Callable[[Path, Path], None] = lambda draft, target: None,
) -> Path:
    """Make the session's folder, whole or not at all, and give its path.

    That is `destination` itself, unless it is a store or holds other files: then the session goes inside it.
    `receive` takes the workspace's content before the session is moved from its draft to its place.
    """
    destination = Path(os.path.abspath(destination))
    is_store = destination.name == STORE_NAME or (
        destination.is_dir() and not is_session(destination) and any(destination.iterdir())
    )
    parent = destination if is_store else destination.parent
    if parent.name == STORE_NAME:
        Store(parent).prepare()
    with drafting(parent) as draft:
        draft.mkdir(parents=True)
        # Only in a project's own store does the stored folder still lead anywhere.
        cwd = None if parent.name == STORE_NAME else relative_folder(Path.cwd(), draft)
        session_id = extract(bundle.open("rb"), draft, address_of(bundle), cwd=cwd, max_size=max_size)
        target = parent / check_id(session_id) if is_store else destination
        receive(draft, target)
        _move_in(draft, target, replace)
    return target


def _move_in(draft: Path, target: Path, replace: bool) -> None:
    if is_session(target):
        if not replace:
            raise RewindError(f"The session {target} already exists.", "Choose another folder, or pass --force.")
        put_in_place(draft, target)
    elif not os.path.lexists(target):
        draft.rename(target)
    elif target.is_dir() and not any(target.iterdir()):
        # The folder itself stays, since it may be someone's working folder.
        for path in list(draft.iterdir()):
            shutil.move(path, target)
    else:
        raise RewindError(f"{target} exists and is not a session.", "Choose another folder.")


def open_in_place(bundle: Path) -> BundledSession:
    """The bundle's session, in a temporary folder that lasts as long as this process."""
    folder = scratch_folder() / "session"
    folder.mkdir()
    session_id = extract(bundle.open("rb"), folder, address_of(bundle), cwd=Path.cwd().as_posix())
    return BundledSession(folder, bundle, session_id)


def _extract(stream: IO[bytes], folder: Path, max_size: int) -> str:
    members = _members(stream)
    manifest = _read_manifest(stream, next(members, None), max_size)
    waiting = dict(manifest.files)
    (folder / "blobs").mkdir()
    for member in counted(members, "Unpacking files", len(waiting)):
        if (expected := waiting.pop(member.name, None)) is None:
            raise ValueError(f"{member.name!r} is not in its manifest, or comes twice")
        if member.size != expected.size:
            raise ValueError(f"{member.name} does not have the size in its manifest")
        if member.name == CONTENT_FILE:  # Only a run needs it, and `contents_in` reads it then.
            break
        digest = hashlib.sha256()
        with (folder / member.name).open("xb") as out:
            for chunk in _chunks(stream, member.size):
                digest.update(chunk)
                out.write(chunk)
        if digest.hexdigest() != expected.sha256:
            raise ValueError(f"{member.name} does not match its hash")
    if waiting:
        raise ValueError(f"{next(iter(waiting))} is missing")
    return manifest.id


def _members(stream: IO[bytes]) -> Iterator[tarfile.TarInfo]:
    """The archive's members. `tarfile.open` would read an extended header of any size into memory."""
    while (header := stream.read(_BLOCK)).strip(b"\0"):
        member = tarfile.TarInfo.frombuf(header, "utf-8", "replace")
        if member.type != tarfile.REGTYPE or member.size < 0:
            raise ValueError(f"{member.name!r} is {'a link' if member.linkname else 'not a plain file'}")
        yield member
        stream.read(-member.size % _BLOCK)


def _chunks(stream: IO[bytes], size: int) -> Iterator[bytes]:
    while size:
        if not (chunk := stream.read(min(size, _CHUNK))):
            raise ValueError("it is cut short")
        size -= len(chunk)
        yield chunk


def _read_manifest(stream: IO[bytes], member: tarfile.TarInfo | None, max_size: int) -> BundleManifest:
    if member is None or member.name != MANIFEST_FILE or member.size > MAX_SMALL_FILE_SIZE:
        raise ValueError("it does not open with a manifest")
    document = jsonio.loads(b"".join(_chunks(stream, member.size)))
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ValueError(f'the "format" of its manifest is not "{FORMAT}"')
    if document.get("formatVersion") != FORMAT_VERSION:
        raise RewindError("The bundle's format is newer than this release.", "Please upgrade agentrewind.")
    manifest = msgspec.convert(document, BundleManifest)
    for name, file in manifest.files.items():
        if not (_belongs(name) or name == CONTENT_FILE):
            raise ValueError(f"{name!r} is not a path that a session has")
        if file.size < 0 or (name == META_FILE and file.size > MAX_SMALL_FILE_SIZE):
            raise ValueError(f"{name} cannot have {file.size} bytes")
    if missing := {META_FILE, EVENTS_FILE} - manifest.files.keys():
        raise ValueError(f"{min(missing)} is missing")
    if (total := sum(file.size for file in manifest.files.values())) > max_size:
        problem = f"The bundle unpacks to {total >> 20} MiB, over the limit of {max_size >> 20} MiB."
        raise RewindError(problem, "If you trust it, run `agentrewind unpack` with --max-size.")
    return manifest


def _belongs(name: str) -> bool:
    folder, _, blob = name.partition("/")
    return name in (META_FILE, EVENTS_FILE, ANNOTATIONS_FILE, JOURNAL_FILE) or (
        folder == "blobs" and bool(BLOB_NAME.fullmatch(blob))
    )


def mark_foreign(meta: Path) -> None:
    """Marks a downloaded session as untrusted. If its meta.json does not parse, it cannot run anyway."""
    with contextlib.suppress(ValueError):
        amend_meta(meta.parent, **_FOREIGN, cwd=Path.cwd().as_posix())


def _open(content: bytes | Path) -> io.BufferedReader | io.BytesIO:
    return content.open("rb") if isinstance(content, os.PathLike) else io.BytesIO(content)


def _measure(content: bytes | Path) -> ManifestFile:
    with _open(content) as file:
        return ManifestFile(sha256=hashlib.file_digest(file, "sha256").hexdigest(), size=file.seek(0, os.SEEK_END))


class PackedSession(Struct, frozen=True):
    data: bytes
    address: str
    """The path or URL of the original."""

    @staticmethod
    def of(session: StoredSession) -> "PackedSession":
        pack(session, out := io.BytesIO())
        return PackedSession(out.getvalue(), address(session))

    def extract(self, path: Path, folder: Path) -> StoredSession:
        """Unpacks it as a session at `path`, whose command runs in `folder`."""
        path.mkdir(parents=True)
        name = extract(io.BytesIO(self.data), path, self.address, cwd=relative_folder(folder, path))
        return BundledSession(path, Path(self.address), name, self.address)

    @contextlib.contextmanager
    def opened(self, folder: Path) -> Iterator[StoredSession]:
        with tempfile.TemporaryDirectory(prefix="agentrewind-packed-") as scratch:
            yield self.extract(Path(scratch, "session"), folder)


def check_project(folder: Path) -> None:
    if not folder.is_dir():
        raise RewindError(f"The worker has no folder {folder}.", "Give every worker the project at the same path.")
