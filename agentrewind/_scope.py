"""Where in the program the current task or thread is. Entropy capture reads `current` too, to skip tools' draws."""

from contextvars import ContextVar
from typing import NamedTuple


class Scope(NamedTuple):
    site: str = ""
    lane: str = ""
    parent: int | None = None
    """The id of the wrapped tool that is running."""


OUTERMOST = Scope()
current: ContextVar[Scope] = ContextVar("agentrewind", default=OUTERMOST)
