"""Compares a replay's output with the recorded one, ignoring what differs in every run."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise

from agentrewind_cli.engine.matching.matcher import is_askable
from agentrewind_cli.engine.matching.shapes import TOOL_OUTPUT
from agentrewind_cli.engine.reading import read_reply
from agentrewind_cli.gateway.source import Source
from agentrewind_cli.installed import installed
from agentrewind_cli.patterns import lazy_pattern
from agentrewind_cli.session import jsonio
from agentrewind_cli.session.events import Event, ModelCall, ToolCall
from agentrewind_cli.session.meta import adoptions_of

_Blur = Callable[[str], tuple[str, list[str]]]
"""A function that removes one kind of noise. It returns the new text and the values that it removed."""

_MOST_LOOSE_LINES = 200
"""The most differing lines that are paired up. Each must be tried against each, which is slow."""
_CONTEXT = 80

_NUMBER = r"\d+(?:[.,]\d+)*(?:e-\d+)?"
_PHYSICAL = r"[kcm]?m|ft|mi|in|rad|deg|k?g|m?l|met(?:er|re)s|feet|miles|lit(?:er|re)s"
_DURATION = lazy_pattern(
    rf"(?i) {{0,12}}(?<![\w.,$€£#])(?:"
    rf"(?P<rate>{_NUMBER} ?(?!{_PHYSICAL}\b)[a-z]{{0,10}}(?:/s(?:ec)?| per second)\b)"
    rf"|(?P<clock>\d+:\d\d(?::\d\d)?(?:\.\d+)?)"
    rf"|(?:\d+ ?h ?)?(?:\d+ ?m(?:in)? ?)?(?P<number>{_NUMBER})"
    rf"(?: ?(?:(?P<fine>[nuµμm]s|msecs?|(?:milli|micro|nano)seconds?)|(?P<seconds>s|secs?|seconds?)"
    rf"|(?P<minutes>mins?|minutes?))\b)?)"
)
_MEASURED = lazy_pattern(
    r"(?i)(?<![a-z])(?:took|elapsed|latency|runtime|(?:done|finished|completed|passed|ran) .*(?:in|after))\b"
)
_TIMED = lazy_pattern(r"(?i)(?:duration|time|taken|spent|waited)(?![a-z])|[(\[] *$")
_NAMED_WITH_UNIT = lazy_pattern(r"(?:_(?:[num]?s|secs?|seconds)|[a-z](?:Ms|Seconds)|\(m?s\)|\b(?:ms|seconds))\W{1,4}$")
_NAMED = lazy_pattern(r"(?i)(?:took|elapsed|latency|duration|time|taken)\W{0,4}$")
_SETTING = lazy_pattern(
    r"(?i)(?:(?:timeout|limit|interval|ttl|budget|threshold|deadline|offset|position)\w*|\b(?:sl[ao]|target))"
    r"\W{0,4}(?:(?:of|is|to) *)?$|\b(?:starts|begins|ends|every|within)(?: at)? *$"
)
_WORD_NEXT = lazy_pattern(r" ?(?:%|[^\W\d]+(?![\w=:]))")
_TERMINAL_CODE = lazy_pattern(
    r"(?m)^[^\n]*\r(?=[^\r\n])"  # What a progress bar has drawn over.
    r"|\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b]*(?:\x07|\x1b\\)|\r(?=\n)"
)


def compare_output(stdout: bytes, source: Source) -> tuple[bool | None, dict[str, int]]:
    """Whether the output matches (None if none was recorded), and how many differences each rule allowed."""
    name = source.session.meta.stdout
    if name is None:
        return None, {}
    if (restored := source.blob(name) or b"") == stdout:
        return True, {}
    stored, served, live = (
        data.decode("utf-8", "surrogateescape") for data in (source.session.blob(name), restored, stdout)
    )
    if _is_same(stored, live, source):
        return True, {"masked values or secrets in the output": 1}
    forgiven: dict[str, int] = {}
    for rule, blur in _rules(source).items():
        stored, (served, old), (live, new) = blur(stored)[0], blur(served), blur(live)
        if count := max((Counter(old) - Counter(new)).total(), (Counter(new) - Counter(old)).total(), old != new):
            forgiven[rule] = int(count)
        if served == live or _is_same(stored, live, source):
            return True, forgiven
    was_concurrent = _calls_overlapped(source.events) or _tools_may_have_overlapped(source.events)
    if was_concurrent and (moved := _moved_lines(served, live, source)):
        return True, forgiven | {"line order": moved}
    if source.preset and source.is_coding_agent and source.has_file_check:
        return None, {}  # Such an agent prints its tools' output in a form of its own, and its work is in the files.
    return False, {}


def _rules(source: Source) -> dict[str, _Blur]:
    rules: dict[str, _Blur] = {"terminal codes": _without_codes}
    # A promoted case asks the user to change a prompt or a model, which the program may print.
    if texts := {text for each in adoptions_of(source.session.meta) for text in (each.old, each.new) if text}:
        rules["adopted change"] = _without_texts(texts)
    if pairs := source.matcher.outputs.differing:
        rules[TOOL_OUTPUT] = _without_texts(output.text.strip() for pair in pairs for output in pair[:2])
    return rules | {"durations": _without_durations}


def _without_texts(texts: Iterable[str]) -> _Blur:
    pattern = re.compile("|".join(map(re.escape, sorted(set(filter(None, texts)), key=len, reverse=True))) or "(?!)")
    return lambda text: (pattern.sub("<changed>", text), pattern.findall(text))


def _without_codes(text: str) -> tuple[str, list[str]]:
    """Colours depend on the terminal, and on variables such as TERM and CI."""
    return _TERMINAL_CODE.sub("", text), _TERMINAL_CODE.findall(text)


def _without_durations(text: str) -> tuple[str, list[str]]:
    values = []

    def blur(found: re.Match[str]) -> str:
        if not _is_duration(found):
            return found[0]
        values.append(found[0])
        return "<duration>"

    return _DURATION.sub(blur, text), values


def _is_duration(found: re.Match[str]) -> bool:
    """Whether the number was surely measured. `wait 30 seconds` and `3 days` are results, not durations."""
    before = found.string[max(0, found.start() - _CONTEXT) : found.start()].rpartition("\n")[2] + " "
    if _SETTING.search(before):
        return False
    has_fraction = not (found["clock"] or found["number"] or "").replace(":", "").isdecimal()
    if found["rate"] or found["fine"] or (found["seconds"] and has_fraction):
        return True
    if found["seconds"]:
        return bool(_MEASURED.search(before) or _TIMED.search(before))
    if found["clock"] or found["minutes"]:
        return bool(_MEASURED.search(before)) or (has_fraction and (found["clock"] or "").startswith("0:"))
    if _NAMED_WITH_UNIT.search(before):
        return has_fraction or bool(_MEASURED.search(before.replace("_", " ")) or _TIMED.search(before))
    return has_fraction and bool(_NAMED.search(before)) and not _WORD_NEXT.match(found.string, found.end())


def _is_same(recorded: str, live: str, source: Source) -> bool:
    """Whether two texts are equal, apart from secrets and masked values."""
    reducer = source.matcher.shapes.reducer(None)
    parts = (reducer.part(jsonio.dumps(text), frozenset()) for text in (recorded, live))
    return source.matcher.unifier.parts(*parts) is not None


def _calls_overlapped(events: Sequence[Event]) -> bool:
    """A call inside a wrapped tool does not overlap that tool."""
    siblings: dict[int | None, list[Event]] = {}
    for event in filter(is_askable, events):
        siblings.setdefault(event.parent, []).append(event)
    return any(later.began < earlier.ended for group in siblings.values() for earlier, later in pairwise(group))


def _tools_may_have_overlapped(events: Sequence[Event]) -> bool:
    """Whether an answer asked for several tools at once, and the recording does not show when one of them ran."""
    wrapped = {event.name for event in events if isinstance(event, ToolCall)}
    replies = (read_reply(event, installed()) for event in events if isinstance(event, ModelCall))
    batches = (reply.tool_calls for reply in replies if reply and len(reply.tool_calls) > 1)
    return any(request.name not in wrapped for batch in batches for request in batch)


def _moved_lines(recorded: str, live: str, source: Source) -> int:
    """How many lines are in another position. Zero unless both texts have the same lines."""
    old, new = recorded.split("\n"), live.split("\n")
    missing, extra = (list((Counter(one) - Counter(other)).elements()) for one, other in ((old, new), (new, old)))
    if len(old) != len(new) or len(missing) > _MOST_LOOSE_LINES:
        return 0
    for line in missing:
        twin = next((other for other in extra if _is_same(line, other, source)), None)
        if twin is None:
            return 0
        extra.remove(twin)
        old[old.index(line)] = twin
    return sum(one != other for one, other in zip(old, new, strict=True)) or 1
