"""Turns the bubbles of one Cursor chat into events."""

from collections import Counter
from collections.abc import Iterator

from agentrewind.plugin import Event, Message, Note, Reply, Usage, as_object, as_objects, as_text
from agentrewind_plugins.loaders.calls import COMPACTED, model_call, request_of
from agentrewind_plugins.loaders.cursor.storage import ASSISTANT, USER, Chat, time_of
from agentrewind_plugins.loaders.cursor.tools import ToolReader
from agentrewind_plugins.loaders.records import unknown
from agentrewind_plugins.values import Json, content_text, count, joined, parsed

_SUMMARY_MARKER = 22
_CALLS_HELD = 32


class CursorReader:
    """Nothing marks the start of a reply. Thinking, text and tool calls each have a bubble, and come in that order."""

    def __init__(self, chat: Chat, project: str, skipped: Counter[str]) -> None:
        self._chat = chat
        self._skipped = skipped
        self._model = chat.model
        self._tools = ToolReader(chat, project)
        self._reply: Reply | None = None
        self._held: list[Event] = []

    def events(self) -> Iterator[Event]:
        for position, bubble in enumerate(self._chat.bubbles()):
            self._model = as_text(bubble, "modelInfo", "modelName") or self._model
            if bubble.get("type") == USER:
                yield from self._finished()
                if said := as_text(bubble, "text") or _plain(parsed(bubble.get("richText"))).strip():
                    yield Message(role="user", text=said, time=time_of(bubble))
                if _usage(bubble):
                    yield from self._answer(bubble | {"text": ""}, position)
            elif bubble.get("type") == ASSISTANT or "toolFormerData" in bubble:
                yield from self._answer(bubble, position)
            else:
                unknown(self._skipped, bubble.get("type"), "message")
        yield from self._finished()

    def _finished(self) -> list[Event]:
        held = self._held
        self._held = []
        self._reply = None
        return held

    def _answer(self, bubble: Json, position: int) -> Iterator[Event]:
        said = as_text(bubble, "text")
        thought = content_text(bubble.get("thinking") or bubble.get("allThinkingBlocks"))
        usage, error = _usage(bubble), as_text(bubble, "errorDetails", "message")
        call = self._tools.call_of(bubble)
        if self._reply and self._is_past(self._reply, bool(said or thought or error), bool(usage)):
            yield from self._finished()
        if said or thought or usage or error or call:
            reply = self._reply or self._begin(bubble, position)
            reply.text = joined(reply.text, said)
            reply.reasoning = joined(reply.reasoning, thought)
            reply.usage, reply.error = usage or reply.usage, error or reply.error
            if call:
                reply.tool_calls.append(request_of(call))
                self._held.append(call)
        if bubble.get("capabilityType") == _SUMMARY_MARKER:
            yield from self._finished()
            yield Note(text=COMPACTED, time=time_of(bubble))

    def _is_past(self, reply: Reply, has_words: bool, has_usage: bool) -> bool:
        return bool((has_words and reply.tool_calls) or (has_usage and reply.usage) or len(self._held) > _CALLS_HELD)

    def _begin(self, bubble: Json, position: int) -> Reply:
        self._reply = Reply(model=self._model)
        id = f"{self._chat.id}:{as_text(bubble.get('bubbleId')) or position}"
        self._held.append(model_call(id, self._reply, time_of(bubble)))
        return self._reply


def _plain(node: object) -> str:
    """Returns the text of a prompt that is kept only as the editor's tree."""
    fields = as_object(node, "root") or as_object(node)
    children = as_objects(fields.get("children") or fields.get("content"))
    ending = "\n" if fields.get("type") in ("paragraph", "linebreak") else ""
    return as_text(fields, "text") + "".join(map(_plain, children)) + ending


def _usage(bubble: Json) -> Usage | None:
    """Cursor writes zero if it does not know a count."""
    sent, received = (count(as_object(bubble, "tokenCount").get(key)) for key in ("inputTokens", "outputTokens"))
    return Usage(input_tokens=sent or None, output_tokens=received or None) if sent or received else None
