"""A timeline as a conversation. A recording has its prompts only inside its requests, so here they become rows."""

from collections.abc import Iterable, Iterator

from agentrewind_cli.analysis.context import SYSTEM_ROLES, since_last_answer
from agentrewind_cli.analysis.timeline import Row
from agentrewind_cli.session.events import Message, ModelCall, PromptMessage


def transcript(rows: Iterable[Row]) -> Iterator[Row]:
    """Before each model call, add a row for each message in its request that no earlier row has shown."""
    seen = _SeenMessages()
    for row in rows:
        event = row.event
        if isinstance(event, ModelCall):
            for message in seen.new_in(row):
                fields = {name: getattr(event, name) for name in ("step", "began", "lane", "parent", "time", "turn")}
                yield Row(Message(role=message.role, text=message.content, **fields))
        yield row


class _SeenMessages:
    def __init__(self) -> None:
        self._texts: set[int] = set()
        self._last_asked: dict[str, tuple[int, list[PromptMessage]]] = {}

    def new_in(self, row: Row) -> list[PromptMessage]:
        messages = row.prompt.messages if row.prompt else []
        start = len(messages) - len(since_last_answer(row.prompt))
        # A user may say the same thing twice. So a message after the last answer is new, unless this is a retry.
        is_retry = self._last_asked.get(row.event.lane) == (start, messages[start:])
        self._last_asked[row.event.lane] = (start, messages[start:]) if row.error else (-1, [])
        new = []
        for position, message in enumerate(messages):
            is_fresh = position >= start and message.role not in SYSTEM_ROLES and not is_retry
            is_text = message.role != "tool" and message.content
            if is_text and (self._is_first(message.role, message.content) or is_fresh):
                new.append(message)
        if row.reply:
            self._is_first("assistant", row.reply.text)
        return new

    def _is_first(self, role: str, text: str) -> bool:
        """Spaces in an answer are ignored, since a client may join its blocks differently when it sends it back."""
        key = hash((role, "".join(text.split()) if role == "assistant" else text))
        is_first = key not in self._texts
        self._texts.add(key)
        return is_first
