"""Finds each response's tokens once. Codex states them in a `token_count`, a `token_usage_record`, or both."""

from collections import deque

from agentrewind.plugin import Usage, as_object, as_text
from agentrewind_plugins.values import Json, count, tier_of

_COUNTS = ("input_tokens", "output_tokens", "cached_input_tokens", "cache_write_input_tokens")
_Counts = tuple[int, ...]


class Meter:
    """Its methods return None for a record that repeats an earlier one."""

    def __init__(self) -> None:
        self.has_records = False
        self._tier = ""
        self._total: Json = {}
        self._responses: set[int] = set()
        self._recorded: deque[_Counts] = deque(maxlen=4)
        """The latest records that no `token_count` has repeated yet. That of a compaction is never repeated."""
        self._counted: _Counts | None = None

    def apply(self, settings: Json) -> None:
        self._tier = tier_of(settings.get("service_tier"))

    def begin_reply(self) -> None:
        self._counted = None

    def inherit(self, info: Json) -> None:
        """Notes the total that another rollout had reached."""
        self._total = as_object(info, "total_token_usage") or self._total

    def token_count(self, info: Json) -> Usage | None:
        total, before = as_object(info, "total_token_usage"), self._total
        if total and total == before:
            return None
        self.inherit(info)
        counts = _counts(as_object(info, "last_token_usage"))
        if not info.get("last_token_usage") and total:
            counts = tuple(max(0, now - then) for now, then in zip(_counts(total), _counts(before), strict=True))
        if counts in self._recorded:
            self._recorded.remove(counts)
            return None
        self._counted = counts
        return self._usage(counts) if any(counts) else None

    def usage_record(self, record: Json) -> Usage | None:
        self.has_records = True
        response, counts = as_text(record, "response_id"), _counts(as_object(record, "usage"))
        is_repeated = counts == self._counted or (response and hash(response) in self._responses)
        self._responses.add(hash(response))
        self._counted = None
        if is_repeated:
            return None
        self._recorded.append(counts)
        return self._usage(counts)

    def _usage(self, counts: _Counts) -> Usage:
        sent, made, read, written = counts
        return Usage(
            input_tokens=sent, output_tokens=made, cache_read_tokens=read, cache_write_tokens=written, tier=self._tier
        )


def _counts(tokens: Json) -> _Counts:
    return tuple(count(tokens.get(name)) for name in _COUNTS)
