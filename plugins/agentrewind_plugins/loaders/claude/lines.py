"""Decodes the lines of a Claude Code log. It uses structs, because skipping the unused fields is much faster."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec
from msgspec import Struct

from agentrewind.plugin import Usage
from agentrewind_plugins.loaders.records import parse
from agentrewind_plugins.values import tagged


class MediaSource(Struct, gc=False):
    media_type: str | None = None


class Block(Struct, gc=False):
    type: str | None = None
    text: str | None = None
    thinking: str | None = None
    id: str | None = None
    name: str | None = None
    input: Any = None
    tool_use_id: str | None = None
    content: Any = None
    is_error: Any = None
    source: MediaSource | str | None = None


class CacheWrites(Struct, gc=False):
    ephemeral_1h_input_tokens: int | None = None


class TokenCounts(Struct, gc=False):
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_input_tokens: int | None = None
    cache_creation_input_tokens: int | None = None
    cache_creation: CacheWrites | None = None

    def usage(self, cost: float | None) -> Usage:
        read = self.cache_read_input_tokens or 0
        written = self.cache_creation_input_tokens or 0
        return Usage(
            input_tokens=(self.input_tokens or 0) + read + written,
            output_tokens=self.output_tokens or 0,
            cost_usd=cost,
            cache_read_tokens=read,
            cache_write_tokens=written,
            cache_write_1h_tokens=(self.cache_creation.ephemeral_1h_input_tokens or 0) if self.cache_creation else 0,
        )


class ApiMessage(Struct, gc=False):
    id: str | None = None
    model: str | None = None
    content: str | list[Block | str] | None = None
    usage: TokenCounts | None = None
    stop_reason: str | None = None

    def blocks(self) -> list[Block]:
        parts = [self.content] if isinstance(self.content, str) else self.content or ()
        if len(parts) == 1 and not isinstance(only := parts[0], str):  # This is the usual case.
            return [only]
        return [Block("text", part) if isinstance(part, str) else part for part in parts]

    def text(self) -> str:
        """Returns the text and the images, without the context that the editor put before them."""
        return "\n".join(filter(None, map(_block_text, self.blocks())))


class LogLine(Struct, rename="camel", gc=False):
    type: str | None = None
    uuid: str | None = None
    parent_uuid: str | None = None
    session_id: str | None = None
    timestamp: Any = None
    cwd: str | None = None
    git_branch: str | None = None
    is_sidechain: Any = False
    is_meta: Any = False
    is_compact_summary: Any = False
    is_api_error_message: Any = False
    cost_usd: float | None = msgspec.field(default=None, name="costUSD")
    message: ApiMessage | str | None = None
    tool_use_result: Any = None
    subtype: str | None = None
    content: Any = None
    attachment: Any = None
    snapshot: Any = None
    tracking_path: Any = None
    backup: Any = None
    summary: Any = None
    ai_title: Any = None
    custom_title: Any = None


_decode = msgspec.json.Decoder(LogLine, strict=False).decode


def decoded(lines: Iterable[bytes], skipped: Counter[str]) -> Iterator[tuple[int, LogLine]]:
    """Yields each line's size in bytes and its record."""
    for data in lines:
        try:
            line: LogLine | None = _decode(data)
        except (ValueError, msgspec.DecodeError, RecursionError):
            line = _decode_leniently(data, skipped)
        if line is not None:
            yield len(data), line


def _decode_leniently(data: bytes, skipped: Counter[str]) -> LogLine | None:
    if not isinstance(record := parse(data), dict):
        skipped["line that is not a JSON object"] += 1
        return None
    try:
        return msgspec.convert(record, LogLine, strict=False)
    except (ValueError, msgspec.ValidationError):
        skipped["record of an unexpected shape"] += 1
        return None


_CONTEXT = re.compile(r"\s*<(ide_\w+|system-reminder|user-prompt-submit-hook)>.*?</\1>\s*", re.DOTALL)
_NOT_TYPED = re.compile(r"<(?:command-|local-command-|bash-|task-notification|teammate-message)|\[Request interrupted")


def _block_text(block: Block) -> str:
    if isinstance(block.source, MediaSource):
        return f"[{block.source.media_type or block.type}]"
    said = block.text or ""
    while context := _CONTEXT.match(said):
        said = said[context.end() :]
    return said


def is_typed(said: str) -> bool:
    """Claude Code also writes messages of its own under the user's role."""
    return bool(said) and not _NOT_TYPED.match(said)


def slash_command(said: str) -> str:
    """Returns the slash command as it was typed, or an empty string if this is none."""
    name = tagged(said, "command-name") if said.startswith("<command-") else None
    return f"{name} {tagged(said, 'command-args') or ''}".strip() if name else ""
