"""Turns a rollout's calls into those of a program that has adopted its candidates."""

from collections.abc import Sequence

from msgspec.structs import replace

from agentrewind_cli.engine.fork_changes import ForkChange, changed_request, system_of
from agentrewind_cli.engine.interfaces import Codec
from agentrewind_cli.installed import installed
from agentrewind_cli.session.adoption import Adoption
from agentrewind_cli.session.events import Event, ModelCall, Request


def adopted(events: Sequence[Event], changes: Sequence[ForkChange]) -> tuple[list[Event], list[Adoption]]:
    """Each changed call then answers only the changed request. Calls before the first change still answer both."""
    result: list[Event] = []
    found: dict[tuple[str, str], Adoption] = {}
    for event in events:
        if (
            isinstance(event, ModelCall)
            and event.request
            and (codec := installed().codec_for(event.request))
            and (request := _adopted_request(event, codec, changes))
        ):
            old, new = codec.read_request(event.request), codec.read_request(request)
            texts = {"system prompt": (system_of(old), system_of(new)), "model": (old.model, new.model)}
            for what, (before, after) in texts.items():
                if before != after:
                    found.setdefault((what, after), Adoption(step=event.step, what=what, old=before, new=after))
            event = replace(event, request=request, override=None if event.override == request else event.override)
        result.append(event)
    return result, list(found.values())


def _adopted_request(call: ModelCall, codec: Codec, changes: Sequence[ForkChange]) -> Request | None:
    if call.override and not any(change.tool_results for change in changes):
        return call.override
    # A deeper rollout replays the calls of its earlier candidates, and so has no override for them.
    if call.override or any(call.step < change.step for change in changes):
        # No program can adopt an edited tool result.
        so_far = [replace(change, tool_results={}) for change in changes if call.override or change.step <= call.step]
        return changed_request(call, codec, so_far)
    return None
