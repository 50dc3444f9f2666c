"""Turns bodies into pieces, storing each message once. docs/reference/session-format.md describes the result."""

from pathlib import Path
from typing import Any

import msgspec

from agentrewind_cli.patterns import lazy_pattern
from agentrewind_cli.session.body import Body
from agentrewind_cli.session.limits import MEMORY_BUDGET
from agentrewind_cli.session.split import Member
from agentrewind_cli.store.blobs import is_text, write_blob

_BLOB_SIZE = 64 << 10
_SHARED_STRING = 256
_INLINE_ITEM = 16
_STRING = lazy_pattern(rb'"[^"\\]*+(?:\\.[^"\\]*+)*+"')


class _Prefix:
    """A node in the tree of every list seen so far, and the piece that ends at it, if one does."""

    __slots__ = ("longer", "piece")

    def __init__(self) -> None:
        self.longer: dict[bytes, _Prefix] = {}
        self.piece: int | None = None


class PieceWriter:
    def __init__(self, session: Path) -> None:
        self._session = session
        self._count = 0
        self._fresh: dict[str, Any] = {}
        self._forget()

    def _forget(self) -> None:
        self._numbers: dict[bytes, int] = {}
        self._leaves: dict[bytes, int] = {}
        self._lists: dict[bytes, _Prefix] = {}
        self._remembered = 0

    def take_fresh(self) -> dict[str, Any]:
        """The pieces made since the last call, which must go on the line being written."""
        fresh, self._fresh = self._fresh, {}
        if self._remembered > MEMORY_BUDGET:
            self._forget()
        return fresh

    def encode(self, body: Body, *, split: bool) -> dict[str, Any]:
        if body.frames is not None:
            return {"frames": msgspec.to_builtins(body.frames)}
        parts = body.split() if split else None
        if parts and parts.members and all(map(is_text, parts.glue)):
            encoded: list[str | int] = [parts.glue[0].decode()]
            for member, glue in zip(parts.members, parts.glue[1:], strict=True):
                encoded += (self._list(member) if member.is_list else self._value(member.items[0]), glue.decode())
            return {"json": encoded}
        return {"text": self._content(body.data)}

    def _list(self, member: Member) -> int:
        separator = member.separator or b""
        node = self._lists.setdefault(separator, _Prefix())
        known = stored = 0
        after = None
        for item in member.items:
            if (longer := node.longer.get(item)) is None:
                break
            node, known = longer, known + 1
            if node.piece is not None:
                after, stored = node.piece, known
        # End a piece where this list parts from the known ones, so that the next list that parts here is short.
        if known > stored:
            after = node.piece = self._extend(after, member.items[stored:known], separator)
        if known < len(member.items) or after is None:
            for item in member.items[known:]:
                node = node.longer.setdefault(item, _Prefix())
            after = node.piece = self._extend(after, member.items[known:], separator)
        return after

    def _extend(self, after: int | None, items: list[bytes], separator: bytes) -> int:
        parts = [item.decode() if len(item) <= _INLINE_ITEM and item.isascii() else self._value(item) for item in items]
        piece = {"items": parts, "separator": separator.decode()}
        return self._define(piece if after is None else piece | {"after": after})

    def _value(self, data: bytes) -> int:
        if data.startswith(b'"'):
            return self._leaf(data)
        if (number := self._numbers.get(data)) is None:
            number = self._numbers[data] = self._define(self._content(data))
            self._remembered += len(data)
        return number

    def _leaf(self, data: bytes) -> int:
        if (number := self._leaves.get(data)) is None:
            number = self._leaves[data] = self._define(self._whole(data))
            self._remembered += len(data)
        return number

    def _content(self, data: bytes) -> Any:
        """The stored form of some bytes. Long strings become pieces, so an answer that returns as history is stored
        once.
        """
        if not is_text(data) or max(map(len, data.split(b"\n"))) < _SHARED_STRING + 100:
            return self._whole(data)
        strings = [found for found in _STRING.finditer(data) if found.end() - found.start() >= _SHARED_STRING]
        if not strings or len(data) - sum(found.end() - found.start() for found in strings) >= _BLOB_SIZE:
            return self._whole(data)
        parts: list[str | int] = []
        position = 0
        for found in strings:
            parts += (data[position : found.start()].decode(), self._leaf(found.group()))
            position = found.end()
        return [*parts, data[position:].decode()]

    def _whole(self, data: bytes) -> Any:
        if len(data) < _BLOB_SIZE and is_text(data):
            return data.decode()
        return {"blob": write_blob(self._session, data)}

    def _define(self, piece: Any) -> int:
        self._fresh[str(self._count)] = piece
        self._count += 1
        return self._count - 1
