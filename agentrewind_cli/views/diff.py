"""Differences between two prompts or two sessions."""

import sys
from collections.abc import Iterator

from agentrewind_cli.analysis.diff.prompts import PromptDiff
from agentrewind_cli.analysis.diff.sessions import SessionDiff
from agentrewind_cli.analysis.entries import as_text
from agentrewind_cli.engine.differences import word_edits
from agentrewind_cli.views.details import print_message
from agentrewind_cli.views.terminal import Span, count_of, cut_after, one_line, print_styled, say, word_diff

_MARKS = {"added": ("+", "green"), "removed": ("-", "red"), "changed": ("~", "yellow"), "moved": (">", "cyan")}
_FILE_CHANGES = {"added": "added", "deleted": "removed", "modified": "changed"}
_CONTEXT = 40
_LONGEST_EDIT = 200
_MOST_EDITS = 8


def print_prompt_diff(diff: PromptDiff) -> None:
    amount = f"{'about ' if diff.token_delta_is_estimate else ''}{diff.token_delta:+} input tokens"
    print_styled((f"Step {diff.from_step} to step {diff.to_step}", "bold"), f": {amount}")
    for setting in diff.changed:
        print_styled((f"~ {setting.name}: ", "yellow"), *_edits(as_text(setting.before), as_text(setting.after)))
    removed, added = list(diff.removed), list(diff.added)
    while removed and added and removed[0].role == added[0].role and removed[0].content != added[0].content:
        old, new = removed.pop(0), added.pop(0)
        print_styled((f"~ {old.role}: ", "yellow"), *_edits(old.content, new.content))
    for message in removed:
        print_message("-", message, "bold red")
    for message in added:
        print_message("+", message, "bold green")
    if not diff.differs:
        print("The prompts are the same.")


def print_session_diff(diff: SessionDiff) -> None:
    for change in diff.changes:
        mark, style = _MARKS[change.change]
        steps = dict.fromkeys(str(step) for step in (change.a, change.b) if step is not None)
        heading = f"{mark} step {' -> '.join(steps)} {change.change}: {change.kind} {one_line(change.name, 60)}"
        print_styled((heading.rstrip(), f"bold {style}"))
        if change.summary:
            print_styled("    ", one_line(change.summary, _LONGEST_EDIT))
        for difference in change.differences:
            print_styled((f"    {difference.field}: ", "dim"), *_edits(difference.before, difference.after))
    for file in diff.files or ():
        mark, style = _MARKS[_FILE_CHANGES[file.status]]
        counts = "binary" if file.added is None else f"+{file.added} -{file.removed}"
        print_styled((f"{mark} file {one_line(file.path)} {file.status}", f"bold {style}"), (f" ({counts})", "dim"))
    totals = [f"{count_of(diff.unchanged, 'step')} the same"]
    totals += [f"{count} {name}" for name in _MARKS if (count := sum(each.change == name for each in diff.changes))]
    totals += [f"{count_of(len(diff.files), 'file')} different"] if diff.files else []
    totals += [f"{diff.token_delta:+} tokens"] if diff.token_delta else []
    print_styled((f"{diff.a.id} to {diff.b.id}", "bold"), f": {', '.join(totals)}.")
    sys.stdout.flush()
    for failure in diff.failures:
        say(f"Failed: {failure}.")


def _edits(before: str, after: str) -> Iterator[Span]:
    """A word diff on one line."""
    edits = word_edits(before, after)
    spans = word_diff(edits[: 2 * _MOST_EDITS], context=_CONTEXT, shorten=lambda text: cut_after(text, _LONGEST_EDIT))
    yield from ((text.replace("\n", "\\n"), style) for text, style in spans)
    if len(edits) > 2 * _MOST_EDITS:
        yield " ... (--json has the rest)", "dim"
