"""Trajectories in Harbor's Agent Trajectory Interchange Format."""

import os
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from agentrewind.plugin import (
    Event,
    LoadedSession,
    Loader,
    Message,
    Note,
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
)
from agentrewind_plugins.loaders.calls import as_exported, finish, model_call, request_of, tool_call
from agentrewind_plugins.loaders.records import head_of, opening, read_document, unknown
from agentrewind_plugins.loaders.sessions import Synopsis, stem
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
            as_text(start.get("session_id") or start.get("trajectory_id")) or stem(path),
            path,
            title=next((content_text(step.get("message")) for step in steps if step.get("source") == "user"), ""),
            started=as_time(steps[0], "timestamp") if steps else None,
            extra={"agent": as_text(agent, "name"), "version": as_text(agent, "version")},
        )
        return [synopsis.session(self.name, lambda skipped: _TrajectoryReader(path, subagents, skipped).run())]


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

    def run(self) -> Iterator[Event]:
        return self._segments(_PlacedTrajectory(as_object(read_document(self._path, self._skipped)), self._path))

    def _segments(self, segment: _PlacedTrajectory | None) -> Iterator[Event]:
        while segment:
            yield from self._events(segment)
            segment = self._beside(segment, as_text(segment.document.get("continued_trajectory_ref")))

    def _beside(self, trajectory: _PlacedTrajectory, name: str) -> _PlacedTrajectory | None:
        """Opens the trajectory that another one refers to. A name from the file must not lead out of its folder."""
        if not name or not self._other_files:
            return None
        try:
            path = (trajectory.path.parent / name).resolve()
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
                continue
            for event, results in self._step(step, trajectory, position):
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
                event.parent = parent.began if parent else None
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


def _reply(step: Json, model: str, made: list[ToolCall]) -> Reply:
    metrics = as_object(step, "metrics")
    usage = Usage(
        input_tokens=as_count(metrics, "prompt_tokens"),
        output_tokens=as_count(metrics, "completion_tokens"),
        cost_usd=as_number(metrics, "cost_usd"),
        cache_read_tokens=count(metrics.get("cached_tokens")),
        cache_write_tokens=count(as_object(metrics, "extra").get("cache_creation_input_tokens")),
    )
    return Reply(
        text=content_text(step.get("message")),
        reasoning=as_text(step, "reasoning_content"),
        tool_calls=list(map(request_of, made)),
        usage=usage if usage != Usage() else None,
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
        finish(call, said, "error" if has_failed else "ok")
        for change in call.changes if said.startswith("File created successfully") else ():
            change.action = "create"
    return as_exported(call, as_object(request, "extra")), own
