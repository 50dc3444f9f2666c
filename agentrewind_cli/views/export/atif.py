"""Harbor's Agent Trajectory Interchange Format."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import msgspec

from agentrewind_cli.analysis.cost import Spend, is_paid, spend_of
from agentrewind_cli.analysis.entries import as_text, entry_of, time_of
from agentrewind_cli.analysis.timeline import Row, folded
from agentrewind_cli.analysis.transcript import transcript
from agentrewind_cli.errors import RewindError
from agentrewind_cli.session import jsonio
from agentrewind_cli.session.events import ROOT_LANE, Event, Message, ModelCall, Reply, ToolCall, ToolSpec
from agentrewind_cli.views.export import Export
from agentrewind_cli.views.export.values import Json, arguments_object, beyond_arguments, present

_VERSION = "ATIF-v1.7"


@dataclass
class _Trajectory:
    id: str
    steps: list[Json] = field(default_factory=list)
    children: list["_Trajectory"] = field(default_factory=list)
    tools: dict[str, ToolSpec] = field(default_factory=dict)
    usage: Spend = field(default_factory=Spend.unknown)
    """This includes the usage of its sub-agents."""
    others: list[Json] = field(default_factory=list)
    """Notes, draws and the like, which the format has no step for."""
    askers: dict[str, Json] = field(default_factory=dict)
    """The step that asked for each tool call, by its id."""

    def add(self, source: str, event: Event, message: str = "", **fields: object) -> Json:
        step = {"step_id": len(self.steps) + 1, **present(timestamp=time_of(event)), "source": source}
        self.steps.append(step | {"message": message} | present(**fields))
        return self.steps[-1]


def render(export: Export) -> Iterator[bytes]:
    session = export.session
    builder = _Builder(session.id)
    for row in transcript(folded(export.rows(history=False))):
        builder.see(row)
    if not builder.root.steps:
        raise RewindError(f"{session.id} has no message and no call, and ATIF needs one.", "Choose another --format.")
    name = as_text(session.meta.extra.get("agent")) or session.meta.source or "agentrewind"
    agent = {"name": name, "version": as_text(session.meta.extra.get("version")) or "unknown"}
    document = _document(builder.root, session.id, agent)
    if annotations := msgspec.to_builtins(session.annotations()):
        document.setdefault("extra", {})["annotations"] = annotations
    yield jsonio.pretty(document)


class _Builder:
    def __init__(self, id: str) -> None:
        self.root = _Trajectory(id)
        self._lanes = {ROOT_LANE: self.root}
        self._results: dict[int | None, tuple[_Trajectory, Json]] = {}
        """The trajectory and the result of each tool call, by the call's `began`."""

    def see(self, row: Row) -> None:
        event = row.event
        trajectory = self._lanes.get(event.lane) or self._lanes.setdefault(event.lane, self._trajectory_for(event))
        if is_paid(row):
            trajectory.usage.add(spend_of(row))
        if isinstance(event, ModelCall):
            _add_answer(trajectory, row)
        elif isinstance(event, ToolCall):
            result = _add_tool_call(trajectory, event, row.error)
            if event.numbered:
                self._results[event.began] = trajectory, result
        elif isinstance(event, Message):
            _add_message(trajectory, event)
        else:
            trajectory.others.append(msgspec.to_builtins(entry_of(row)))

    def _trajectory_for(self, first: Event) -> _Trajectory:
        """A lane is a sub-agent if a tool call or a logged prompt started it. Other lanes belong to the root."""
        owner, result = self._results.get(first.parent, (self.root, None))
        if result is None and not (isinstance(first, Message) and first.ended >= 0):
            return self.root
        owner.children.append(child := _Trajectory(f"{self.root.id}:{first.lane}"))
        if result is not None:
            result.setdefault("subagent_trajectory_ref", []).append({"trajectory_id": child.id})
        return child


def _add_answer(trajectory: _Trajectory, row: Row) -> None:
    # Readers add up the steps' metrics, so a replayed step has none.
    reply, spend = row.reply or Reply(), spend_of(row) if is_paid(row) else Spend.unknown()
    metrics = present(
        prompt_tokens=spend.input_tokens,
        completion_tokens=spend.output_tokens,
        cached_tokens=spend.cache_read_tokens or None,
        cost_usd=spend.cost_usd,
        extra=present(cache_creation_input_tokens=spend.cache_write_tokens or None),
    )
    step = trajectory.add(
        "agent",
        row.event,
        reply.text,
        model_name=row.model,
        reasoning_content=reply.reasoning,
        metrics=metrics,
        extra=present(step=row.event.step, error=row.error, provenance=None if is_paid(row) else row.event.provenance),
    )
    trajectory.askers |= {call.id: step for call in reply.tool_calls if call.id}
    trajectory.tools |= {tool.name: tool for tool in (row.prompt.tools if row.prompt else [])}


def _add_message(trajectory: _Trajectory, message: Message) -> None:
    if message.thinking:
        trajectory.add("agent", message, reasoning_content=message.text, llm_call_count=0)
    elif message.role == "assistant":
        trajectory.add("agent", message, message.text, llm_call_count=0)
    elif message.role == "tool" and trajectory.steps:
        _observe(trajectory.steps[-1], {"content": message.text})
    else:
        trajectory.add("user" if message.role == "user" else "system", message, message.text)


def _add_tool_call(trajectory: _Trajectory, call: ToolCall, error: str) -> Json:
    """Add the call and its result to one step, and return the result."""
    failure = {"extra": {"is_error": True}} if error or call.outcome == "refused" else {}
    said = as_text(call.result) or error
    result = ({} if call.outcome == "unknown" and not said else {"content": said}) | failure
    if call.by_user:  # Only the agent's steps may have tool calls.
        return _observe(trajectory.add("user", call, f"!{call.command or as_text(call.args)}"), result)
    step = trajectory.askers.pop(call.call_id, None) or next(iter(trajectory.steps[-1:]), {})
    if step.get("source") != "agent":
        step = trajectory.add("agent", call, llm_call_count=0)
    calls = step.setdefault("tool_calls", [])
    is_usable = call.call_id and all(other["tool_call_id"] != call.call_id for other in calls)
    id = call.call_id if is_usable else f"call_{step['step_id']}_{len(calls) + 1}"
    request = {"tool_call_id": id, "function_name": call.name, "arguments": arguments_object(call.args, "input")}
    calls.append(request | present(extra=beyond_arguments(call)))
    return _observe(step, {"source_call_id": id} | result)


def _observe(step: Json, result: Json) -> Json:
    step.setdefault("observation", {"results": []})["results"].append(result)
    return result


def _drop_empty_results(step: Json) -> None:
    """An unanswered call got an empty result, to which a sub-agent could be attached. Remove those still empty."""
    results = step.pop("observation", {}).get("results", [])
    if results := [result for result in results if result.keys() - {"source_call_id"}]:
        step["observation"] = {"results": results}


def _document(trajectory: _Trajectory, session_id: str, agent: Json) -> Json:
    children = [_document(child, session_id, agent) for child in trajectory.children]
    usage = trajectory.usage
    for child in trajectory.children:
        usage.add(child.usage)
    for step in trajectory.steps:
        _drop_empty_results(step)
    model = next((step["model_name"] for step in trajectory.steps if "model_name" in step), "")
    tools = [{"type": "function", "function": msgspec.to_builtins(tool)} for tool in trajectory.tools.values()]
    totals = present(
        total_prompt_tokens=usage.input_tokens,
        total_completion_tokens=usage.output_tokens,
        total_cached_tokens=usage.cache_read_tokens or None,
        total_cost_usd=usage.cost_usd,
        total_steps=len(trajectory.steps),
        extra=present(unmetered_calls=usage.unmetered_calls or None, unpriced_calls=usage.unpriced_calls or None),
    )
    return {
        "schema_version": _VERSION,
        "session_id": session_id,
        "trajectory_id": trajectory.id,
        "agent": agent | present(model_name=model, tool_definitions=tools),
        "steps": trajectory.steps,
        "final_metrics": totals,
        **present(subagent_trajectories=children, extra=present(events=trajectory.others)),
    }
