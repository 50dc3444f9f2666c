"""A secret that the program made can be rebuilt from its random draws, so those are then kept only in the vault."""

import random
from collections.abc import Callable, Mapping
from typing import Any, TypeGuard

from msgspec.structs import replace

from agentrewind_cli.session import jsonio
from agentrewind_cli.session.events import Entropy, Event
from agentrewind_cli.session.meta import RANDOM_RULE
from agentrewind_cli.session.placeholders import PLACEHOLDER, restore


def is_random_draw(event: Event) -> TypeGuard[Entropy]:
    return isinstance(event, Entropy) and event.source == "random"


def hidden(draw: Entropy, withhold: Callable[[str, str], str]) -> Entropy:
    return _map(draw, lambda value: withhold(repr(value), RANDOM_RULE) if type(value) in (int, float) else value)


def restored(draw: Entropy, vault: Mapping[str, str]) -> Entropy:
    """The draw with the numbers that the vault holds."""

    def number(value: Any) -> Any:
        found = jsonio.try_loads(restore(value, vault)) if _is_hidden(value) else None
        return found if type(found) in (int, float) else value

    return _map(draw, number)


def with_stand_ins(draw: Entropy) -> Entropy:
    """The draw with new values for those that are still hidden. The shims draw their own in place of None."""
    stand_in = None if draw.automatic else random.SystemRandom().random()
    return _map(draw, lambda value: stand_in if _is_hidden(value) else value)


def _is_hidden(value: Any) -> bool:
    return isinstance(value, str) and PLACEHOLDER.fullmatch(value) is not None


def _map(draw: Entropy, change: Callable[[Any], Any]) -> Entropy:
    return replace(draw, value=list(map(change, draw.value)) if isinstance(draw.value, list) else change(draw.value))
