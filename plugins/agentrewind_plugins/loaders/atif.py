"""Trajectories in Harbor's Agent Trajectory Interchange Format."""

import glob
import os
import re
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from agentrewind.plugin import (
    Event,
    LoadedSession,
    Loader,
    Message,
    ModelCall,
    Note,
    Outcome,
    Reply,
    RewindError,
    ToolCall,
    Usage,
    as_count,
    as_number,
    as_object,
    as_objects,
    as_text,
    as_time,
    read_whole,
)
from agentrewind_plugins.loaders.calls import as_exported, finish, is_refusal, model_call, request_of, tool_call
from agentrewind_plugins.loaders.records import head_of, opening, read_document, unknown
from agentrewind_plugins.loaders.sessions import Synopsis, log_files, stem
from agentrewind_plugins.values import Json, content_text, count, parsed

_MAIN_LANE = Note().lane


class AtifLoader(Loader):
    name = "atif"

    def recognises(self, path: Path, head: bytes) -> bool:
        return any(map(_is_trajectory, opening(head)[:1]))

    def load(self, path: Path, *, subagents: bool = True) -> Iterable[LoadedSession]:
        """The session gets no project, because the paths in a trajectory usually belong to a container."""
        start = next(iter(opening(head_of(path))), {})
        agent, steps = as_object(start, "agent"), as_objects(start, "steps")
        synopsis = Synopsis(
            _id_of(start, path),
            path,
            title=next((content_text(step.get("message")) for step in steps if step.get("source") == "user"), ""),
            started=as_time(steps[0], "timestamp") if steps else None,
            parent=_main_beside(path),
            extra={"agent": as_text(agent, "name"), "version": as_text(agent, "version")},
        )
        return [synopsis.session(self.name, lambda skipped: _TrajectoryReader(path, subagents, skipped).run())]


def _id_of(start: Json, path: Path) -> str:
    return as_text(start.get("session_id") or start.get("trajectory_id")) or stem(path)


def _main_beside(path: Path) -> str:
    """Returns the id of the trajectory whose sub-agent or continuation this is. Harbor names those `MAIN.PART.json`."""
    main, _, part = stem(path).partition(".")
    name = re.escape(stem(path))
    reference = re.compile(rf'"(?:trajectory_path|continued_trajectory_ref)": ?"(?:\./)?{name}\.json"')
    for root in log_files(path.parent, f"{glob.escape(main)}.json") if part else ():
        segments = [root, *log_files(path.parent, f"{glob.escape(main)}.cont-*.json")]
        with suppress(OSError, RewindError):
            if any(reference.search(read_whole(other, Counter()).decode("utf-8", "replace")) for other in segments):
                return _id_of(next(iter(opening(head_of(root))), {}), root)
    return ""


def _is_trajectory(document: Json) -> bool:
    steps = as_objects(document, "steps")
    is_like_one = "schema_version" not in document and bool(steps) and steps[0].keys() >= {"step_id", "source"}
    return is_like_one or as_text(document, "schema_version").startswith("ATIF-")


@dataclass
class _PlacedTrajectory:
    document: Json
    path: Path
    nesting: str = ""
    """Its position in the file, if it is nested. Its id may not be unique, because a whole run can share one id."""

    def id_of(self, position: int) -> str:
        return f"atif-{zlib.crc32(os.fsencode(self.path)):08x}{self.nesting}:{position}"


class _TrajectoryReader:
    def __init__(self, path: Path, other_files: bool, skipped: Counter[str]) -> None:
        self._path = path.resolve()
        self._other_files = other_files
        self._skipped = skipped
        self._opened = {self._path}
        self._parents: dict[int, Event | None] = {}
        self._totals: Json = {}
        self._is_whole = True
        """Whether all that the final totals can cover was looked for."""

    def run(self) -> Iterator[Event]:
        document = as_object(read_document(self._path, self._skipped))
        events = list(self._segments(_PlacedTrajectory(document, self._path)))
        if self._is_whole:
            _check_totals(
                [event.reply for event in events if isinstance(event, ModelCall) and event.reply], self._totals
            )
        for event in events:
            if parent := self._parents.get(id(event)):
                event.parent = parent.began  # This is known only after the parent was yielded.
            yield event

    def _segments(self, segment: _PlacedTrajectory | None) -> Iterator[Event]:
        while segment:
            yield from self._events(segment)
            # The main trajectory's last segment ends after all others, and its totals take them in.
            self._totals = as_object(segment.document, "final_metrics")
            segment = self._beside(segment, as_text(segment.document.get("continued_trajectory_ref")))

    def _beside(self, trajectory: _PlacedTrajectory, name: str) -> _PlacedTrajectory | None:
        """Opens the trajectory that another one refers to. A name from the file must not lead out of its folder."""
        if not name or not self._other_files:
            self._is_whole &= not name
            return None
        try:
            path = (trajectory.path.parent / name).resolve()
            path = next(iter(log_files(path.parent, glob.escape(path.name))), path).resolve()  # It may be compressed.
            if path in self._opened:
                return None
            if path.is_relative_to(self._path.parent) and path.is_file():
                self._opened.add(path)
                if _is_trajectory(document := as_object(read_document(path, self._skipped))):
                    return _PlacedTrajectory(document, path)
        except (OSError, ValueError, RewindError):
            pass
        self._skipped["reference to a trajectory that is not in this folder"] += 1
        return None

    def _events(self, trajectory: _PlacedTrajectory) -> Iterator[Event]:
        nested = [
            _PlacedTrajectory(document, trajectory.path, f"{trajectory.nesting}.{position}")
            for position, document in enumerate(as_objects(trajectory.document.get("subagent_trajectories")))
        ]
        for position, step in enumerate(as_objects(trajectory.document.get("steps"))):
            if step.get("is_copied_context"):
                self._is_whole &= trajectory.path != self._path or bool(trajectory.nesting)
                continue
            for number, (event, results) in enumerate(self._step(step, trajectory, position)):
                event.extra["place"] = f"{trajectory.id_of(position)}.{number}"
                yield event
                for reference in (x for result in results for x in as_objects(result, "subagent_trajectory_ref")):
                    yield from self._subagent(self._referred(reference, trajectory, nested), event)
        for child in nested:
            yield from self._subagent(child, None)

    def _referred(
        self, reference: Json, trajectory: _PlacedTrajectory, nested: list[_PlacedTrajectory]
    ) -> _PlacedTrajectory | None:
        for position, child in enumerate(nested):
            if "trajectory_id" in reference and child.document.get("trajectory_id") == reference["trajectory_id"]:
                return nested.pop(position)
        return self._beside(trajectory, as_text(reference, "trajectory_path"))

    def _subagent(self, child: _PlacedTrajectory | None, parent: Event | None) -> Iterator[Event]:
        if child is None:
            return
        lane = as_text(child.document.get("trajectory_id")) or stem(child.path) + child.nesting
        for event in self._segments(child):
            if event.lane == _MAIN_LANE:
                event.lane = lane
                self._parents[id(event)] = parent
            yield event

    def _step(self, step: Json, trajectory: _PlacedTrajectory, position: int) -> Iterator[tuple[Event, list[Json]]]:
        """Yields the step's events, each with the results that belong to it."""
        source, time = step.get("source"), as_time(step, "timestamp")
        results = as_objects(step, "observation", "results")
        requests = as_objects(step, "tool_calls")
        answered = [_tool_call(request, results, time, is_only=len(requests) == 1) for request in requests]
        if source == "agent" and step.get("llm_call_count") == 0:
            for key, is_thinking in (("reasoning_content", True), ("message", False)):
                if said := content_text(step.get(key)):
                    yield Message(role="assistant", text=said, thinking=is_thinking, time=time), []
        elif source == "agent":
            model = as_text(step.get("model_name") or as_object(trajectory.document, "agent").get("model_name"))
            yield model_call(trajectory.id_of(position), _reply(step, model, [x for x, _ in answered]), time), []
        elif source in ("user", "system"):
            yield Message(role=source, text=content_text(step.get("message")), time=time), []
        else:
            unknown(self._skipped, source, "step")
        yield from answered
        for result in (x for x in results if not any(x in own for _, own in answered)):
            said = content_text(result.get("content"))
            yield Message(role="tool", text=said, time=time) if said else Note(text="Delegated.", time=time), [result]


def _check_totals(replies: list[Reply], totals: Json) -> None:
    """The totals are used if no step has counts. Where they only exceed the steps' sum, that sum is partial."""
    stated = _usage({key.removeprefix("total_"): value for key, value in totals.items()})
    counted = [reply.usage for reply in replies if reply.usage]
    if replies and not counted:
        replies[-1].usage = stated
    elif counted and stated:
        is_short = (stated.output_tokens or 0) > sum(usage.output_tokens or 0 for usage in counted)
        was_partial = as_object(totals, "extra").get("unmetered_calls") and len(counted) == len(replies)
        counted[-1].is_partial = is_short or bool(was_partial)


def _usage(metrics: Json) -> Usage | None:
    """Producers put their provider's other counts into `extra`."""
    extra = as_object(metrics, "extra")
    written = ("cache_creation_input_tokens", "cache_write_tokens", "total_cache_creation_input_tokens")
    usage = Usage(
        input_tokens=as_count(metrics, "prompt_tokens"),
        output_tokens=as_count(metrics, "completion_tokens"),
        cost_usd=as_number(metrics, "cost_usd"),
        cache_read_tokens=count(metrics.get("cached_tokens")),
        cache_write_tokens=count(*map(extra.get, written)),
        cache_write_1h_tokens=count(as_object(extra, "cache_creation").get("ephemeral_1h_input_tokens")),
        web_searches=count(as_object(extra, "server_tool_use").get("web_search_requests")),
    )
    if usage == Usage():
        return None
    usage.tier = "fast" if extra.get("speed") == "fast" else as_text(extra, "service_tier")
    return usage


def _reply(step: Json, model: str, made: list[ToolCall]) -> Reply:
    return Reply(
        text=content_text(step.get("message")),
        reasoning=as_text(step, "reasoning_content"),
        tool_calls=list(map(request_of, made)),
        usage=_usage(as_object(step, "metrics")),
        model=model,
    )


def _tool_call(request: Json, results: list[Json], time: float | None, is_only: bool) -> tuple[ToolCall, list[Json]]:
    """The format has no flag for a failure, though some producers add one."""
    id = as_text(request, "tool_call_id")
    call = tool_call(as_text(request, "function_name"), parsed(request.get("arguments")), id, time=time)
    call.extra["remote"] = True
    own = [result for result in results if (result.get("source_call_id") or (id if is_only else None)) == id]
    if own:
        said = content_text([result.get("content") for result in own])
        has_failed = any(as_object(x, "extra").get(key) for x in own for key in ("is_error", "tool_result_is_error"))
        outcome: Outcome = "error" if has_failed else "ok"
        finish(call, said, "refused" if is_refusal(said) else outcome)
        for change in call.changes if said.startswith("File created successfully") else ():
            change.action = "create"
    return as_exported(call, as_object(request, "extra")), own
