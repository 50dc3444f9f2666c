"""Splits Aider's Markdown history into what the user typed, what Aider noted and what the model replied."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal

from agentrewind.plugin import read_lines

Speaker = Literal["user", "aider", "model"]

START = re.compile(rb"# aider chat started at (\d{4}-\d\d-\d\d \d\d:\d\d:\d\d)\s*$", re.MULTILINE)
_FENCE = re.compile(r"\s*(`{3,})")
_ENDS_A_REPLY = ("> Tokens: ", "> Applied edit to ", "> ^C", "#### ")
HARD_BREAK = "  "


def session_lines(path: Path, start: int, skipped: Counter[str]) -> Iterator[str]:
    """Returns the lines from the byte after one session's heading to the next heading."""
    for line in read_lines(path, skipped, blank=True, start=start):
        if START.match(line):
            return
        yield line.decode("utf-8", "replace").removesuffix("\n").removesuffix("\r")


def is_prompt(line: str) -> bool:
    return line.startswith("#### ") or line == "####"


def is_notice(line: str) -> bool:
    return line.startswith("> ") or line == ">"


def passages(lines: Iterable[str], has_prompt: bool) -> Iterator[tuple[Speaker, str]]:
    """Yields one whole prompt, notice or reply at a time. `has_prompt` says that the lines may begin in a reply."""
    speaker: Speaker = "aider"
    held: list[str] = []
    for next_speaker, line, is_start in _attributed(lines, has_prompt):
        if held and (is_start or next_speaker != speaker):
            yield speaker, "\n".join(held).strip("\n")
            held = []
        speaker = next_speaker
        held.append(line)
    if held:
        yield speaker, "\n".join(held).strip("\n")


def _attributed(lines: Iterable[str], has_prompt: bool) -> Iterator[tuple[Speaker, str, bool]]:
    """Yields each line's speaker and text, and whether the line starts a passage.

    A reply is not escaped, so its headings and quotations look like prompts and notices. A real prompt or notice
    follows a blank line or another one, outside any fence. It also ends in two spaces.
    """
    previous: Speaker | None = "aider"  # This is None after a blank line.
    is_continued = False
    fence = ""
    for line in lines:
        is_closed = line.endswith(HARD_BREAK)
        may_start = previous != "model" and (not fence or line.startswith(_ENDS_A_REPLY))
        if is_continued and not (is_closed and line.startswith(("> ", "#### "))):
            yield "aider", line.removesuffix(HARD_BREAK), False
            is_continued = not is_closed
        elif may_start and is_closed and is_prompt(line):
            yield "user", line[5:].removesuffix(HARD_BREAK), previous != "user"
            previous = "user"
            fence = ""
            has_prompt = True
            is_continued = False
        elif may_start and is_notice(line) and (is_closed or previous or not has_prompt):
            yield "aider", line[2:].removesuffix(HARD_BREAK), True
            previous = "aider"
            fence = ""
            is_continued = not is_closed
        else:
            yield "model" if has_prompt else "aider", line, False
            previous = "model" if line.strip() and has_prompt else None
            fence = _fence_after(line, fence)


def _fence_after(line: str, fence: str) -> str:
    found = _FENCE.match(line)
    if not found:
        return fence
    if not fence:
        return found[1]
    return "" if line.strip().startswith(fence) and not line.strip("` ") else fence
