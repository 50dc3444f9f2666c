"""Turns stored pieces back into bodies, lazily."""

from pathlib import Path
from typing import Any

import msgspec

from agentrewind_cli.patterns import lazy_pattern
from agentrewind_cli.session import jsonio
from agentrewind_cli.session.body import Body, Frame
from agentrewind_cli.session.limits import MAX_STORED_BODY_SIZE, over
from agentrewind_cli.session.split import Member, Split
from agentrewind_cli.store.blobs import blob_size, read_blob

_KEY_AT_END = lazy_pattern(r'[{,]\s*("(?:[^"\\]|\\.)*")\s*:\s*(?:\[\s*)?$')
_CACHED_SIZE = 64 << 10
_CACHED_LISTS = 16


class _Blob(msgspec.Struct):
    blob: str


class _List(msgspec.Struct):
    items: list[str | int]
    separator: str
    after: int | None = None


_Content = str | list[str | int] | _Blob


class PieceReader:
    """Checks each piece as it is added, raising ValueError, so that resolving one later cannot loop or fail."""

    def __init__(self, session: Path) -> None:
        self._session = session
        self._contents: dict[int, _Content] = {}
        self._lists: dict[int, _List] = {}
        self._sizes: dict[int, int] = {}
        self._resolved: dict[int, bytes] = {}
        self._recent_lists: dict[int, list[bytes]] = {}
        self.blobs: set[str] = set()

    def add(self, pieces: Any) -> None:
        for number, piece in sorted(msgspec.convert(pieces, dict[int, Any], str_keys=True).items()):
            if number in self._contents or number in self._lists:
                raise ValueError(f"piece {number} is defined twice")
            if isinstance(piece, dict) and "items" in piece:
                found = msgspec.convert(piece, _List)
                self._require(found.items, self._contents)
                self._require([found.after], self._lists)
                self._lists[number] = found
                before = 0 if found.after is None else self._sizes[found.after]
                self._sizes[number] = before + self._size(found.items) + len(found.items) * len(found.separator)
            else:
                content = self._contents[number] = self._check_content(piece)
                self._sizes[number] = self._size(content)

    def body(self, stored: Any) -> Body:
        if not isinstance(stored, dict):
            raise ValueError("a body is not an object")
        if "frames" in stored:
            return Body(frames=msgspec.convert(stored["frames"], list[Frame]))
        if "json" not in stored:
            self._check_size(content := self._check_content(stored.get("text", "")))
            return _TextBody(self, content)
        parts = msgspec.convert(stored["json"], list[str | int])
        glue, numbers = msgspec.convert(parts[::2], list[str]), msgspec.convert(parts[1::2], list[int])
        self._require([number for number in numbers if number not in self._lists], self._contents)
        keys = [_KEY_AT_END.search(text) for text in glue[:-1]]
        if len(glue) != len(numbers) + 1 or not all(keys):
            raise ValueError("a JSON body is not cut at its top-level values")
        self._check_size(parts)
        return _JsonBody(self, glue, [jsonio.loads(key[1]) for key in keys if key], numbers)

    def resolve(self, content: _Content | int) -> bytes:
        if isinstance(content, str):
            return content.encode("utf-8", "surrogatepass")
        if isinstance(content, _Blob):
            return read_blob(self._session, content.blob)
        if isinstance(content, list):
            return b"".join(self._resolve_all(content))
        if (data := self._resolved.get(content)) is None:
            data = self.resolve(self._contents[content])
            if len(data) < _CACHED_SIZE:
                self._resolved[content] = data
        return data

    def member(self, key: str, number: int, *, newest: bool) -> Member:
        if (piece := self._lists.get(number)) is None:
            return Member(key, [self.resolve(number)])
        items = self._resolve_all(piece.items) if newest else self._all_items(number)
        return Member(key, items, self.resolve(piece.separator))

    def _all_items(self, number: int) -> list[bytes]:
        chain: list[_List] = []
        earlier: int | None = number
        while earlier is not None and earlier not in self._recent_lists:
            chain.append(self._lists[earlier])
            earlier = chain[-1].after
        items = [] if earlier is None else self._recent_lists.pop(earlier)
        items = items + self._resolve_all([part for piece in reversed(chain) for part in piece.items])
        self._recent_lists[number] = items
        if len(self._recent_lists) > _CACHED_LISTS:
            del self._recent_lists[next(iter(self._recent_lists))]
        return items

    def _resolve_all(self, parts: list[str | int]) -> list[bytes]:
        return [self.resolve(part) for part in parts]

    def _size(self, content: _Content) -> int:
        if isinstance(content, list):
            return sum([self._sizes[part] if isinstance(part, int) else len(part) for part in content])
        return len(content) if isinstance(content, str) else blob_size(self._session, content.blob)

    def _check_size(self, content: _Content) -> None:
        """Checks the size without building the body. Small pieces that repeat each other can add up to terabytes."""
        if self._size(content) > MAX_STORED_BODY_SIZE:
            raise ValueError(f"a body's pieces add up to {over(MAX_STORED_BODY_SIZE)}")

    def _check_content(self, piece: Any) -> _Content:
        content: _Content = piece if isinstance(piece, str) else msgspec.convert(piece, _Content)
        if isinstance(content, _Blob):
            self.blobs.add(content.blob)
        elif isinstance(content, list):
            self._require(content, self._contents)
            if any(isinstance(part, int) and isinstance(self._contents[part], list) for part in content):
                raise ValueError("a joined piece refers to another joined piece")
        return content

    @staticmethod
    def _require(parts: list[Any], defined: dict[int, Any]) -> None:
        for part in parts:
            if isinstance(part, int) and part not in defined:
                raise ValueError(f"piece {part} is not defined on this line or an earlier one")


class _TextBody(Body):
    def __init__(self, pieces: PieceReader, content: _Content) -> None:
        super().__init__()
        self._pieces, self._content = pieces, content

    @property
    def data(self) -> bytes:
        return self._pieces.resolve(self._content)


class _JsonBody(Body):
    def __init__(self, pieces: PieceReader, glue: list[str], keys: list[str], numbers: list[int]) -> None:
        super().__init__()
        self._pieces, self._glue, self._members = pieces, glue, list(zip(keys, numbers, strict=True))

    @property
    def data(self) -> bytes:
        return self.split().join()

    def split(self) -> Split:
        return self._cut(newest=False)

    def newest(self) -> Body:
        return Body.of_split(self._cut(newest=True))

    def _cut(self, *, newest: bool) -> Split:
        members = [self._pieces.member(key, number, newest=newest) for key, number in self._members]
        return Split([self._pieces.resolve(text) for text in self._glue], members)
