"""A timeline as a conversation. A recording has its prompts only inside its requests, so here they become rows."""

from collections.abc import Iterable, Iterator

from agentrewind_cli.analysis.timeline import Row
from agentrewind_cli.session.events import Message, ModelCall, PromptMessage

_SYSTEM_ROLES = ("system", "developer")


def transcript(rows: Iterable[Row]) -> Iterator[Row]:
    """Before each model call, a message for whatever its request says that no earlier row has."""
    said = _Said()
    for row in rows:
        event = row.event
        if isinstance(event, ModelCall):
            for message in said.new_in(row):
                place = {name: getattr(event, name) for name in ("step", "began", "lane", "parent", "time", "turn")}
                yield Row(Message(role=message.role, text=message.content, **place))
        yield row


class _Said:
    def __init__(self) -> None:
        self._texts: set[int] = set()
        self._last_asked: dict[str, tuple[int, list[PromptMessage]]] = {}

    def new_in(self, row: Row) -> list[PromptMessage]:
        messages = row.prompt.messages if row.prompt else []
        start = next((n + 1 for n in reversed(range(len(messages))) if messages[n].role == "assistant"), 0)
        # A user may well say the same thing twice, so after the last answer only a retry repeats.
        is_retry = self._last_asked.get(row.event.lane) == (start, messages[start:])
        self._last_asked[row.event.lane] = (start, messages[start:]) if row.error else (-1, [])
        new = []
        for position, message in enumerate(messages):
            is_fresh = position >= start and message.role not in _SYSTEM_ROLES and not is_retry
            if (
                message.role != "tool"
                and message.content
                and (self._is_first(message.role, message.content) or is_fresh)
            ):
                new.append(message)
        if row.reply:
            self._is_first("assistant", row.reply.text)
        return new

    def _is_first(self, role: str, text: str) -> bool:
        """A client may join an answer's blocks in its own way when it sends them back."""
        key, known = hash((role, "".join(text.split()) if role == "assistant" else text)), len(self._texts)
        self._texts.add(key)
        return len(self._texts) > known
