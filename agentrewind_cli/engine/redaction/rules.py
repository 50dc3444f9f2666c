"""Which text counts as a secret in one run."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple, Protocol
from urllib.parse import unquote

from agentrewind_cli.engine.redaction import encoded, shapes
from agentrewind_cli.errors import RewindError

PAIR_RULE = "named-value"
_SHORTEST_CUT = 10
_LONGEST_REMEMBERED = 200
_MOST_REMEMBERED = 1000


class Span(NamedTuple):
    start: int
    end: int
    rule: str


class Finder(Protocol):
    def may_hit(self, source: str) -> bool:
        """A cheap test on text that may still hold escapes. False means that `spans` would find nothing."""

    def spans(self, text: str, name: str) -> Iterable[Span]:
        """What it finds in `text`, which is the value of the field `name`."""

    def cut_span(self, text: str) -> Span | None:
        """The beginning of something that it would find, at the very end of `text`."""


def compile_pattern(pattern: str) -> re.Pattern[str]:
    try:
        return re.compile(pattern)
    except (re.error, OverflowError, RecursionError, ValueError) as error:
        raise RewindError(f"{pattern!r} is not a regular expression: {error}.", "Use Python's syntax.") from None


def steady_part(value: str) -> str:
    """The longest part of a value that no encoder escapes."""
    return max(re.findall(r"[A-Za-z0-9_.-]+", value), key=len, default="")


def traces(value: str) -> set[str]:
    """Text that holds the value, in any form that is looked for, holds one of these."""
    return set(map(steady_part, {value, *encoded.base64_cores(value)}))


class Rules:
    """Known values, key shapes, named values and the user's patterns."""

    def __init__(self, patterns: Iterable[str] = (), *, enabled: bool = True) -> None:
        self.enabled = enabled
        self._patterns = [compile_pattern(pattern) for pattern in patterns]
        self._known: dict[str, str] = {}
        self._url_forms: dict[str, str] = {}
        self._base64_cores: set[str] = set()
        self._passed: set[str] = set()
        self._hints = {hint for hints, _ in shapes.SHAPES.values() for hint in hints}

    @classmethod
    def from_environment(
        cls, environ: Mapping[str, str], patterns: Iterable[str] = (), *, enabled: bool = True
    ) -> "Rules":
        rules = cls(patterns, enabled=enabled)
        for name, value in sorted(environ.items()):
            rules.learn_variable(name, value)
        return rules

    def learn_variable(self, name: str, value: str) -> bool:
        for url in re.finditer(shapes.URL_PASSWORD, value):
            if shapes.is_distinctive(password := unquote(url["secret"])):
                self.learn(password, "url-password")
        is_secret = len(value.strip()) >= shapes.MIN_SECRET_LENGTH and shapes.is_secret_variable(name, value)
        return is_secret and self.learn(value.strip(), f"env:{name}")

    def learn(self, value: str, rule: str) -> bool:
        """Treat this value as a secret wherever it stands. Whether it is new."""
        if not value or value in self._known:
            return False
        self._known[value] = rule
        self._passed.clear()
        for form in sorted(encoded.in_urls(value) - self._known.keys()):
            self._known[form], self._url_forms[form] = rule, value
        self._hints.add(steady_part(value))
        if rule != PAIR_RULE:  # Traffic can name thousands, and each core is one more pass over all new text.
            self._base64_cores |= encoded.base64_cores(value)
            self._hints |= traces(value)
        return True

    def decoded(self, found: str) -> str:
        """The secret that this text spells."""
        return self._url_forms.get(found, found)

    def passes(self, source: str) -> bool:
        """Whether it surely holds no secret. Paths and headers come again with each call, and are remembered."""
        if source in self._passed:
            return True
        if self.may_hit(source):
            return False
        if len(source) <= _LONGEST_REMEMBERED and len(self._passed) < _MOST_REMEMBERED:
            self._passed.add(source)
        return True

    def may_hit(self, source: str) -> bool:
        if not self.enabled:
            return False
        if self._patterns or any(map(source.__contains__, self._hints)):
            return True
        lowered = source.lower()
        return any(hint.search(lowered) for hint in shapes.NAME_HINTS)

    def spans(self, text: str, name: str) -> Iterator[Span]:
        for value, rule in self._known.items():
            if value in text:
                yield from (Span(*found, rule) for found in encoded.occurrences(text, value))
        for core in filter(text.__contains__, self._base64_cores):
            yield from (Span(*found, "base64") for found in encoded.base64_ranges(text, core))
        for number, pattern in enumerate(self._patterns, 1):
            # The rule is named by its position, since the pattern may itself be the secret.
            yield from _matches(pattern, text, f"pattern:{number}")
        if len(text) >= shapes.MIN_SECRET_LENGTH:
            for rule, (hints, source) in shapes.SHAPES.items():
                if any(map(text.__contains__, hints)):
                    yield from _matches(re.compile(source, re.ASCII), text, rule)
            yield from (Span(start, end, PAIR_RULE) for start, end in shapes.named_secrets(text))
        if name.lower().endswith("authorization"):
            yield from _matches(re.compile(f"^{shapes.AUTHORIZATION}$", re.ASCII), text, "authorization")
        if name and shapes.is_secret_pair(name, text):
            yield Span(0, len(text), PAIR_RULE)

    def cut_span(self, text: str) -> Span | None:
        if not self.enabled or len(text) < _SHORTEST_CUT:
            return None
        for value in self._known:
            start = text.rfind(value[:_SHORTEST_CUT], max(0, len(text) - len(value) + 1))
            if start >= 0 and value.startswith(text[start:]):
                return Span(start, len(text), "cut-short")
        tail = text[-60:]
        found = any(map(tail.__contains__, self._hints)) and re.search(shapes.KEY_CUT_SHORT, tail, re.ASCII)
        return Span(len(text) - len(found[0]), len(text), "cut-short") if found else None


def _matches(pattern: re.Pattern[str], text: str, rule: str) -> Iterator[Span]:
    group = "secret" if "secret" in pattern.groupindex else 0
    return (Span(*found.span(group), rule) for found in pattern.finditer(text) if found[group])
