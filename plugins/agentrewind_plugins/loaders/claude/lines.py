"""Decodes the lines of a Claude Code log. It uses structs, because skipping the unused fields is much faster."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec
from msgspec import UNSET, Struct, UnsetType

from agentrewind.plugin import Usage, as_object, as_text
from agentrewind_plugins.codecs.anthropic_reply import BILLED_APART
from agentrewind_plugins.loaders.records import parse
from agentrewind_plugins.values import Json, content_text, count, tagged, tier_of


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


class ServerTools(Struct, gc=False):
    web_search_requests: Any = None


class TokenCounts(Struct, gc=False):
    """The usage of a reply, or of one of its `iterations`. Only these have a `type` and a `model`."""

    type: Any = None
    model: Any = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_input_tokens: int | None = None
    cache_creation_input_tokens: int | None = None
    cache_creation: CacheWrites | None = None
    server_tool_use: ServerTools | None = None
    speed: Any = None
    service_tier: Any = None
    inference_geo: Any = None
    iterations: "list[TokenCounts] | None" = None

    def billed_apart(self) -> "list[TokenCounts]":
        """Returns the iterations that these counts leave out. One that broke off before a fallback is among them."""
        steps = self.iterations or []
        fell_back = any(step.type == "fallback_message" for step in steps)
        broke_off = [step for step in steps if fell_back and step.type == "message" and step.output_tokens]
        return [step for step in steps if step.type in BILLED_APART] + broke_off

    def usage(self, cost: float | None) -> Usage:
        read = self.cache_read_input_tokens or 0
        written = self.cache_creation_input_tokens or 0
        usage = Usage(
            input_tokens=(self.input_tokens or 0) + read + written,
            output_tokens=self.output_tokens or 0,
            cost_usd=cost,
            cache_read_tokens=read,
            cache_write_tokens=written,
            cache_write_1h_tokens=(self.cache_creation.ephemeral_1h_input_tokens or 0) if self.cache_creation else 0,
            has_other_charges=self.inference_geo == "us",  # It costs more, and the price table does not say so.
        )
        if self.speed == "fast" or self.service_tier not in ("standard", None):
            usage.tier = tier_of(self.speed, self.service_tier)
        if self.server_tool_use and self.server_tool_use.web_search_requests:
            usage.web_searches = count(self.server_tool_use.web_search_requests)
        return usage


def token_counts(record: Json, key: str) -> TokenCounts | None:
    try:
        return msgspec.convert(stated, TokenCounts, strict=False) if (stated := as_object(record, key)) else None
    except msgspec.ValidationError:
        return None


class ApiMessage(Struct, gc=False):
    id: str | None = None
    model: str | None = None
    content: str | list[Block | str] | None = None
    usage: TokenCounts | None = None
    stop_reason: str | UnsetType | None = UNSET
    """It is null in a line that was written before its stream ended. Other programs may leave the key out."""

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
    origin: Any = None
    prompt_source: Any = None
    forked_from: Any = None
    tool_denial_kind: Any = None
    tool_call_ended: Any = None
    user_feedback: Any = None
    holds_persons_words: Any = False
    operation: Any = None
    reason: Any = None
    model_usage: Any = None
    start_time: Any = None
    total_duration: Any = None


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
_NOT_TYPED = re.compile(
    r"\s*<(?:command-(?:name|message)|local-command-|bash-(?:input|stdout|stderr|notification)|task-notification"
    r"|(?:teammate|cross-session|agent)-message|tick>)|\[Request interrupted"
)
_FROM_A_PERSON = ("", "human", "channel")


def _block_text(block: Block) -> str:
    if isinstance(block.source, MediaSource):
        return f"[{block.source.media_type or block.type}]"
    said = block.text or ""
    while context := _CONTEXT.match(said):
        said = said[context.end() :]
    return said


def text_of(content: Any) -> str:
    """Returns the text of a queued prompt, as `ApiMessage.text` gives it when the prompt is sent."""
    parts = content if isinstance(content, list) else [content]
    return "\n".join(filter(None, (_block_text(Block(text=content_text(part))) for part in parts)))


def is_typed(said: str) -> bool:
    """Claude Code also writes messages of its own under the user's role."""
    return bool(said) and not _NOT_TYPED.match(said)


def is_from_a_person(origin: Any) -> bool:
    """Newer versions state who wrote a message. A channel is a chat program through which the user can write."""
    return not origin or as_text(origin, "kind") in _FROM_A_PERSON


def slash_command(said: str) -> str:
    """Returns the slash command as it was typed, or an empty string if this is none."""
    name = tagged(said, "command-name") if said.startswith("<command-") else None
    return f"{name} {tagged(said, 'command-args') or ''}".strip() if name else ""
