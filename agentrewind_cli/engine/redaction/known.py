"""Finds the known secrets in all their spellings. The search is equally fast for any number of secrets."""

import re
from base64 import b64encode
from collections.abc import Iterable, Iterator
from string import ascii_letters, digits
from urllib.parse import quote, quote_plus

from agentrewind_cli.engine.redaction.needles import Needles, as_ascii
from agentrewind_cli.engine.redaction.spans import SecretSpan

BASE64_RULE = "base64"
SHORTEST_CUT = 10
_BASE64 = ascii_letters + digits + "+/-_"
_NEVER_ESCAPED = ascii_letters + digits + "_.-"
_SHORTEST_CORE = 9
_LONGEST_MARGIN = 120
_SHORTEST_ANCHOR, _LONGEST_ANCHOR = 3, 16


def steady_part(value: str) -> str:
    """The longest part of a value that no encoder escapes."""
    return max(re.findall(r"[A-Za-z0-9_.-]+", value), key=len, default="")


def may_hold(blocks: Iterable[bytes], secrets: Iterable[str]) -> bool:
    """Whether stored text may hold one of these, in any form that is looked for."""
    anchors = {_anchor(form) for secret in secrets for form in (secret, *base64_cores(secret))}
    if b"" in anchors:
        return True
    needles = Needles(anchors)
    return any(next(needles.find(block), None) for block in blocks)


class KnownValues:
    def __init__(self) -> None:
        self._rules: dict[str, str] = {}
        self._url_forms: dict[str, str] = {}
        self._anchors = Needles()
        self._around: dict[bytes, set[tuple[int, int]]] = {}
        """For each anchor: its offset in each spelling that holds it, and the length of that spelling."""
        self.unanchored: list[str] = []
        """Spellings without an anchor, because an encoder may escape all of them, such as a Cyrillic password."""
        self._heads = Needles()
        self._by_head: dict[bytes, list[str]] = {}
        self._longest = 0

    def add(self, value: str, rule: str) -> bool:
        """Add a secret in all its spellings. Returns whether it is new."""
        if not value or value in self._rules:
            return False
        self._add(value, rule)
        for form in sorted(_escaped(value)):
            if self._add(form, rule):
                self._url_forms[form] = value
        for core in base64_cores(value):
            self._add(core, BASE64_RULE)
        return True

    def rule_of(self, spelling: str) -> str:
        """The rule of the known value that this whole text spells. Empty if there is none."""
        spans = self.spans(spelling, as_ascii(spelling))
        return next((span.rule for span in spans if span[:2] == (0, len(spelling))), "")

    def decoded(self, found: str) -> str:
        """The secret that this text spells."""
        return self._url_forms.get(found, found)

    def clues(self, view: bytes) -> list[int]:
        return [start for _, start in self._anchors.find(view)]

    def spans(self, text: str, view: bytes) -> Iterator[SecretSpan]:
        for anchor, at in self._anchors.find(view):
            for offset, length in self._around[anchor]:
                start = at - offset
                if start >= 0 and (rule := self._rules.get(found := text[start : start + length])):
                    end = start + len(found)
                    if rule == BASE64_RULE:
                        start, end = _base64_range(text, start, end)
                    yield SecretSpan(start, end, rule)
        for value in self.unanchored:
            yield from (SecretSpan(*found.span(), self._rules[value]) for found in re.finditer(re.escape(value), text))

    def cut_start(self, text: str) -> int | None:
        """If the text ends with the beginning of a known value, the position at which that value starts."""
        tail = text[-self._longest :] if self._longest else ""
        for head, start in sorted(self._heads.find(as_ascii(tail)), key=lambda found: found[1]):
            begun = tail[start:]
            if any(value.startswith(begun) and value != begun for value in self._by_head[head]):
                return len(text) - len(begun)
        return None

    def _add(self, spelling: str, rule: str) -> bool:
        if spelling in self._rules:
            return False
        self._rules[spelling] = rule
        if anchor := _anchor(spelling):
            if anchor not in self._around:
                self._anchors.add(anchor)
            self._around.setdefault(anchor, set()).add((as_ascii(spelling).rfind(anchor), len(spelling)))
        else:
            self.unanchored.append(spelling)
        if rule != BASE64_RULE and len(spelling) > SHORTEST_CUT:
            if (head := as_ascii(spelling[:SHORTEST_CUT])) not in self._by_head:
                self._heads.add(head)
            self._by_head.setdefault(head, []).append(spelling)
            self._longest = max(self._longest, len(spelling))
        return True


def _anchor(spelling: str) -> bytes:
    """The text to search for: the end of the steady part, because the keys of one vendor begin alike."""
    part = steady_part(spelling)
    return as_ascii(part[-_LONGEST_ANCHOR:]) if len(part) >= _SHORTEST_ANCHOR else b""


def _escaped(value: str) -> set[str]:
    """The value as it is escaped in a URL or in HTML. Encoders differ, so there are several forms."""
    if not value.strip(_NEVER_ESCAPED):
        return set()
    data = value.encode(errors="replace")
    forms = {encode(data, safe=safe) for encode in (quote, quote_plus) for safe in ("", "/", "*", "!'()*")}
    in_markup = value.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    quoted = (in_markup.replace('"', "&quot;").replace("'", sign) for sign in ("'", "&#x27;", "&#39;"))
    return {*forms, in_markup, *quoted} - {value}


def base64_cores(value: str) -> set[str]:
    """The base64 characters that depend only on the value, for each of its three alignments in a longer text."""
    data = value.encode(errors="replace")
    cores = {
        b64encode(bytes(offset) + data).decode()[(0, 2, 3)[offset] : (offset + len(data)) * 4 // 3]
        for offset in range(3)
    }
    cores |= {core.replace("+", "-").replace("/", "_") for core in cores}
    return {core for core in cores if len(core) >= _SHORTEST_CORE}


def _base64_range(text: str, start: int, end: int) -> tuple[int, int]:
    """The range to hide around a core: all of a short text like `user:password`, but not all of a long file."""
    before, after = text[max(0, start - _LONGEST_MARGIN) : start], text[end : end + _LONGEST_MARGIN]
    ahead, behind = len(before) - len(before.rstrip(_BASE64)), len(after) - len(after.lstrip(_BASE64).lstrip("="))
    if max(ahead, behind) == _LONGEST_MARGIN:
        ahead, behind = min(ahead, 1), min(behind, 1)
    return start - ahead, end + behind
