"""Turns Gemini CLI's messages into events."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator

from agentrewind.plugin import Event, Message, Note, Reply, Usage, as_object, as_objects, as_text, as_time
from agentrewind_plugins.loaders import calls
from agentrewind_plugins.loaders.gemini.messages import USER_COMMAND, output_tokens, said_by
from agentrewind_plugins.loaders.gemini.tools import call_of
from agentrewind_plugins.loaders.records import unknown
from agentrewind_plugins.values import Json, count, elapsed

_INJECTED = ("<session_context>", "This is the Gemini CLI. We are setting up", "System: Please continue")
_STAND_INS = ("", "[The previous response was interrupted before it completed.]")
_SIDE_CALLERS = ("google_web_search", "web_fetch")
"""These tools call a model themselves, as a compaction does. Those tokens are not recorded."""
_SHELL_ESCAPE = re.compile(r"```sh\n(.*?)\n```\n+This produced the following result:\n```\n(.*)\n```", re.DOTALL)


def is_typed(said: str) -> bool:
    return bool(said) and not said.lstrip().startswith((*_INJECTED, USER_COMMAND))


class GeminiReader:
    def __init__(self, project: str, skipped: Counter[str]) -> None:
        self._project, self._skipped = project, skipped
        self._call_ids: set[int] = set()
        self._asked_at: float | None = None
        self._lacks_tokens = False

    def events(self, messages: Iterable[Json]) -> Iterator[Event]:
        for message in messages:
            kind = message.get("type")
            said = said_by(message)
            time = as_time(message, "timestamp")
            self._lacks_tokens |= kind == "info" and said == calls.COMPACTED
            if kind == "gemini" and said in _STAND_INS and not any(map(message.get, ("model", "tokens", "toolCalls"))):
                yield from [Note(text=said, time=time)] if said else []  # No model wrote it.
            elif kind == "gemini":
                yield from self._reply(message, said, time)
            elif kind == "user":
                self._asked_at = time
                yield from self._user(said, time)
            elif kind not in ("info", "warning", "error"):
                unknown(self._skipped, kind, "message")
            elif said:
                yield Note(text=said, time=time)

    def _user(self, said: str, time: float | None) -> Iterator[Event]:
        if is_typed(said):
            yield Message(role="user", text=said, time=time)
        elif said.startswith(USER_COMMAND) and (escape := _SHELL_ESCAPE.search(said)):
            call = calls.user_command(escape[1], time=time, cwd=self._project)
            calls.finish(call, escape[2], "ok")
            yield call

    def _reply(self, message: Json, said: str, time: float | None) -> Iterator[Event]:
        """A message's time is when its reply was complete, and a tool call's time is when it finished."""
        made = [call_of(call, time, self._project) for call in as_objects(message, "toolCalls") if self._is_new(call)]
        if message.get("tokens") or not message.get("isLate"):
            thoughts = (
                f"{as_text(x, 'subject')}: {as_text(x, 'description')}" for x in as_objects(message, "thoughts")
            )
            reply = Reply(
                text=said,
                reasoning="\n\n".join(thought.removeprefix(": ") for thought in thoughts),
                tool_calls=list(map(calls.request_of, made)),
                usage=_usage(message),
                model=as_text(message, "model"),
            )
            if reply.usage:
                has_side_call = any(call.name in _SIDE_CALLERS and call.outcome == "ok" for call in made)
                reply.usage.is_partial = self._lacks_tokens or has_side_call
                self._lacks_tokens = False
            call = calls.model_call(as_text(message, "id"), reply, self._asked_at or time)
            call.duration_ms = elapsed(self._asked_at, time)
            yield call
        self._asked_at = max((x.time + x.duration_ms for x in made if x.time and x.duration_ms), default=None)
        yield from made

    def _is_new(self, call: Json) -> bool:
        id, size = as_text(call, "id"), len(self._call_ids)
        self._call_ids.add(hash(id))
        return not id or len(self._call_ids) > size


def _usage(message: Json) -> Usage | None:
    if not (tokens := as_object(message, "tokens")):
        return None
    sent = count(tokens.get("input")) + count(tokens.get("tool"))
    return Usage(input_tokens=sent, output_tokens=output_tokens(message), cache_read_tokens=count(tokens.get("cached")))
