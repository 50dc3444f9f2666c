"""Cut a JSON request at its top-level lists and large values, without parsing what is inside them.

A conversation repeats its history in every request. Cut this way, a message that was seen before is recognised
by its bytes, so it is not stored, redacted or hashed again.
"""

from collections.abc import Callable, Iterable
from typing import Any

import msgspec

from agentrewind_cli.patterns import lazy_pattern
from agentrewind_cli.session import jsonio

_LARGE_VALUE = 200
_MEMBER_KEY = lazy_pattern(rb'\s*[{,]\s*"(?:[^"\\]|\\.)*"\s*:\s*')
_LIST_OPENING = lazy_pattern(rb"\[\s*")
_SEPARATOR = lazy_pattern(rb"\s*,\s*")
_decode_members = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_decode_items = msgspec.json.Decoder(list[msgspec.Raw]).decode


class Member(msgspec.Struct):
    """The items of one top-level list. If there is no separator, the one item is a large value."""

    key: str
    items: list[bytes]
    separator: bytes | None = None

    @property
    def is_list(self) -> bool:
        return self.separator is not None


class Split(msgspec.Struct):
    """A JSON object as `glue[0] + members[0] + glue[1] + ... + glue[-1]`."""

    glue: list[bytes]
    members: list[Member]

    def skeleton(self, parse: Callable[[bytes], Any] = jsonio.loads) -> dict[str, Any]:
        """The object with its lists empty and its large values null."""
        holes = (b"" if member.is_list else b"null" for member in self.members)
        document: dict[str, Any] = parse(self._fill(holes))
        return document

    def join(self) -> bytes:
        return self._fill((member.separator or b"").join(member.items) for member in self.members)

    def _fill(self, fillings: Iterable[bytes]) -> bytes:
        parts = [self.glue[0]]
        for filling, glue in zip(fillings, self.glue[1:], strict=True):
            parts += (filling, glue)
        return b"".join(parts)


def split_json(data: bytes) -> Split | None:
    """Cut a JSON object so that joining gives the same bytes. None for anything else."""
    try:
        values = _decode_members(data)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return None
    split = Split([], [])
    position = glue_start = 0
    for key, value in values.items():
        opening = _MEMBER_KEY.match(data, position)
        if not opening or not data.startswith(value, opening.end()):
            return None  # A key is repeated.
        start = opening.end()
        position = start + len(value)
        cut = _cut_list(key, data, start, value) if data.startswith(b"[", start) else None
        if cut is None and len(value) >= _LARGE_VALUE:
            cut = Member(key, [bytes(value)]), start, position
        if cut:
            split.glue.append(data[glue_start : cut[1]])
            split.members.append(cut[0])
            glue_start = cut[2]
    if data[position:].strip() != b"}":
        return None
    split.glue.append(data[glue_start:])
    return split


def _cut_list(key: str, data: bytes, start: int, value: msgspec.Raw) -> tuple[Member, int, int] | None:
    items = list(map(bytes, _decode_items(value)))
    opening = _LIST_OPENING.match(data, start)
    if not items or not opening:
        return None
    gap = _SEPARATOR.match(data, opening.end() + len(items[0])) if len(items) > 1 else None
    separator = gap.group() if gap else b","
    inside = separator.join(items)
    if not data.startswith(inside, opening.end()):
        return None
    return Member(key, items, separator), opening.end(), opening.end() + len(inside)
