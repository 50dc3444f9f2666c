"""Decides which live text may take a placeholder's place: its secret, or a secret that has replaced it."""

from collections.abc import Callable, Mapping
from functools import cached_property

from agentrewind_cli.engine.matching.masks import MARKER
from agentrewind_cli.engine.redaction import Rules, locate, values
from agentrewind_cli.engine.redaction.known import BASE64_RULE, base64_cores
from agentrewind_cli.engine.redaction.rules import PATTERN_RULE
from agentrewind_cli.patterns import lazy_pattern
from agentrewind_cli.session import jsonio
from agentrewind_cli.session.meta import Redaction
from agentrewind_cli.session.placeholders import PLACEHOLDER

DUMMY_PREFIX = "agentrewind-dummy-"

_OUR_OWN = lazy_pattern(r"http://[\w.:\[\]-]+/[0-9a-f]{32}|http://\w+:[0-9a-f]{32}@[\w.:\[\]-]+")
"""The gateway's URLs, which are new in every run."""


class Secrets:
    """`rules` returns the redaction rules of the present run, which know its variables."""

    def __init__(self, vault: Mapping[str, str], redaction: Redaction, rules: Callable[[], Rules] = Rules) -> None:
        self.vault = vault
        self.loose = redaction.loose
        self._has_patterns = any(rule.startswith(PATTERN_RULE) for rule in redaction.by_pattern)
        self._variables = set(redaction.variables.values())
        self._make_rules = rules

    def may_stand_for(self, number: str, twin: str, live: str, field: str = "") -> bool:
        """Whether `twin` may replace this secret. It was cut from the JSON source `live`, the value of `field`."""
        if twin in self._spellings.get(number, ()) or PLACEHOLDER.fullmatch(twin) or self._is_our_own(twin):
            return True
        if not self.fits(number, twin):
            return False
        if number in self.vault:
            return twin == MARKER or self._is_new_value(number, twin)
        is_one_token = values.is_token(twin.replace(MARKER, "0")) and (values.is_distinctive(twin) or MARKER in twin)
        is_loose = number in self.loose
        if is_one_token or (is_loose and self._has_patterns) or ((is_loose or self._has_patterns) and twin.isalnum()):
            return True
        readings = {twin, jsonio.try_loads(f'"{twin}"', twin)}  # Tool arguments are JSON inside a JSON string.
        found = (hit.value for hit in locate.in_document(live, self._rules, field))
        return any(map(self._rules.known_as, readings)) or not readings.isdisjoint(found)

    def fits(self, number: str, twin: str) -> bool:
        """Whether `twin` has a possible length and number of words for this secret."""
        if number in self.loose:
            return 0 < len(twin.split()) <= self.loose[number]
        return twin.split() == [twin] and (len(twin) >= values.MIN_SECRET_LENGTH or MARKER in twin)

    def _is_new_value(self, number: str, twin: str) -> bool:
        """Whether `twin` is the new value of a secret variable whose recorded value is no longer in use."""
        rule = self._rules.known_as(twin)
        is_variables = int(number) in self._variables and rule.startswith(("env:", BASE64_RULE))
        return (is_variables or rule == "url-password") and not self._rules.known_as(self.vault[number])

    def _is_our_own(self, twin: str) -> bool:
        is_dummy = DUMMY_PREFIX in twin or any(core in twin for core in self._dummy_in_base64)
        return (is_dummy and values.is_token(twin)) or _OUR_OWN.fullmatch(twin) is not None

    @cached_property
    def _rules(self) -> Rules:
        return self._make_rules()

    @cached_property
    def _dummy_in_base64(self) -> set[str]:
        return base64_cores(DUMMY_PREFIX)

    @cached_property
    def _spellings(self) -> dict[str, set[str]]:
        spellings: dict[str, set[str]] = {}
        for label, source in self.vault.items():
            spellings.setdefault(label.partition(".")[0], set()).update((source, jsonio.try_loads(f'"{source}"')))
        return spellings
