"""Locates secrets in raw text, also behind JSON escapes and when they are spread over a stream's deltas.

A match never reaches outside a JSON string, so the document is still valid when the match is replaced.
"""

import re
from bisect import bisect_left, bisect_right, insort
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple

from agentrewind_cli.engine.redaction.spans import SecretSpan, SpanFinder
from agentrewind_cli.patterns import lazy_pattern
from agentrewind_cli.session import jsonio

FRAME_BREAK = "\n\x1e\n"

_CONTENT = r'[^"\\\n]*+(?:\\.[^"\\\n]*+)*+'
_OTHER_FIELD = r'"\w+"\s*:\s*(?:"[^"\n]{0,40}"|\w+)\s*,\s*'
_TO_VALUE = lazy_pattern(
    rf'"(?:\s*:\s*(?:\[\s*|\{{"\$bytes":\[)?|\s*(?::\s*\{{|,)\s*(?:{_OTHER_FIELD}){{0,2}}?"\w*[Vv]alue"\s*:\s*)"'
)
"""Matches from the end of a name to the start of its value, in `"X": "y"` and in `{"name": "X", "value": "y"}`."""
_NAME_LAST = ('"name":"', '"name": "')
_VALUE_BEFORE = lazy_pattern(r'"value": ?"([^"\n]+)",\s*"name": ?"\Z')
_OLD_TEXT = lazy_pattern(r'"old\w*": ?"\Z')
_TO_NEW = lazy_pattern(r'",\s*"new\w*": ?"')
_TO_NEXT_ITEM = lazy_pattern(r'"\s*,\s*"(?=[^"\n]*"\s*[,\]])')
_LONGEST_NAME = 100
_NEVER_A_DELTA = "id|model|object|role|type|obfuscation|system_fingerprint|service_tier|item_id|provider|modelVersion"
"""These keys repeat one value in each frame of a stream. The strings under any other key are joined."""
_DELTA = lazy_pattern(rf'"(?!(?:{_NEVER_A_DELTA})")([\w$]+)":\s*\[?"({_CONTENT})')
_CHANNEL = lazy_pattern(r'ndex":\s*([1-9]\d*)|"type":\s*"(response\.[\w.]+)')
"""Finds what separates the parallel texts in a stream: an index above 0, or the type of an event."""
_PLAIN_LINE = lazy_pattern(r'\n(?:data: ?)?+(?!\s{0,200}+(?:[\[\]{}",]|$)|event:|\x1e)([^\r\n]+)', re.MULTILINE)
_ESCAPE = lazy_pattern(r'\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}|\\u[0-9a-fA-F]{4}|\\["\\/bfnrt]')
_JSON_START = lazy_pattern(r'\s*[\[{"]')
_COLOUR = lazy_pattern(r"(\x1b\[[\d;]{0,30}[mK])")
_QUOTE = lazy_pattern('"')
_LINE_BREAK = "\x1e----"
"""This is put between lines that did not follow each other, so that no match joins them."""
_NESTING = 3

Extent = tuple[int, int]


class SecretHit(NamedTuple):
    value: str
    rule: str
    fragments: list[Extent]
    in_json: bool


def in_document(text: str, finder: SpanFinder, name: str = "") -> list[SecretHit]:
    """Finds the secrets in a JSON document or in any other text."""
    if not _JSON_START.match(text):
        return in_plain(text, finder, name)
    clues = finder.clues(text)
    if clues == [] and (not name or finder.clues(name) == []):
        return []
    if jsonio.try_loads(text) is None:
        return in_plain(text, finder, name)
    return _without_overlaps(list(_in_strings(text, clues, finder, name)))


def in_plain(text: str, finder: SpanFinder, name: str = "") -> list[SecretHit]:
    return list(_in_run(text, [(0, len(text))], finder, name, in_json=False, has_clue=len(text) > _LONGEST_NAME))


def in_stream(frames: list[str], finder: SpanFinder, joined: Callable[[str], object] = len) -> list[SecretHit]:
    """Finds the secrets in the frames, joined by FRAME_BREAK. `joined` gets each text that a client would assemble."""
    text = FRAME_BREAK.join(frames)
    hits: list[SecretHit] = []
    for ranges in _channels(frames if _CHANNEL.search(text) else [text]):
        hits += _in_run(text, ranges, finder, "", in_json=True, joined=joined)
    if lines := [(line.start(1) - 1, line.end(1) - 1) for line in _PLAIN_LINE.finditer(f"\n{text}")]:
        hits += _in_run(text, lines, finder, "", in_json=False, joined=joined)
        hits += (hit for line in lines for hit in _in_run(text, [line], finder, "", in_json=False))
    hits += _in_strings(text, finder.clues(text), finder, "")
    return _without_overlaps(hits)


def rewrite(
    text: str, hits: list[SecretHit], replace: Callable[[SecretHit, int, str], str], keep: Callable[[str], str]
) -> str:
    """Replaces each fragment with `replace(hit, position in the hit, text)`, and the rest with `keep(text)`."""
    edits = [
        (start, end, replace(hit, position, text[start:end]))
        for hit in sorted(hits, key=lambda hit: hit.fragments[0])
        for position, (start, end) in enumerate(hit.fragments)
    ]
    parts: list[str] = []
    done = 0
    for start, end, replacement in sorted(edits):
        parts += (keep(text[done:start]), replacement)
        done = end
    return "".join(parts) + keep(text[done:])


def _channels(frames: list[str]) -> Iterator[list[Extent]]:
    """Yields the strings that a client would join: those under one key, for one choice, block or tool call."""
    channels: dict[object, list[Extent]] = {}
    offset = 0
    for frame in frames:
        channel = tuple(_CHANNEL.findall(frame))
        for delta in _DELTA.finditer(frame):
            start, end = delta.span(2)
            if end > start:
                channels.setdefault((delta[1], channel), []).append((offset + start, offset + end))
        offset += len(frame) + len(FRAME_BREAK)
    return iter(channels.values())


def _in_strings(text: str, clues: list[int] | None, finder: SpanFinder, name: str) -> Iterator[SecretHit]:
    """Searches only the JSON strings that hold a clue, and the values for which those strings are names."""
    if clues == [] and not name:
        return
    quotes = text.replace("\\\\", "  ").replace('\\"', "  ")  # Each quote that is left opens or closes a string.
    names: dict[Extent, str] = {}
    if name and text.lstrip().startswith('"'):
        names[_string_from(quotes, quotes.index('"') + 1)] = name
    for start, end in _strings_with(quotes, clues):
        names.setdefault((start, end), "")
        if end - start <= _LONGEST_NAME:
            link = _TO_VALUE.match(quotes, end) or (text.startswith("-", start) and _TO_NEXT_ITEM.match(quotes, end))
            if text.endswith(_NAME_LAST, 0, start) and (
                before := _VALUE_BEFORE.search(quotes, max(0, start - 300), start)
            ):
                names[before.span(1)] = text[start:end]
            if text.endswith('["', 0, start) and not link and (item := _TO_NEXT_ITEM.match(quotes, end)):
                names.setdefault(_string_from(quotes, item.end()), text[start:end] + ",")
            if link:
                names[value := _string_from(quotes, link.end())] = text[start:end]
                while "[" in link[0] and (item := _TO_NEXT_ITEM.match(quotes, value[1])):
                    names[value := _string_from(quotes, item.end())] = text[start:end]
    for (start, end), field in sorted(names.items()):
        if end > start:
            yield from (hits := list(_in_run(text, [(start, end)], finder, field, in_json=True, has_clue=True)))
            is_whole = bool(hits) and hits[0].fragments == [(start, end)]
            if is_whole and _OLD_TEXT.search(text, max(0, start - 20), start) and (link := _TO_NEW.match(quotes, end)):
                # If an edit replaces a secret, the new text is a secret too.
                yield from _in_run(text, [_string_from(quotes, link.end())], finder, "password", in_json=True)


def _strings_with(quotes: str, clues: list[int] | None) -> Iterator[Extent]:
    done = 0
    for at in (found.end() for found in _QUOTE.finditer(quotes)) if clues is None else sorted(clues):
        if at < done:
            continue
        done = max(done, quotes.rfind("\n", done, at))
        if quotes.count('"', done, at) % 2:
            start, end = _string_from(quotes, quotes.rfind('"', done, at) + 1)
            yield start, end
            done = end + 1
        else:
            done = at


def _string_from(quotes: str, start: int) -> Extent:
    """Returns the extent of the string that begins here. A stream may end inside a string, or inside an escape."""
    end = quotes.find('"', start)
    end = len(quotes.removesuffix("\\")) if end < 0 else end
    line_end = quotes.find("\n", start, end)
    return start, end if line_end < 0 else line_end


def _in_run(
    text: str,
    ranges: list[Extent],
    finder: SpanFinder,
    name: str,
    *,
    in_json: bool,
    has_clue: bool = False,
    joined: Callable[[str], object] | None = None,
) -> Iterator[SecretHit]:
    """Searches the ranges as one text. With `joined`, they are a stream's deltas, which may end too early."""
    source = "".join([text[start:end] for start, end in ranges])
    has_clue = has_clue or finder.clues(f"{name} {source}" if name else source) != []
    found = list(_at_each_depth(source, finder, name, in_json)) if has_clue else []
    if joined:
        joined(source)
        if (cut := finder.cut_span(source)) and source[cut.start - 1 : cut.start] != "\\":
            found.append((cut, source[cut.start :]))
    if not found:
        return
    starts = [0, *accumulate(end - start for start, end in ranges)]
    for span, value in _merged(found, source):
        fragments = []
        for index in range(bisect_right(starts, span.start) - 1, bisect_left(starts, span.end)):
            shift = ranges[index][0] - starts[index]
            fragments.append((max(span.start, starts[index]) + shift, min(span.end, starts[index + 1]) + shift))
        yield SecretHit(value, span.rule, fragments, in_json)


def _merged(found: list[tuple[SecretSpan, str]], source: str) -> list[tuple[SecretSpan, str]]:
    """Merges secrets that touch, because a replay could not tell where one value ends and the next begins."""
    merged: list[tuple[SecretSpan, str | None]] = []
    for span, value in sorted(found, key=lambda item: (item[0].start, -item[0].end)):
        if not merged or span.start > merged[-1][0].end:
            merged.append((span, value))
        elif span.end > merged[-1][0].end:
            merged[-1] = merged[-1][0]._replace(end=span.end), None
    return [(span, value or source[span.start : span.end]) for span, value in merged]


def _at_each_depth(source: str, finder: SpanFinder, name: str, in_json: bool) -> Iterator[tuple[SecretSpan, str]]:
    """JSON is often nested in a JSON string, as tool arguments are, so escapes are undone more than once."""
    maps: list[Callable[[int], int]] = []
    text = source
    for depth in range(_NESTING + 1):
        has_escapes = "\\" in text and _ESCAPE.search(text)
        if depth or not (in_json and has_escapes):
            found = [(span, text[span.start : span.end]) for span in finder.spans(text, name)]
            for span, value in found + (_behind_colours(text, finder) if "\x1b[" in text else []):
                start, end = span.start, span.end
                for to_source in reversed(maps):
                    start, end = to_source(start), to_source(end)
                yield SecretSpan(start, end, span.rule), value
        if not has_escapes:
            return
        if "\n" in text:
            text, to_source = _lines_with_escapes(text)
            maps.append(to_source)
            name = ""
        text, to_source = _unescape(text)
        maps.append(to_source)


def _behind_colours(text: str, finder: SpanFinder) -> list[tuple[SecretSpan, str]]:
    """A terminal's colour codes may stand between a name and its value."""
    parts = _COLOUR.split(text)
    plain = "".join(parts[::2])
    ends = list(accumulate(map(len, parts[::2])))
    cut = [0, *accumulate(map(len, parts[1::2]))]
    return [
        (SecretSpan(start + cut[bisect_right(ends, start)], end + cut[bisect_left(ends, end)], rule), plain[start:end])
        for start, end, rule in finder.spans(plain, "")
    ]


def _lines_with_escapes(source: str) -> tuple[str, Callable[[int], int]]:
    """Returns only the lines that have escapes, and a function that maps their positions to the source's."""
    lines: list[str] = []
    origins: list[int] = []
    end = 0
    while (at := source.find("\\", end)) >= 0:
        start, end = source.rfind("\n", 0, at) + 1, source.find("\n", at) + 1 or len(source)
        lines.append(source[start:end] + _LINE_BREAK)
        origins.append(start)
    starts = [0, *accumulate(map(len, lines))]

    def to_source(position: int) -> int:
        line = min(bisect_right(starts, position), len(lines)) - 1
        return origins[line] + min(position - starts[line], len(lines[line]) - len(_LINE_BREAK))

    return "".join(lines), to_source


def _unescape(source: str) -> tuple[str, Callable[[int], int]]:
    """Returns the text with one level of escapes undone, and a function that maps its positions to the source's."""
    plain = jsonio.try_loads(f'"{source}"')
    if not isinstance(plain, str):
        plain = _ESCAPE.sub(lambda escape: _character(escape[0]), source)
    plain_marks, source_marks = [0], [0]
    escapes = _ESCAPE.finditer(source)

    def to_source(position: int) -> int:
        while plain_marks[-1] < position and (escape := next(escapes, None)):
            plain_marks.append(plain_marks[-1] + escape.start() - source_marks[-1] + 1)
            source_marks.append(escape.end())
        mark = bisect_right(plain_marks, position) - 1
        return source_marks[mark] + position - plain_marks[mark]

    return plain, to_source


@lru_cache(4096)
def _character(escape: str) -> str:
    character: str = jsonio.loads(f'"{escape}"')
    return character


def _without_overlaps(hits: list[SecretHit]) -> list[SecretHit]:
    """Drops each hit that overlaps an earlier one."""
    kept: list[SecretHit] = []
    taken: list[Extent] = []
    for hit in hits:
        if not any(_overlaps(taken, fragment) for fragment in hit.fragments):
            kept.append(hit)
            for fragment in hit.fragments:
                insort(taken, fragment)
    return kept


def _overlaps(taken: list[Extent], fragment: Extent) -> bool:
    index = bisect_left(taken, (fragment[1], 0))
    return index > 0 and taken[index - 1][1] > fragment[0]
