"""Finds where a log's conversation can be cut, so that the agent can go on from there."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from agentrewind_cli.errors import RewindError
from agentrewind_cli.session.events import ROOT_LANE, Event, Message, ModelCall, ToolCall
from agentrewind_cli.session.model import Session


def first_left_out(log: Session, step: int) -> ModelCall | Message:
    """Returns the reply or the prompt that the new log ends before. A tool call goes with the reply that asked."""
    steps = [
        replace(each, result=None) if isinstance(each, ToolCall) else each for each in log.stream() if each.numbered
    ]
    if problem := _problem(steps, step):
        near = [next(_possible(steps, others), None) for others in (range(step, -1, -1), range(step, len(steps)))]
        choices = " or ".join(f"--step {each}" for each in near if each is not None)
        raise RewindError(problem, f"Use {choices}." if choices else "")
    event = steps[_start_of(steps, step)]
    assert isinstance(event, ModelCall | Message)
    return event


def _possible(steps: Sequence[Event], numbers: range) -> Iterator[int]:
    return (number for number in numbers if steps[number].lane == ROOT_LANE and not _problem(steps, number))


def _start_of(steps: Sequence[Event], step: int) -> int:
    """For the first tool call of a reply, it returns the reply's step."""
    event = steps[step]
    earlier = next((each for each in reversed(steps[:step]) if each.lane == ROOT_LANE), None)
    is_first_call = isinstance(event, ToolCall) and not event.by_user and isinstance(earlier, ModelCall)
    return earlier.step if earlier and is_first_call else step


def _problem(steps: Sequence[Event], step: int) -> str:
    if steps[step].lane != ROOT_LANE:
        return f"Step {step} is a sub-agent's or a compaction's, and only the main conversation can be resumed."
    start = _start_of(steps, step)
    event = steps[start]
    if isinstance(event, ToolCall) and not event.by_user:
        return f"The model asked for step {step} together with an earlier call, so the log cannot end between them."
    if not (isinstance(event, ModelCall) or (isinstance(event, Message) and event.role == "user")):
        return f"Step {step} is not a prompt, a reply or a call of the model, so the log cannot end before it."
    if not any(isinstance(each, Message) and each.lane == ROOT_LANE for each in steps[:start]):
        return f"Before step {step} there is no conversation to go on with. `checkout` gives the files alone."
    if _has_busy_sub_agent(steps, start, step):
        return f"A sub-agent was still at work when step {step} began, and it cannot be resumed."
    return ""


def _has_busy_sub_agent(steps: Sequence[Event], start: int, step: int) -> bool:
    last = {each.lane: each for each in steps[:step]}
    for later in (each for each in steps[step:] if each.lane != ROOT_LANE):
        if (earlier := last.get(later.lane)) is None:
            if later.parent is not None and later.parent < steps[start].began:
                return True
        elif not (isinstance(earlier, ModelCall) and earlier.reply and not earlier.reply.tool_calls):
            return True
    return False
