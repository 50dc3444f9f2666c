"""Finds the known secrets in all their spellings. The search is equally fast for any number of secrets."""

import re
from collections.abc import Iterable, Iterator

from agentrewind_cli.engine.redaction import encoded
from agentrewind_cli.engine.redaction.needles import Needles, as_ascii
from agentrewind_cli.engine.redaction.spans import SecretSpan

BASE64_RULE = "base64"
SHORTEST_CUT = 10
_SHORTEST_ANCHOR, _LONGEST_ANCHOR = 3, 16


def steady_part(value: str) -> str:
    """The longest part of a value that no encoder escapes."""
    return max(re.findall(r"[A-Za-z0-9_.-]+", value), key=len, default="")


def may_hold(blocks: Iterable[bytes], secrets: Iterable[str]) -> bool:
    """Whether stored text may hold one of these, in any form that is looked for."""
    anchors = {_anchor(form) for secret in secrets for form in (secret, *encoded.base64_cores(secret))}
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
        for form in sorted(encoded.escaped(value)):
            if self._add(form, rule):
                self._url_forms[form] = value
        for core in encoded.base64_cores(value):
            self._add(core, BASE64_RULE)
        return True

    def rule_of(self, spelling: str) -> str:
        """The rule of the known value that this whole text spells. Empty if there is none."""
        return next(
            (span.rule for span in self.spans(spelling, as_ascii(spelling)) if span[:2] == (0, len(spelling))), ""
        )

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
                    yield SecretSpan(
                        *(encoded.base64_range(text, start, end) if rule == BASE64_RULE else (start, end)), rule
                    )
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
