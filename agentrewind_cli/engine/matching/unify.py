"""Compares a live request with a recorded one, and finds the live value of each mask and placeholder."""

from itertools import islice
from typing import NamedTuple

from msgspec.structs import replace

from agentrewind_cli.engine.matching.masks import MARKER, Masked, are_alike
from agentrewind_cli.engine.matching.secrets import Secrets
from agentrewind_cli.engine.matching.shapes import CallShape, Part
from agentrewind_cli.engine.redaction.values import MIN_SECRET_LENGTH
from agentrewind_cli.patterns import lazy_pattern
from agentrewind_cli.session import jsonio
from agentrewind_cli.session.placeholders import OPENING, PLACEHOLDER, placeholder, restore_bytes, restore_value

SECRET = "secret"
_WORD = lazy_pattern(r"(?:[^\s\\]|\\[^nrt])+")
"""One word in JSON source."""
_ESCAPE = lazy_pattern(r"\\|%[0-9A-F]{2}")


class ValuePair(NamedTuple):
    kind: str
    """The name of a mask, or SECRET. For a secret, `recorded` is its number."""
    recorded: str
    live: str


class Unifier:
    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets
        self._vault = secrets.vault
        self._loose = secrets.loose
        self._results: dict[tuple[Part, Part], list[ValuePair] | None] = {}

    def with_own_keys(self, recorded: CallShape) -> CallShape:
        """The shape with the secrets in its top-level keys restored, because members are paired by their keys."""
        if not any(OPENING in key for key in recorded.members):
            return recorded
        members = {restore_value(key, self._vault): member for key, member in recorded.members.items()}
        return replace(recorded, members=dict(sorted(members.items())))

    def shapes(self, recorded: CallShape, live: CallShape) -> set[ValuePair] | None:
        if recorded.outline != live.outline:
            return None
        pairs: set[ValuePair] = set()
        for old, new in zip(recorded.parts(), live.parts(), strict=True):
            if old is not new or old.masked or old.has_placeholder:
                if (found := self.parts(old, new)) is None:
                    return None
                pairs.update(found)
        return pairs

    def parts(self, recorded: Part, live: Part) -> list[ValuePair] | None:
        if not recorded.has_placeholder:
            return _mask_pairs(recorded, recorded.masked, live.masked) if recorded.digest == live.digest else None
        if (recorded, live) not in self._results:
            self._results[recorded, live] = self._with_secrets(recorded, live)
        return self._results[recorded, live]

    def text(
        self, recorded: str, live: str, field: str = "", *, is_strict: bool = True
    ) -> list[tuple[str, str]] | None:
        """Each secret's number with the live text in its place. None if the rest of the JSON sources differs."""
        literals, numbers = _template(recorded)
        if not live.startswith(literals[0]):
            return None
        position = len(literals[0])
        twins = []
        for index, (number, literal) in enumerate(zip(numbers, literals[1:], strict=True), 1):
            end = len(live) - len(literal) if index == len(numbers) else self._twin_end(live, position, literal, number)
            if end <= position or not live.startswith(literal, end):
                return None
            twin = jsonio.try_loads(f'"{live[position:end]}"')
            if twin is None or not (
                self._secrets.may_stand_for(number, twin, live, field)
                if is_strict
                else self._secrets.fits(number, twin)
            ):
                return None
            twins.append((number, twin))
            position = end + len(literal)
        return twins if position == len(live) else None

    def _with_secrets(self, recorded: Part, live: Part) -> list[ValuePair] | None:
        original = recorded.reducer.part(restore_bytes(recorded.source, self._vault), recorded.paths, recorded.field)
        if original.digest == live.digest:
            return _mask_pairs(recorded, original.masked, live.masked)
        twins = self.text(recorded.text, live.text, live.field)
        if twins is None:
            return None
        # A mask may have hidden a part of a live secret. That part is put back into the secret.
        values = iter(live.masked)
        outside: list[Masked] = []
        pairs = []
        for literal, (number, twin) in zip(_template(recorded.text)[0], [*twins, ("", "")], strict=True):
            outside += islice(values, literal.count(MARKER))
            for masked in islice(values, twin.count(MARKER)):
                twin = twin.replace(MARKER, masked.value, 1)
            # In a URL or in nested JSON, the live value has escapes that it lacks elsewhere, so it is not bound.
            if number and not _ESCAPE.search(twin):
                pairs.append(ValuePair(SECRET, number, twin))
        masks = _mask_pairs(recorded, recorded.masked, outside)
        return None if masks is None else pairs + masks

    def _twin_end(self, live: str, start: int, literal: str, number: str) -> int:
        for known in (placeholder(number), self._vault.get(number)):
            if known and live.startswith(known + literal, start):
                return start + len(known)
        if (words := self._loose.get(number, 1)) > 1:  # The text that follows the secret may also occur inside it.
            ends = (found.end() for found in _WORD.finditer(live, start))
            last_word = next(islice(ends, words - 2, None), None)
            if last_word and (end := live.find(literal, last_word + 1)) >= 0:
                return end
        end = live.find(literal, start + (1 if number in self._loose else MIN_SECRET_LENGTH))
        return live.find(literal, start + 1) if live.startswith(MARKER, start) else end


def _template(text: str) -> tuple[list[str], list[str]]:
    """The literal text around the secrets, and their numbers."""
    literals, numbers = [""], []
    position = 0
    for found in PLACEHOLDER.finditer(text):
        literals[-1] += text[position : found.start()]
        position = found.end()
        if found["number"] == "0":
            literals[-1] += OPENING
        elif not found["continues"]:
            numbers.append(found["number"])
            literals.append("")
    literals[-1] += text[position:]
    return literals, numbers


def _mask_pairs(part: Part, recorded: list[Masked], live: list[Masked]) -> list[ValuePair] | None:
    if len(recorded) != len(live):
        return None
    pairs = []
    for old, new in zip(recorded, live, strict=True):
        if not are_alike(old, new):
            return None
        if old.mask not in part.reducer.masks.ignored:
            pairs.append(ValuePair(old.mask, old.value, new.value))
    return pairs
