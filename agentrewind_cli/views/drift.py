"""The drift report: the first difference in a few lines, and the command to type next."""

import json
import shlex
from collections.abc import Iterator, Sequence

from agentrewind_cli.engine.differences import Difference, word_edits
from agentrewind_cli.engine.drift import Drift
from agentrewind_cli.views.suggestions import suggested, was_typed
from agentrewind_cli.views.terminal import Span, cut_after, one_line, plain, print_styled, word_diff

_DIFFERENCES_SHOWN = 4
_EDITS_SHOWN = 3
_OTHERS_SHOWN = 5
_CONTEXT = 36
_LONGEST_EDIT = 160


_Line = list[Span]


def drift_lines(drift: Drift) -> list[str]:
    return list(map(_unstyled, _explanation(drift)))


def print_drift(drift: Drift, *, stderr: bool = True) -> None:
    for line in _explanation(drift):
        print_styled(*line, stderr=stderr)


def drift_report(drifts: Sequence[Drift], session: str, *, in_full: bool = False, remedy: str = "") -> list[str]:
    """`remedy` says what to do if the change is intended. It is for a session that no command line replays."""
    return list(map(_unstyled, _report(drifts, session, in_full, remedy)))


def print_drift_report(drifts: Sequence[Drift], session: str, *, in_full: bool = False) -> None:
    for line in _report(drifts, session, in_full):
        print_styled(*line, stderr=True)


def _unstyled(line: _Line) -> str:
    return "".join(text for text, _ in line)


def _report(drifts: Sequence[Drift], session: str, in_full: bool, remedy: str = "") -> Iterator[_Line]:
    """Unless `in_full`, only the first drift is explained, because it usually causes the later ones."""
    explained = drifts if in_full else drifts[:1]
    for drift in explained:
        yield from _explanation(drift)
    others = drifts[len(explained) :]
    lines = [f"Then drift{_headline(drift)}" for drift in others[:_OTHERS_SHOWN]]
    if len(others) > _OTHERS_SHOWN:
        lines.append(f"And {len(others) - _OTHERS_SHOWN} more; --report FILE lists them.")
    yield from ([(plain(line), "")] for line in lines + _next_steps(drifts[0], session, remedy))


def _explanation(drift: Drift) -> Iterator[_Line]:
    yield [(f"Drift{_headline(drift)}", "")]
    if drift.kind == "effect":  # Its message names the files, and their differences are only hashes.
        return
    for difference in drift.differences[:_DIFFERENCES_SHOWN]:
        yield [(f"  {one_line(difference.path, 120)}", "")]
        for line in _difference_lines(difference):
            yield [("    ", ""), *((_escaped(text), style) for text, style in line)]
    if (hidden := len(drift.differences) - _DIFFERENCES_SHOWN) > 0:
        yield [(f"  {hidden} more field{'s differ' if hidden > 1 else ' differs'}; --report FILE has them all.", "")]


def _headline(drift: Drift) -> str:
    step = "" if drift.step is None else f" at step {drift.step}"
    site = f" (site {one_line(drift.site, 60)})" if drift.site else ""
    return f"{step}{site}: {one_line(drift.message, 800)}"


def _next_steps(drift: Drift, session: str, remedy: str) -> list[str]:
    if drift.kind == "network":
        return ["Next: have the program read its base URL from the environment, or record it with --intercept HOST."]
    if drift.kind == "effect" and not remedy:
        step = str(drift.step)
        ignore = ["      or have git ignore a file that differs in every run."] if drift.differences else []
        return [
            f"Next: see what that step did:  {suggested('inspect', session, '--from', step, '--to', step)}",
            *ignore,
        ]
    noise = [f"Next: this looks like noise:  {drift.suggestion}"] if drift.suggestion else []
    if drift.tools and not noise:
        flags = shlex.join(word for name in drift.tools for word in ("--tool", name))
        noise = [f"Next: if only the tool's output differs in every run:  agentrewind ignore {flags}"]
    if remedy:
        return [*noise, f"{'      or' if noise else 'Next:'} if you meant the change, {remedy}"]
    if drift.kind != "mismatch":
        return [f"Next: see what was recorded:  {suggested('inspect', session)}"]
    # A replay cannot choose a provider, so it would send the calls where the user did not want them.
    if was_typed("--provider", "--base-url", "--base-url-env", "--api-key-env") and drift.step is not None:
        go_live = suggested("fork", session, "--step", str(drift.step))
    else:
        go_live = suggested("replay", session, "--drift", "passthrough")
    if noise:
        return [*noise, f"      or go live from that step:  {go_live}"]
    return [f"Next: if you meant the change, record again, or go live from that step:  {go_live}"]


def _difference_lines(difference: Difference) -> list[_Line]:
    old, new = difference.recorded, difference.live
    if difference.change != "changed" or not (isinstance(old, str) and isinstance(new, str)):
        old = "" if difference.change == "added" else json.dumps(old, ensure_ascii=False)
        new = "" if difference.change == "removed" else json.dumps(new, ensure_ascii=False)
        return [_edit(old, new)]
    edits = word_edits(old, new)
    changed = [index for index, (before, after) in enumerate(edits) if before != after]
    if not changed:
        return [[(f"{_shortened(old)} (another secret)", "")]]
    lines = [_in_context(edits, index, numbered="\n" in old) for index in changed[:_EDITS_SHOWN]]
    if len(changed) > _EDITS_SHOWN:
        lines[-1].append((f"  (and {len(changed) - _EDITS_SHOWN} more)", ""))
    return lines


def _in_context(edits: list[tuple[str, str]], index: int, *, numbered: bool) -> _Line:
    before = "".join(new for _, new in edits[:index])
    left = before.rpartition("\n")[2]
    left = "..." + left[-_CONTEXT:] if len(left) > _CONTEXT else left
    right = "".join(new for _, new in edits[index + 1 : index + 20]).partition("\n")[0]
    number = before.count("\n") + 1
    lead = f"line {number}: " if numbered else ""
    return [(lead + left, ""), *_edit(*edits[index]), (cut_after(right, _CONTEXT), "")]


def _edit(old: str, new: str) -> _Line:
    return list(word_diff([(old, new)], context=_CONTEXT, shorten=_shortened))


def _shortened(text: str) -> str:
    if len(text) <= _LONGEST_EDIT:
        return text
    return f"{text[:100]} ...{len(text) - 140} characters... {text[-40:]}"


def _escaped(text: str) -> str:
    return plain(text.replace("\r", "\\r").replace("\n", "\\n").replace("\t", "\\t"))
