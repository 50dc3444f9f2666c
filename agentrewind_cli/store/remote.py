"""Files at `s3://` and other fsspec URLs. They are read from a temporary copy."""

import contextlib
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

from agentrewind_cli.errors import RewindError
from agentrewind_cli.patterns import lazy_pattern
from agentrewind_cli.store.files import scratch_folder

MAX_DOWNLOAD_SIZE = 4 << 30
_URL = lazy_pattern(r"(?:[a-z][a-z0-9+]+::)*[a-z][a-z0-9+]+://", re.IGNORECASE)
_CHUNK = 1 << 20
_origins: dict[Path, str] = {}


def is_url(text: str) -> bool:
    return bool(_URL.match(text))


def address_of(path: Path) -> str:
    """The URL that a copy came from, or else the path itself."""
    for copy, url in _origins.items():
        if path.is_relative_to(copy):
            return url if path == copy else f"{url.rstrip('/')}/{path.relative_to(copy).as_posix()}"
    return str(path)


@cache
def fetch(url: str) -> Path:
    """A copy of the file, or of everything below the folder, that lasts as long as this process."""
    from agentrewind_cli.store.bundle import mark_foreign

    with _reaching(url) as (system, root):
        copy = scratch_folder() / _safe(root.rpartition("/")[2] or "download", url)
        names = [root] if system.isfile(root) else [name for name in system.find(root) if not name.endswith("/")]
        if not names:
            system.info(root)  # Raises the true reason, which `isfile` swallowed.
            raise FileNotFoundError
        room = MAX_DOWNLOAD_SIZE
        for name in names:
            target = copy if name == root else copy / _safe(name.removeprefix(root).lstrip("/"), url)
            room -= _download(system, name, target, room)
    for meta in copy.rglob("meta.json") if copy.is_dir() else ():
        mark_foreign(meta)
    _origins[copy] = _public(url)
    return copy


def exists(url: str) -> bool:
    with _reaching(url) as (system, path):
        return bool(system.exists(path))


def upload(file: Path, url: str) -> None:
    with _reaching(url) as (system, path):
        system.put_file(str(file), path)


def _download(system: Any, name: str, target: Path, room: int) -> int:
    target.parent.mkdir(parents=True, exist_ok=True)
    with system.open(name, "rb") as source, target.open("wb") as out:
        while chunk := source.read(_CHUNK):
            if out.tell() + len(chunk) > room:
                raise RewindError(f"The download is over {MAX_DOWNLOAD_SIZE >> 30} GiB.", "Name a part of it.")
            out.write(chunk)
        return out.tell()


def _safe(name: str, url: str) -> str:
    if ".." in name.split("/") or "\\" in name or re.match(r"[A-Za-z]:", name):
        raise RewindError(f"{_public(url)} holds {name!r}, which leads outside it.", "Name the file that you want.")
    return name.partition("?")[0]


def _public(url: str) -> str:
    """The URL without its password and its query, which may be a signature."""
    return re.sub(r"(?<=://)[^/@]*@", "", url).partition("?")[0]


@contextlib.contextmanager
def _reaching(url: str) -> Iterator[tuple[Any, str]]:
    try:
        import fsspec

        system, path = fsspec.core.url_to_fs(url)
        yield system, path.rstrip("/")
    except RewindError:
        raise
    except ImportError as error:
        fix = "For S3, install agentrewind-cli[s3]; for others, fsspec and its package for that scheme."
        raise RewindError(f"Cannot open {_public(url)}: {error}.", fix) from None
    except FileNotFoundError:
        raise RewindError(f"{_public(url)} does not exist.", "Check the URL.") from None
    except Exception as error:  # Each file system has errors of its own.
        reason = str(error).replace(url, _public(url)).rstrip(".") or type(error).__name__
        raise RewindError(f"Cannot reach {_public(url)}: {reason}.", "Check the URL and your credentials.") from None
