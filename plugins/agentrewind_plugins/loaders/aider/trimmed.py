"""Puts back the two spaces that end Aider's prompts and notices, in a history whose lines an editor has trimmed.

The blank lines still tell most of it. Aider writes one before each prompt, and one before and after each reply.
"""

import re
from collections import Counter
from itertools import pairwise, takewhile

from agentrewind_plugins.loaders.aider.history import HARD_BREAK, is_notice, is_prompt

_AFTER_A_REPLY = re.compile(
    r"> (?:Tokens: \d|\d+ prompt tokens|Applied edit to |Did not apply edit|\^C|litellm\.|The LLM did not conform"
    r"|Committing |Creating empty file |Model \S+ has hit a token limit|.*\? (?:\(Y\)es/.*|\[[yn]\] ?\w*|[yn]\w{0,2})$)"
)
_REPORT = re.compile(r"> # \d+ SEARCH/REPLACE blocks? failed")
_REPORT_ENDS = ("The SEARCH section must exactly match", "Just reply with fixed versions")
_GUESSED = "heading or quotation that was read as part of a reply, a guess because trailing spaces were trimmed"


def with_breaks(lines: list[str], has_prompt: bool, skipped: Counter[str]) -> list[str]:
    """`has_prompt` says that the lines may begin in a reply."""
    bare = [line.rstrip() for line in lines]
    # A formatter that joins blank lines leaves no way to tell a prompt from a heading.
    has_blanks = ("", "") in pairwise(bare) or any(line.startswith("> Tokens: ") for line in bare)
    ends = set[int]()
    is_in_reply = False
    position = 0
    while position < len(bare):
        line, last = bare[position], position
        may_start = not is_in_reply or not bare[position - 1]
        if (
            may_start
            and is_prompt(line)
            and (position - 1 in ends or _is_typed(bare, position, is_in_reply and has_blanks))
        ):
            ends.add(position)
            has_prompt = True
            is_in_reply = False
        elif may_start and is_notice(line) and (not is_in_reply or _ends_a_reply(bare, position)):
            ends.add(last := _end_of_notice(bare, position))
            is_in_reply = False
        elif line and has_prompt:
            skipped.update([_GUESSED] if may_start and (is_prompt(line) or is_notice(line)) else [])
            is_in_reply = True
        position = last + 1
    return [bare[position] + HARD_BREAK if position in ends else line for position, line in enumerate(lines)]


def _paragraph(lines: list[str], start: int) -> list[str]:
    return list(takewhile(bool, (lines[position] for position in range(start, len(lines)))))


def _is_typed(lines: list[str], position: int, needs_two_blanks: bool) -> bool:
    following = next((line for line in _paragraph(lines, position) if not is_prompt(line)), "")
    return (not following or is_notice(following)) and not (needs_two_blanks and lines[position - 2])


def _ends_a_reply(lines: list[str], position: int) -> bool:
    paragraph = _paragraph(lines, position)
    return any(map(_AFTER_A_REPLY.match, paragraph)) or position + len(paragraph) == len(lines)


def _end_of_notice(lines: list[str], start: int) -> int:
    """Only the first line of a notice is quoted. A list of commands and a report on edits may hold blank lines."""
    last = end = start
    is_report = bool(_REPORT.match(lines[start]))
    for position in range(start + 1, len(lines)):
        line = lines[position]
        if is_notice(line):
            return position - 1 if line.startswith("> Run shell command") and lines[position - 1] else end
        if is_prompt(line):
            break
        if (line and position == last + 1) or (is_report and line.startswith(_REPORT_ENDS)):
            last = end = position
    return end
