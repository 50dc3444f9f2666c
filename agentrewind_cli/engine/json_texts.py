"""Edits the texts of a JSON request that a model reads, and leaves its keys, ids and other settings alone."""

from collections.abc import Callable, Collection
from typing import Any

from agentrewind_cli.session import jsonio

_TEXT_KEYS = frozenset({"text", "content", "system", "instructions", "input", "output", "description", "prompt"})
_DATA_KEYS = frozenset({"input", "args", "arguments", "response", "json"})
"""An object under such a key holds a tool's arguments or its result, so each string in it is text."""
_NAMING_KEYS = frozenset({"role", "type", "kind", "id", "name", "model"})


class TextEditor:
    def __init__(
        self, edit: Callable[[str], str], is_fixed: Callable[[dict[str, Any]], bool], messages: Collection[str]
    ) -> None:
        """`messages` has the texts that the codec reads. They are also found under a key that is not a usual one."""
        self._edit, self._is_fixed, self._messages = edit, is_fixed, messages

    def edited(self, value: Any, key: str = "") -> Any:
        if isinstance(value, list):
            items = [self.edited(item, key) for item in value]
            # Providers refuse a part that has no text.
            return [new for old, new in zip(value, items, strict=True) if new == old or not _is_blank(new)] or items
        if isinstance(value, dict):
            return value if self._is_fixed(value) else {name: self._member(value, name) for name in value}
        is_text = isinstance(value, str) and (
            key in _TEXT_KEYS or (key not in _NAMING_KEYS and value in self._messages)
        )
        return self._edit(value) if is_text else value

    def _member(self, holder: dict[str, Any], key: str) -> Any:
        value = holder[key]
        if key == "properties" and isinstance(value, dict):  # These keys are the names of a tool's parameters.
            return {name: self.edited(schema) for name, schema in value.items()}
        if key in _DATA_KEYS and isinstance(value, dict):
            return self._data(value)
        if key == "arguments" and isinstance(value, str):
            if not isinstance(old := jsonio.try_loads(value), dict):
                return self._edit(value)
            return value if (new := self._data(old)) == old else jsonio.dumps(new).decode()
        return value if key.endswith("metadata") else self.edited(value, key)

    def _data(self, value: Any) -> Any:
        if isinstance(value, dict):
            # Bedrock has a tool's schema under the same key as a result.
            is_schema = value.get("type") == "object" and isinstance(value.get("properties"), dict)
            return self.edited(value) if is_schema else {key: self._data(each) for key, each in value.items()}
        if isinstance(value, list):
            return list(map(self._data, value))
        return self._edit(value) if isinstance(value, str) else value


def _is_blank(part: Any) -> bool:
    return isinstance(part, dict) and isinstance(text := part.get("text"), str) and not text.strip()
