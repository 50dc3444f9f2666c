"""Where in the program the current task or thread is. Entropy capture reads `current` too, to skip tools' draws."""

import functools
from collections.abc import Mapping
from contextvars import ContextVar
from typing import Any, NamedTuple
from urllib.parse import quote

from agentrewind_cli.program.client.connection import ask
from agentrewind_cli.program.discovery import find_run


class Suggestion:
    """An adapter's site and lane for one call. A framework may end the call in another task, so it is mutable."""

    def __init__(self, site: str, lane: str) -> None:
        self.site, self.lane = site, lane

    def withdraw(self) -> None:
        self.site = self.lane = ""


class CallContext(NamedTuple):
    site: str = ""
    lane: str = ""
    parent: int | None = None
    """The id of the wrapped tool that is running."""
    inner_url: str = ""
    """The run's URL for the processes that this tool starts."""
    outer: "CallContext | None" = None
    suggestion: Suggestion = Suggestion("", "")

    def headers(self) -> dict[str, str]:
        values = {
            "site": self.site or self.suggestion.site,
            "lane": "/".join(filter(None, (self.lane, self.suggestion.lane))),
            "parent": "" if self.parent is None else str(self.parent),
        }
        return {f"x-agentrewind-{name}": quote(value, errors="replace") for name, value in values.items() if value}


class InProcess:
    """The run that `record` or `replay` holds open. It outlasts a program that clears `os.environ`."""

    url = ""
    redirects: Mapping[str, str] = {}
    """The base URLs that clients built before the block may hold, longest first, and where each leads now."""


OUTERMOST = CallContext()
current: ContextVar[CallContext] = ContextVar("agentrewind", default=OUTERMOST)


class Resumable:
    """Entered around each stretch of a generator's code, which thus keeps its own scope, and its reader theirs."""

    def __init__(self, scope: CallContext) -> None:
        self.scope = scope

    def __enter__(self) -> None:
        self._outside = current.get()
        current.set(self.scope)

    def __exit__(self, *error: object) -> None:
        self.scope = current.get()
        current.set(self._outside)


@functools.lru_cache(1)
def about(url: str) -> dict[str, Any]:
    """What the gateway says about its run."""
    return ask(url, "run")


def run_url() -> str:
    """Empty outside a run."""
    return InProcess.url or find_run()
