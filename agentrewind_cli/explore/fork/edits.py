"""Makes sure that `--append-system`, `--replace` and `--say` take effect, if possible before a token is spent."""

from collections.abc import Collection, Iterator, Sequence

from msgspec.structs import replace

from agentrewind_cli.engine.fork_changes import APPEND_SYSTEM, SAY, ForkChange, changed_request, replace_flag
from agentrewind_cli.engine.interfaces import Codec, Overrides
from agentrewind_cli.engine.matching.bindings import Bindings
from agentrewind_cli.errors import RewindError
from agentrewind_cli.explore.fork import live
from agentrewind_cli.explore.fork.options import ForkOptions
from agentrewind_cli.installed import installed
from agentrewind_cli.session.events import ModelCall, Request


def check_edits(
    changes: Sequence[ForkChange],
    calls: Sequence[ModelCall],
    bindings: Bindings,
    options: ForkOptions,
    *,
    at_checkpoint: bool,
) -> None:
    """Tries the last change on the recorded `calls` that the fork will send live. The first of them is its step."""
    own = changes[-1]
    if not own.edit_flags:
        return
    _check_texts(own)
    if not calls:
        raise RewindError(
            f"{own.edit_flags[0]} needs a model call, and none follows the step.", "Choose an earlier one."
        )
    if own.say is not None and calls[0].step != own.step and not at_checkpoint:
        raise RewindError(f"--say needs a model call, and step {own.step} is not one.", f"Use --step {calls[0].step}.")
    answers = f"{options.reply.text if options.reply else ''}\n{options.tool_result or ''}"
    applied = {replace_flag(old) for old, _ in own.replacements if old in answers}
    tried: set[str] = set()
    for call, codec in _with_requests(calls, bindings, options):
        is_first, missing = not tried, set(own.edit_flags) - applied
        if (codec.name in tried and not missing) or not (is_first or own.reaches(call, codec)):
            continue
        tried.add(codec.name)
        here: set[str] = set()
        changed_request(call, codec, changes, {own.step: call} if is_first else {}, here)
        assert call.request
        if flag := _ignored(own, here, codec, call.request, is_step=is_first):
            problem = f"The codec {codec.name!r} cannot apply {flag} to the request at step {call.step}."
            raise RewindError(problem, "Leave it out, or ask the plugin's author to support that override.")
        applied |= here
    if problem := without_effect(own, applied, "no request from the step on"):
        raise RewindError(problem, f"`agentrewind context --step {calls[0].step}` shows what the model was sent.")


def without_effect(change: ForkChange, applied: Collection[str], where: str = "no live request") -> str:
    """Returns a sentence about the first edit that changed nothing, if there is one."""
    for old, _ in change.replacements:
        if replace_flag(old) not in applied:
            return f"--replace has no effect, because {old!r} is in {where}."
    return next(
        (f"{flag} has no effect, because it reached {where}." for flag in change.edit_flags if flag not in applied), ""
    )


def _check_texts(change: ForkChange) -> None:
    for flag, text in ((APPEND_SYSTEM, change.append_system), (SAY, change.say)):
        if text is not None and not text.strip():
            raise RewindError(f"{flag} has no text.", "Give one, or leave it out.")
    for old, new in change.replacements:
        if old in ("", new):
            raise RewindError("--replace needs an OLD that is not empty and differs from NEW.", "Give two such texts.")


def _with_requests(
    calls: Sequence[ModelCall], bindings: Bindings, options: ForkOptions
) -> Iterator[tuple[ModelCall, Codec]]:
    for call in calls:
        if call.request or call is calls[0]:
            request = live.request_of(call, bindings, options.live)
            if codec := installed().codec_for(request):
                yield replace(call, request=request), codec


def _ignored(own: ForkChange, applied: Collection[str], codec: Codec, request: Request, *, is_step: bool) -> str:
    """Returns a flag that the codec has not applied. An older plugin does not know these overrides."""
    if own.append_system is not None and APPEND_SYSTEM not in applied:
        return APPEND_SYSTEM
    if own.say is not None and is_step and SAY not in applied:
        return SAY
    if any(replace_flag(old) not in applied for old, _ in own.replacements):
        # OLD may just be missing. Any codec that replaces text can replace the start of a message.
        start = next((each.content[0] for each in codec.read_request(request).messages if each.content), "")
        if start and codec.override(request, Overrides(replacements=((start, start * 2),))) == request:
            return "--replace"
    return ""
