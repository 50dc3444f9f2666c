"""aimock's fixtures. Each is a rule with an answer. They are read as a run that asked for them in order."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from agentrewind.plugin import (
    Event,
    HttpCall,
    LoadedSession,
    Loader,
    Message,
    ModelCall,
    Prompt,
    Reply,
    RewindError,
    Usage,
    as_count,
    as_list,
    as_number,
    as_object,
    as_objects,
    as_text,
    as_time,
)
from agentrewind_plugins.loaders.calls import request_of, tool_call
from agentrewind_plugins.loaders.records import head_of, opening, read_document
from agentrewind_plugins.loaders.sessions import Synopsis, stem
from agentrewind_plugins.values import Json, count, json_text, of_type, parsed

_RECORDED_NAME = re.compile(r".+-(\d{4}-\d\d-\d\dT\d\d)-(\d\d)-(\d\d)-(\d{3})Z-[0-9a-f]{8}\.json")
_CHAT_KEYS = ("content", "toolCalls", "blocks", "error")
_INPUT_TOKENS = ("prompt_tokens", "input_tokens", "promptTokenCount")
_OUTPUT_TOKENS = ("completion_tokens", "output_tokens", "candidatesTokenCount")


class AimockLoader(Loader):
    name = "aimock"

    def recognises(self, path: Path, head: bytes) -> bool:
        if not path.is_dir():
            return _has_fixtures(head)
        # The recorder writes a file for each call, so a folder of nothing else is one run.
        files = [file for file in path.iterdir() if not file.name.startswith(".")]
        is_recorded = bool(files) and all(_time_of(file) and file.is_file() for file in files)
        return is_recorded and any(_has_fixtures(head_of(file)) for file in files)

    def load(self, path: Path, *, subagents: bool = True) -> Iterable[LoadedSession]:
        files = [path]
        if path.is_dir():
            files = sorted(filter(_time_of, path.iterdir()), key=lambda file: (_time_of(file), file.name))
        first = next(iter(opening(head_of(files[0]))), {})
        prompts = (as_text(entry, "match", "userMessage") for entry in as_objects(first, "fixtures"))
        synopsis = Synopsis(stem(path), path, title=next(filter(None, prompts), ""), started=_time_of(files[0]))
        return [synopsis.session(self.name, lambda skipped: _events(files, skipped))]


def _has_fixtures(head: bytes) -> bool:
    fixtures = next(iter(opening(head)), {}).get("fixtures")
    return fixtures == [] or any(entry.keys() & {"match", "response"} for entry in as_objects(fixtures))


def _time_of(file: Path) -> float | None:
    found = _RECORDED_NAME.fullmatch(file.name)
    return as_time("{}:{}:{}.{}".format(*found.groups())) if found else None


def _entries(files: list[Path], skipped: Counter[str]) -> Iterator[tuple[Json, float | None]]:
    for file in files:
        try:
            fixtures = as_list(read_document(file, skipped), "fixtures")
        except RewindError:
            skipped["file that is not JSON"] += 1
            continue
        for entry in map(as_object, fixtures):
            if as_object(entry, "response"):
                yield entry, _time_of(file)
            else:
                skipped["fixture without a response"] += 1


def _events(files: list[Path], skipped: Counter[str]) -> Iterator[Event]:
    asked = ""
    was_retried = False
    for entry, time in _entries(files, skipped):
        match, response = as_object(entry, "match"), as_object(entry, "response")
        if not _is_chat(match, response):
            kind = as_text(match, "endpoint") or next(iter(response))
            yield HttpCall(site=kind, time=time, extra={"match": match, "response": response})
            continue
        prompt = as_text(match, "userMessage")
        starts_turn = match.get("hasToolResult") is False and not was_retried
        if prompt and (prompt != asked or starts_turn):
            yield Message(role="user", text=prompt, time=time)
        asked, was_retried = prompt or asked, "error" in response
        yield from _answer(entry, time)


def _is_chat(match: Json, response: Json) -> bool:
    is_media = "audio" in response or "inputText" in match or match.get("endpoint", "chat") not in ("chat", "realtime")
    return not is_media and any(key in response for key in _CHAT_KEYS)


def _answer(entry: Json, time: float | None) -> Iterator[Event]:
    """A fixture has no tool results, so its tool calls stay without an outcome."""
    match, response = as_object(entry, "match"), as_object(entry, "response")
    content, requested = response.get("content"), as_objects(response, "toolCalls")
    said = json_text(content) if isinstance(content, dict | list) else as_text(content)
    if blocks := as_objects(response, "blocks"):
        said = "".join(as_text(block, "text") for block in of_type(blocks, "text"))
        requested = of_type(blocks, "toolCall")
    calls = [
        tool_call(as_text(each, "name"), parsed(each.get("arguments")), as_text(each, "id"), time=time)
        for each in requested
    ]
    reply = Reply(
        text=said,
        reasoning=as_text(response, "reasoning"),
        tool_calls=list(map(request_of, calls)),
        usage=_usage(as_object(response, "usage")),
        model=as_text(response, "model"),
        stop_reason=as_text(response, "finishReason"),
        error=(as_text(response, "error", "message") or "failed") if "error" in response else "",
    )
    timings = as_object(entry, "recordedTimings")
    yield ModelCall(
        prompt=Prompt(model=as_text(match, "model"), stream=bool(timings)),
        reply=reply,
        time=time,
        duration_ms=as_number(timings, "totalDurationMs"),
        extra={"match": match} | ({"status": response["status"]} if "status" in response else {}),
    )
    yield from calls


def _usage(stated: Json) -> Usage | None:
    def first(names: tuple[str, ...]) -> int | None:
        return next((as_count(stated[name]) for name in names if name in stated), None)

    details = as_object(stated, "prompt_tokens_details") or as_object(stated, "input_tokens_details")
    usage = Usage(
        input_tokens=first(_INPUT_TOKENS),
        output_tokens=first(_OUTPUT_TOKENS),
        cost_usd=as_number(stated, "cost"),
        cache_read_tokens=count(details.get("cached_tokens")),
        cache_write_tokens=count(details.get("cache_write_tokens")),
    )
    return usage if usage != Usage() else None
