"""agent-replay's `.artrace.json`: lines or one document, plain, gzipped, or gzipped and then in base64."""

import base64
import re
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from agentrewind.plugin import LoadedSession, Loader, RewindError, as_list, as_object, as_text, as_time, read_whole
from agentrewind_plugins.loaders.recorders.artrace.spans import ArtraceReader, interleaved
from agentrewind_plugins.loaders.recorders.wire import MAX_IN_MEMORY, too_large
from agentrewind_plugins.loaders.records import HEAD_SIZE, documents, head_of, opening, parse, parse_start, unknown
from agentrewind_plugins.loaders.sessions import Synopsis, stem
from agentrewind_plugins.values import Json

_FORMAT = "artrace-json-"
_BASE64_GZIP = b"H4sI"


class ArtraceLoader(Loader):
    name = "artrace"

    def recognises(self, path: Path, head: bytes) -> bool:
        start = _start(head)
        is_document = "version" in start and "metadata" in start and isinstance(start.get("spans"), list)
        return is_document or as_text(start, "format").startswith(_FORMAT)

    def load(self, path: Path, *, subagents: bool = True) -> Iterable[LoadedSession]:
        start = _start(head_of(path))
        if (version := str(start.get("version", "1"))).partition(".")[0] != "1":
            problem = f"{path} has trace version {version[:20]}, and this release reads version 1."
            raise RewindError(problem, "Please upgrade agentrewind.")
        metadata = as_object(start, "metadata")
        synopsis = Synopsis(
            as_text(metadata, "id") or stem(path).removesuffix(".artrace"),
            path,
            title=as_text(metadata, "name"),
            started=as_time(metadata, "createdAt"),
        )
        session = synopsis.session(self.name, lambda skipped: ArtraceReader(skipped).events(_records(path, skipped)))
        session.meta.tags = [tag for tag in as_list(metadata, "tags") if isinstance(tag, str)]
        return [session]


def _start(head: bytes) -> Json:
    return next(iter(opening(_unwrapped(head, HEAD_SIZE) if _is_wrapped(head) else head)), {})


def _is_wrapped(head: bytes) -> bool:
    return head.lstrip().startswith(_BASE64_GZIP)


def _unwrapped(data: bytes, limit: int) -> bytes:
    """Decodes as much as possible, up to `limit` bytes."""
    letters = re.sub(rb"[^A-Za-z0-9+/]", b"", data)
    packed = base64.b64decode(letters[: len(letters) - (len(letters) % 4 == 1)] + b"==")
    try:
        return zlib.decompressobj(zlib.MAX_WBITS | 16).decompress(packed, limit)
    except zlib.error:
        return b""


def _records(path: Path, skipped: Counter[str]) -> Iterator[tuple[str, Json]]:
    """Yields each span and checkpoint with its kind, in the order in which the line format has them."""
    for record in [_wrapped_document(path, skipped)] if _is_wrapped(head_of(path)) else documents(path, skipped):
        if (kind := record.get("_kind")) in ("span", "checkpoint"):
            yield kind, record
        elif "spans" in record:
            yield from interleaved(record)
        elif "format" not in record and record.get("kind") != "footer":
            unknown(skipped, kind)


def _wrapped_document(path: Path, skipped: Counter[str]) -> Json:
    data = _unwrapped(read_whole(path, skipped), MAX_IN_MEMORY + 1)
    if len(data) > MAX_IN_MEMORY:
        raise too_large(path, "decode it with `base64 -d | gunzip`")
    if document := as_object(parse(data)):
        return document
    if not (document := as_object(parse_start(data))):
        raise RewindError(f"{path} is compressed and damaged.", "Get another copy of it.")
    skipped["cut end of the document"] += 1
    return document
