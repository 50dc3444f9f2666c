"""Which text counts as a secret in one run."""

import hashlib
import re
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import chain
from urllib.parse import unquote

from agentrewind_cli.engine.redaction import names, pairs, secret_patterns, values, vendors
from agentrewind_cli.engine.redaction.known import SHORTEST_CUT, KnownValues
from agentrewind_cli.engine.redaction.needles import Needles, as_ascii, in_each_case
from agentrewind_cli.engine.redaction.spans import SecretSpan
from agentrewind_cli.errors import RewindError
from agentrewind_cli.session.placeholders import OPENING, PLACEHOLDER

CUT_RULE = "cut-short"
PATTERN_RULE = "pattern:"
_LONGEST_REMEMBERED = 200
_MOST_REMEMBERED = 1000
_KEYWORDS = in_each_case(names.KEYWORDS)
_HARMLESS_WORDS = tuple(
    in_each_case(("tokens", "tokeniz", "_token", "path", "_path", "patch", "patib", "pattern", "passed", "keyword"))
)
"""These words begin with an anchor, but they are so common that they are skipped."""
_ESCAPED_SLASH = b"\\/"
"""An escaped slash is an anchor too, because it may hide another anchor."""


def compile_pattern(pattern: str) -> re.Pattern[str]:
    try:
        return re.compile(pattern)
    except (re.error, OverflowError, RecursionError, ValueError) as error:
        raise RewindError(f"{pattern!r} is not a regular expression: {error}.", "Use Python's syntax.") from None


class Rules:
    """Finds known values, key patterns, named values and the user's patterns. See config/secret_rules.py."""

    def __init__(self, patterns: Iterable[str] = (), *, enabled: bool = True) -> None:
        self.enabled = enabled
        self.hides_served_draws = False
        """Whether the run is served from a session that keeps its random draws in the vault."""
        self._patterns = [compile_pattern(pattern) for pattern in patterns]
        self._known = KnownValues()
        self._passed: set[str] = set()

    def learn_variable(self, name: str, value: str) -> list[str]:
        """Learn a variable's secrets: its whole value, or parts such as a URL's password. Returns the new ones."""
        value = value.strip()
        found = [(value, f"env:{name}")] if values.is_secret_variable(name, value) else []
        if "://" in value or "=" in value or "@" in value or '"' in value:
            parts = ((value[start:end], rule) for start, end, rule in _built_in(value, as_ascii(value)))
            found += ((spelling, rule) for part, rule in parts for spelling in dict.fromkeys((unquote(part), part)))
        return [secret for secret, rule in found if values.is_distinctive(secret) and self.learn(secret, rule)]

    def learn(self, value: str, rule: str) -> bool:
        """Treat this value as a secret wherever it occurs. Returns whether it is new."""
        if is_new := self._known.add(value, rule):
            self._passed.clear()
        return is_new

    def known_as(self, value: str) -> str:
        """The rule under which this whole text was learned, in any spelling. Empty if it was not."""
        return self._known.rule_of(value)

    def decoded(self, found: str) -> str:
        return self._known.decoded(found)

    def passes(self, source: str) -> bool:
        """Whether a short text surely holds no secret. The answer is cached, since paths and headers repeat."""
        if source in self._passed or not self.enabled:
            return True
        if len(source) > _LONGEST_REMEMBERED or self.clues(source) != []:
            return False
        if len(self._passed) < _MOST_REMEMBERED:
            self._passed.add(source)
        return True

    def clues(self, source: str) -> list[int] | None:
        if not self.enabled:
            return []
        if self._patterns or self._known.unanchored:
            return None
        view = as_ascii(source)
        return [start for _, start in _anchors_in(view)] + self._known.clues(view)

    def spans(self, text: str, name: str) -> Iterator[SecretSpan]:
        if not self.enabled:
            return
        view = as_ascii(text)
        yield from self._known.spans(text, view)
        for number, pattern in enumerate(self._patterns, 1):
            group = "secret" if "secret" in pattern.groupindex else 0
            # The rule is named by its position, since the pattern may itself be the secret.
            matches = (found for found in pattern.finditer(text) if found[group])
            yield from (SecretSpan(*found.span(group), f"{PATTERN_RULE}{number}") for found in matches)
        found = chain(_built_in(text, view), pairs.in_field(name, text) if name else ())
        yield from _beside_placeholders(text, found) if OPENING in text else found

    def cut_span(self, text: str) -> SecretSpan | None:
        if not self.enabled or len(text) < SHORTEST_CUT:
            return None
        start = self._known.cut_start(text)
        start = secret_patterns.cut_key_start(text) if start is None else start
        return None if start is None else SecretSpan(start, len(text), CUT_RULE)


def has_vendors_form(secret: str) -> bool:
    """Whether the secret is a vendor's key, a JWT or a private key."""
    forms = {*vendors.PREFIXED, *vendors.PREFIXED_IF_RANDOM, *vendors.MARKED, secret_patterns.PRIVATE_KEY_RULE}
    return any(span.rule in forms and not span.start for span in _built_in(secret, as_ascii(secret)))


def _built_in(text: str, view: bytes) -> Iterator[SecretSpan]:
    by_anchor = secret_patterns.by_anchor()
    keywords = []
    done: dict[str, int] = {}
    for anchor, at in _anchors_in(view):
        if anchor in _KEYWORDS:
            keywords.append(at)
        elif anchor in secret_patterns.DOCUMENTS:
            yield from secret_patterns.DOCUMENTS[anchor](text, at)
        for pattern in by_anchor.get(anchor, ()):
            if at >= done.get(pattern.rule, 0) and (span := pattern.at(text, at)):
                done[pattern.rule] = span.end
                yield span
    if keywords:
        yield from pairs.after_names(text, sorted(keywords))


def _beside_placeholders(text: str, spans: Iterable[SecretSpan]) -> Iterator[SecretSpan]:
    """Drop the spans that cut a placeholder, whose colon and number could be mistaken for a password."""
    for span in spans:
        near = PLACEHOLDER.finditer(text, max(0, span.start - 40), span.end + 40)
        if not any(found.start() < edge < found.end() for found in near for edge in span[:2]):
            yield span


def _anchors_in(view: bytes) -> list[tuple[bytes, int]]:
    return [(anchor, at) for anchor, at in _anchors().find(view) if not view.startswith(_HARMLESS_WORDS, at)]


@cache
def _anchors() -> Needles:
    return Needles({*_KEYWORDS, *secret_patterns.by_anchor(), *secret_patterns.DOCUMENTS, _ESCAPED_SLASH})


def checksum(pattern: str) -> str:
    """A hash that is long enough to notice a missing pattern, and too short to reveal a secret one."""
    return hashlib.sha256(pattern.encode(errors="replace")).hexdigest()[:2]
