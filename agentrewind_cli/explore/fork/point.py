"""Finds the event at which a fork goes live, and the answer that the user wants the fork to give there."""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from agentrewind_cli.analysis.context import since_last_answer
from agentrewind_cli.analysis.steps import chosen_position, listed
from agentrewind_cli.analysis.timeline import timeline
from agentrewind_cli.engine.fork_changes import Edit
from agentrewind_cli.engine.matching.matcher import is_askable
from agentrewind_cli.engine.reading import read_prompt
from agentrewind_cli.errors import RewindError
from agentrewind_cli.explore.fork.options import ForkOptions
from agentrewind_cli.installed import installed
from agentrewind_cli.session import jsonio
from agentrewind_cli.session.events import KIND_NAMES, Checkpoint, Event, HttpCall, ModelCall, PromptMessage, ToolCall
from agentrewind_cli.session.model import Session


class ChosenStep(Struct, kw_only=True):
    event: Event
    edit: Edit | None = None
    tool_results: dict[str, str] = {}
    """New results for observed tool calls, by call id or name. They replace the old ones in every request."""


def locate(session: Session, events: Sequence[Event], options: ForkOptions) -> ChosenStep:
    if len(options.edits) > 1:
        raise RewindError(f"{' and '.join(options.edits)} each give an answer for the step.", "Give one of them.")
    if options.tool_result is not None:
        return _with_tool_result(session, events, options, _parsed(options.tool_result))
    event = _chosen(events, options)
    if not options.edits and not options.no_run and not (options.say and isinstance(event, Checkpoint)):
        return ChosenStep(event=event)
    if isinstance(event, Checkpoint):
        event = _first_after(events, event, ModelCall)
    if not isinstance(event, HttpCall if options.inject else ModelCall):
        flag = next(iter(options.edits), "--no-run")
        raise RewindError(f"{flag} needs a model call, and step {event.step} is {_noun(event)}.", _model_steps(events))
    return ChosenStep(event=event, edit=Edit(reply=options.reply, inject=options.inject) if options.edits else None)


def model_call_from(events: Sequence[Event], event: Event) -> ModelCall | None:
    """The event itself if it is a model call, else the next one."""
    return next((other for other in events if isinstance(other, ModelCall) and other.began >= event.began), None)


def _chosen(events: Sequence[Event], options: ForkOptions) -> Event:
    steps = [event for event in events if event.numbered]
    if options.checkpoint is None and options.step is None and options.site is None:
        calls = [event for event in steps if isinstance(event, ModelCall)]
        if len(calls) != 1:
            raise RewindError("Say where to fork, with --step, --site or --checkpoint.", _model_steps(events))
        return calls[0]
    found = [
        event
        for event in steps
        if options.step in (None, event.step)
        and options.site in (None, event.site)
        and (options.checkpoint is None or (isinstance(event, Checkpoint) and event.name == options.checkpoint))
    ]
    if not found:
        raise _not_found(steps, options)
    # A site may also cover the tools and draws around its model call.
    found = [event for event in found if isinstance(event, ModelCall)] or found
    event = found[chosen_position(found, options.index, "steps that match")]
    if not is_askable(event) and not isinstance(event, ModelCall):
        raise RewindError(f"Step {event.step} is {_noun(event)}, which cannot be forked.", _model_steps(events))
    return event


def _not_found(steps: Sequence[Event], options: ForkOptions) -> RewindError:
    checkpoints = [event.name for event in steps if isinstance(event, Checkpoint)]
    sites = [event.site for event in steps if event.site]
    for noun, wanted, names in (("checkpoint", options.checkpoint, checkpoints), ("site", options.site, sites)):
        if wanted is not None and wanted not in names:
            known = f"It has {listed(list(dict.fromkeys(names)))}." if names else "It has none; use --step."
            return RewindError(f"The session has no {noun} {wanted!r}.", known)
    if options.step is not None and all(event.step != options.step for event in steps):
        return RewindError(f"The session has no step {options.step}.", _model_steps(steps))
    return RewindError("--step, --site and --checkpoint name different steps.", "Give only one of them.")


def _with_tool_result(session: Session, events: Sequence[Event], options: ForkOptions, result: Any) -> ChosenStep:
    tools = [row.event for row in timeline(session, installed()) if isinstance(row.event, ToolCall)]
    if options.checkpoint is not None:
        tools = [_first_after(tools, _chosen(events, options), ToolCall)]
    else:
        tools = [t for t in tools if options.step in (None, t.step) and options.site in (None, t.site, t.name)]
    text = result if isinstance(result, str) else options.tool_result or ""
    if not tools:
        call = _chosen(events, options)
        if not (results := _results_read_by(call)):
            problem = f"Step {call.step} is not a tool call, does not ask for an unwrapped one, and reads no result."
            raise RewindError(problem, "`agentrewind inspect --kind tool_call` shows the steps that do.")
        if (options.index is None and len(results) > 1) or (options.index or 0) >= len(results):
            names = [f"{number} ({message.name})" for number, message in enumerate(results)]
            raise RewindError(f"Step {call.step} reads the results {listed(names)}.", "Choose one with --index.")
        return ChosenStep(event=call, tool_results={_key(results[options.index or 0]): text})
    tool = tools[chosen_position(tools, options.index, "tool calls that match")]
    if not tool.observed:
        return ChosenStep(event=next(event for event in events if event.began == tool.began), edit=Edit(result=result))
    for event in (event for event in events if event.began > tool.ended):
        for message in _results_read_by(event):
            if message.tool_call_id == tool.call_id if tool.call_id else message.name == tool.name:
                return ChosenStep(event=event, tool_results={_key(message): text})
    problem = f"No model call read the result of {tool.name} at step {tool.step}, so editing it would change nothing."
    raise RewindError(problem, "Choose another step.")


def _results_read_by(event: Event) -> list[PromptMessage]:
    """The tool results that follow the request's last assistant turn."""
    prompt = read_prompt(event, installed()) if isinstance(event, ModelCall) else None
    return [message for message in since_last_answer(prompt) if message.role == "tool"]


def _key(result: PromptMessage) -> str:
    return result.tool_call_id or result.name


def _parsed(source: str) -> Any:
    try:
        return jsonio.loads(source)
    except ValueError:
        raise RewindError("--tool-result is not JSON.", """Quote a text, as in '"not found"'.""") from None


def _first_after(events: Sequence[Event], start: Event, kind: type[Event]) -> Any:
    for event in events:
        if isinstance(event, kind) and event.began > start.began:
            return event
    raise RewindError(f"Step {start.step} is not followed by {_noun(kind)}.", "Choose an earlier point.")


def _noun(event: Event | type[Event]) -> str:
    return "a plain request" if event.kind == HttpCall.kind else f"a {KIND_NAMES[event.kind].noun}"


def _model_steps(events: Sequence[Event]) -> str:
    steps = [event.step for event in events if isinstance(event, ModelCall)]
    return f"The model calls are at steps {listed(steps)}." if steps else "The session has no model call."
