"""Tells which secrets the program may have made from random draws: those that it sent before it got them."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Literal

from agentrewind_cli.engine.redaction import uuids
from agentrewind_cli.engine.redaction.random_draws import is_random_draw
from agentrewind_cli.engine.redaction.rules import CUT_RULE, Rules, has_vendors_form
from agentrewind_cli.session.events import Entropy

Direction = Literal["sent", "received"]


class Origins:
    def __init__(self, rules: Rules) -> None:
        self._rules = rules
        self._direction: Direction | None = None
        self._has_drawn = False
        self._uuids: set[str] = set()
        self._discovered: set[str] = set()
        self._settled: set[str] = set()
        self.unsettled: dict[str, bool] = {}
        """For each new secret: whether it first occurred in what the program sent after a random draw."""

    @contextmanager
    def reading(self, direction: Direction | None) -> Iterator[None]:
        """Says which way the text went that is redacted meanwhile. With None, it shows nothing about its secrets."""
        before, self._direction = self._direction, direction
        try:
            yield
        finally:
            self._direction = before

    @contextmanager
    def rereading(self) -> Iterator[None]:
        """The events are redacted again, in order. A new secret may now be found earlier than it first was."""
        before, self.unsettled, self._has_drawn = self.unsettled, {}, False
        yield
        self.unsettled = before | self.unsettled

    def see_draw(self, draw: Entropy) -> None:
        self._uuids.update(map(_digits, uuids.uuids_in(draw) if draw.source == "uuid" else ()))
        self._has_drawn |= is_random_draw(draw)

    def see_secret(self, secret: str, rule: str) -> None:
        if self._direction and rule != CUT_RULE and secret not in self._settled:
            self.unsettled.setdefault(secret, self._direction == "sent" and self._has_drawn)

    def discover(self, secrets: Iterable[str]) -> None:
        """Notes secrets that were learned from the run. The rules knew all others before the program began."""
        self._discovered.update(secrets)

    def take_made(self) -> list[str]:
        """The new secrets that the program may have made."""
        unsettled, self.unsettled = self.unsettled, {}
        self._settled.update(unsettled)
        return [secret for secret, was_sent in unsettled.items() if was_sent and not self._has_other_origin(secret)]

    def _has_other_origin(self, secret: str) -> bool:
        was_given = secret not in self._discovered and bool(self._rules.known_as(secret))
        return was_given or _digits(secret) in self._uuids or has_vendors_form(secret)


def _digits(uuid: str) -> str:
    return uuid.replace("-", "").lower()
