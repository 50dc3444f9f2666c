"""The drift report: the first difference in a few lines, and the command to type next."""

import json
import os
import sys
from typing import Any

from agentrewind_cli.engine.align import word_edits
from agentrewind_cli.engine.differences import Difference
from agentrewind_cli.engine.drift import Drift
from agentrewind_cli.views.suggestions import suggested, was_typed
from agentrewind_cli.views.terminal import one_line, plain

_DIFFERENCES_SHOWN = 4
_EDITS_SHOWN = 3
_OTHERS_SHOWN = 5
_CONTEXT = 36
_LONGEST_EDIT = 160
_RED, _GREEN = 31, 32


def drift_report(
    drifts: list[Drift], session: str, *, in_full: bool = False, colour: bool = False, remedy: str = ""
) -> list[str]:
    """Only the first drift is explained, unless `in_full`: later ones usually follow from it.

    `remedy` is what to do about a change that is meant, where the session is not replayed by a command.
    """
    explained = drifts if in_full else drifts[:1]
    lines = [line for drift in explained for line in drift_lines(drift, colour=colour)]
    others = drifts[len(explained) :]
    lines += [f"Then {_headline(drift)}" for drift in others[:_OTHERS_SHOWN]]
    if len(others) > _OTHERS_SHOWN:
        lines.append(f"And {len(others) - _OTHERS_SHOWN} more; --report FILE lists them.")
    if remedy and drifts[0].kind != "network":
        noise = [f"Next: this looks like noise:  {plain(drifts[0].suggestion)}"] if drifts[0].suggestion else []
        return [*lines, *noise, f"{'      or' if noise else 'Next:'} if the change is meant, {plain(remedy)}"]
    return lines + _next_steps(drifts[0], session)


def drift_lines(drift: Drift, *, colour: bool = False) -> list[str]:
    headline = _headline(drift)
    lines = [headline[0].upper() + headline[1:]]
    for difference in drift.differences[:_DIFFERENCES_SHOWN]:
        lines.append(f"  {one_line(difference.path, 120)}")
        lines += [f"    {line}" for line in _difference_lines(difference, colour)]
    if (hidden := len(drift.differences) - _DIFFERENCES_SHOWN) > 0:
        lines.append(f"  {hidden} more field{'s differ' if hidden > 1 else ' differs'}; --report FILE has them all.")
    return lines


def stderr_takes_colour() -> bool:
    return sys.stderr.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def _headline(drift: Drift) -> str:
    step = "" if drift.step is None else f" at step {drift.step}"
    site = f" (site {one_line(drift.site, 60)})" if drift.site else ""
    return f"drift{step}{site}: {one_line(drift.message, 300)}"


def _next_steps(drift: Drift, session: str) -> list[str]:
    if drift.kind == "network":
        return ["Next: have the program read its base URL from the environment, or record it with --intercept HOST."]
    if drift.kind != "mismatch":
        return [f"Next: see what was recorded:  {plain(suggested('inspect', session))}"]
    # A replay cannot choose a provider, and would send the calls where the user did not want them.
    if was_typed("--provider", "--base-url", "--base-url-env", "--api-key-env") and drift.step is not None:
        go_live = plain(suggested("fork", session, "--step", str(drift.step)))
    else:
        go_live = plain(suggested("replay", session, "--drift", "passthrough"))
    if drift.suggestion:
        return [f"Next: this looks like noise:  {plain(drift.suggestion)}", f"      or go live from there:  {go_live}"]
    return [f"Next: if the change is meant, record again, or go live from there:  {go_live}"]


def _difference_lines(difference: Difference, colour: bool) -> list[str]:
    old, new = difference.recorded, difference.live
    if difference.change != "changed" or not (isinstance(old, str) and isinstance(new, str)):
        old, new = (_source(old) * (difference.change != "added"), _source(new) * (difference.change != "removed"))
        return [_edit(old, new, colour)]
    edits = word_edits(old, new)
    changed = [index for index, (before, after) in enumerate(edits) if before != after]
    if not changed:
        return [f"{_escaped(_shortened(old))} (another secret)"]
    lines = [_in_context(edits, index, colour, numbered="\n" in old) for index in changed[:_EDITS_SHOWN]]
    hidden = len(changed) - _EDITS_SHOWN
    lines[-1] += f"  (and {hidden} more)" * (hidden > 0)
    return lines


def _in_context(edits: list[tuple[str, str]], index: int, colour: bool, *, numbered: bool) -> str:
    before = "".join(new for _, new in edits[:index])
    left = before.rpartition("\n")[2]
    right = "".join(new for _, new in edits[index + 1 : index + 20]).partition("\n")[0]
    left = "..." + left[-_CONTEXT:] if len(left) > _CONTEXT else left
    right = right[:_CONTEXT] + "..." if len(right) > _CONTEXT else right
    line_number = before.count("\n") + 1
    return f"line {line_number}: " * numbered + _escaped(left) + _edit(*edits[index], colour) + _escaped(right)


def _edit(old: str, new: str, colour: bool) -> str:
    """As `git diff --word-diff` writes it: [-recorded-]{+live+}."""
    sides = ((old, "[-", "-]", _RED), (new, "{+", "+}", _GREEN))
    marked = ((f"{start}{_escaped(_shortened(text))}{end}", code) for text, start, end, code in sides if text)
    return "".join(f"\x1b[{code}m{text}\x1b[0m" if colour else text for text, code in marked)


def _source(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _shortened(text: str) -> str:
    if len(text) <= _LONGEST_EDIT:
        return text
    return f"{text[:100]} ...{len(text) - 140} characters... {text[-40:]}"


def _escaped(text: str) -> str:
    return plain(text.replace("\r", "\\r").replace("\n", "\\n").replace("\t", "\\t"))
