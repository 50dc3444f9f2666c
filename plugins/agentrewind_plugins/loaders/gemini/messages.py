"""Reads the messages of a Gemini CLI recording, each one once and complete.

The file is a list of updates to the model's memory. We want every message that this memory ever held.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator

from agentrewind.plugin import as_list, as_object, as_objects, as_text
from agentrewind_plugins.loaders.calls import COMPACTED, REWOUND
from agentrewind_plugins.loaders.records import unknown
from agentrewind_plugins.values import Json, content_text, count, tagged

USER_COMMAND = "I ran the following shell command:"
_HELD = 16
_FROM_A_HOOK = re.compile(r"\s*<hook_context>.*?</hook_context>", re.DOTALL)


def said_by(message: Json) -> str:
    """Returns the message's text, without thoughts, and without what an `@path` or a hook added."""
    content = message.get("displayContent") or message.get("content")
    said = content_text([part for part in as_list(content) or [content] if not as_object(part).get("thought")])
    if message.get("type") != "user":
        return said
    if said.startswith(("User steering update:", "User hints:")):  # This was typed while the agent worked.
        return (tagged(said, "user_input") or said).strip()
    return _FROM_A_HOOK.sub("", said).partition("\n--- Content from referenced files ---")[0]


def output_tokens(message: Json) -> int:
    return count(as_object(message, "tokens").get("output")) + count(as_object(message, "tokens").get("thoughts"))


def final_versions(records: Iterable[Json], skipped: Counter[str]) -> Iterator[Json]:
    """A rewind or a compaction is yielded as an `info` message. A message with `isLate` only adds to an earlier one."""
    history = _History()
    for record in records:
        if "$rewindTo" in record:
            history.note(REWOUND)
        elif "$set" in record or "$patch" in record:  # A patch only rewords, reorders and removes.
            history.replace(as_objects(record, "$set", "messages"))
        elif "id" in record:
            history.append(record)
        elif "sessionId" in record:
            for message in as_objects(record, "messages"):
                history.append(message)
        else:
            unknown(skipped, record.get("type") or next(iter(record), ""))
        yield from history.release(keep=_HELD)
    yield from history.release(keep=0)


class _History:
    """A later version of a message follows the first closely, so only the last few are held."""

    def __init__(self) -> None:
        self._held: dict[object, Json] = {}
        self._released: dict[object, int] = {}
        """The output tokens that each message had when it was released."""
        self._texts: set[int] = set()
        self._has_reply = self._is_copying = False

    def note(self, said: str) -> None:
        self._held[object()] = {"type": "info", "content": said}

    def append(self, message: Json) -> None:
        """Newer versions append the messages that a compaction kept, after its summary. These copies are dropped."""
        self._is_copying &= not message.get("tokens")
        if not self._notes_summary(message) and not (self._is_copying and self._is_copy(message)):
            self._add(message)

    def replace(self, messages: list[Json]) -> None:
        """After a compaction the list has a summary, and old messages under new ids and without their tokens."""
        is_start = not self._has_reply
        for message in (message for message in messages if not self._notes_summary(message)):
            id, said = as_text(message, "id"), said_by(message)
            if is_start or id in self._held or id in self._released or message.get("tokens"):
                self._add(message, is_copy=True)
            elif message.get("toolCalls") or (said.startswith(USER_COMMAND) and not self._is_copy(message)):
                self._add(message | {"isLate": True})
        self._is_copying = False

    def _is_copy(self, message: Json) -> bool:
        return hash(said_by(message)) in self._texts or (message.get("type") == "gemini" and "model" not in message)

    def _notes_summary(self, message: Json) -> bool:
        """Returns whether this is the summary of a compaction. It adds a note when it first sees that summary."""
        if message.get("type") != "user" or tagged(said := said_by(message), "state_snapshot") is None:
            return False
        if hash(said) not in self._texts:
            self._texts.add(hash(said))
            self._is_copying = True
            self.note(COMPACTED)
        return True

    def _add(self, message: Json, is_copy: bool = False) -> None:
        id = as_text(message, "id") or object()
        self._has_reply |= message.get("type") == "gemini"
        self._texts.add(hash(said_by(message)))
        if id in self._held:
            self._held[id] = _merged(self._held[id], message, is_copy)
        elif id not in self._released:
            self._held[id] = message
        elif (extra := output_tokens(message) - self._released[id]) > 0 or message.get("toolCalls"):
            self._released[id] += max(extra, 0)
            tokens = message.get("tokens") if extra == self._released[id] else {"output": extra}
            late: Json = {"id": f"{id}+{extra}", "content": "", "thoughts": [], "tokens": tokens if extra > 0 else None}
            self._held[object()] = message | late | {"isLate": True}

    def release(self, keep: int) -> Iterator[Json]:
        for id in list(self._held)[: max(0, len(self._held) - keep)]:
            message = self._held.pop(id)
            if isinstance(id, str):
                self._released[id] = output_tokens(message)
            yield message


def _merged(old: Json, new: Json, is_copy: bool) -> Json:
    """A copy in a replaced list may have had its results shortened, so it only fills gaps."""
    first, second = (new, old) if is_copy else (old, new)
    calls: dict[object, Json] = {}
    for message in (first, second):
        for position, call in enumerate(as_objects(message, "toolCalls")):
            calls[as_text(call, "id") or position] = call
    tokens = max(second, first, key=lambda message: (output_tokens(message), bool(message.get("tokens")))).get("tokens")
    return first | second | {"toolCalls": list(calls.values()), "tokens": tokens}
