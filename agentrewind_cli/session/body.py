"""The body of a request or a response."""

from typing import Any

import msgspec

from agentrewind_cli.session import jsonio
from agentrewind_cli.session.split import Split, split_json


class Frame(msgspec.Struct, omit_defaults=True):
    """One unit of a stream. `text` gets redacted. `head` holds the other data of a binary frame."""

    text: str
    head: Any = None


class Body:
    """Bytes as they crossed the wire, or the frames of a binary stream that its codec joins again."""

    def __init__(self, data: bytes = b"", *, frames: list[Frame] | None = None) -> None:
        self._data = data
        self._split: Split | None = None
        self.frames = frames

    @staticmethod
    def of_json(value: Any) -> "Body":
        return Body(jsonio.dumps(value))

    @property
    def data(self) -> bytes:
        return self._data

    @property
    def text(self) -> str:
        return self.data.decode("utf-8", "replace")

    def json(self) -> Any:
        """The parsed body, or None if it is not JSON. Each call gives a new value."""
        return jsonio.try_loads(self.data)

    def outline(self) -> dict[str, Any]:
        """The fields of a JSON object, read cheaply: its lists may be empty, and its long values may be null."""
        fields = split.skeleton() if (split := self.split()) else self.json()
        return fields if isinstance(fields, dict) else {}

    # The rest is not part of the plugin API.

    @staticmethod
    def of_split(split: Split) -> "Body":
        return _SplitBody(split)

    def split(self) -> Split | None:
        """The body cut at its top-level lists, if it is a JSON object."""
        if self._split is None:
            self._split = split_json(self.data)
        return self._split

    def newest(self) -> "Body":
        """The body without the list items that are known to repeat an earlier request, which is quicker to read."""
        return self

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Body) and self.data == other.data and self.frames == other.frames

    def __repr__(self) -> str:
        return f"Body({self.data[:200]!r})"


class _SplitBody(Body):
    """Holds references to its messages; the bytes are joined only on demand."""

    def __init__(self, split: Split) -> None:
        super().__init__()
        self._parts = self._split = split

    @property
    def data(self) -> bytes:
        return self._parts.join()
