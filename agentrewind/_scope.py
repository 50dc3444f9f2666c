"""The site, lane and tool of the current task or thread. The shim reads `current` too, to skip a tool's draws."""

import functools
from collections.abc import Mapping
from contextvars import ContextVar
from typing import Any, NamedTuple
from urllib.parse import quote

from agentrewind_cli.program.client.connection import ask
from agentrewind_cli.program.discovery import find_run


class Suggestion:
    """Holds an adapter's site and lane for one call. It is mutable, because the call may end in another task."""

    def __init__(self, site: str, lane: str) -> None:
        self.site, self.lane = site, lane

    def withdraw(self) -> None:
        self.site = self.lane = ""


class CallContext(NamedTuple):
    site: str = ""
    lane: str = ""
    parent: int | None = None
    """This is the id of the wrapped tool call that is running."""
    inner_url: str = ""
    """The processes that this tool starts use this URL to reach the run."""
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
    """Describes the open `record` or `replay` block. It still works if the program clears `os.environ`."""

    url = ""
    redirects: Mapping[str, str] = {}
    """Maps the base URLs of clients that were built before the block to their new URLs, longest first."""


OUTERMOST = CallContext()
current: ContextVar[CallContext] = ContextVar("agentrewind", default=OUTERMOST)


class Resumable:
    """A generator's code runs inside this, so that the generator and its reader each keep their own context."""

    def __init__(self, context: CallContext) -> None:
        self.context = context

    def __enter__(self) -> None:
        self._outside = current.get()
        current.set(self.context)

    def __exit__(self, *error: object) -> None:
        self.context = current.get()
        current.set(self._outside)


@functools.lru_cache(1)
def about(url: str) -> dict[str, Any]:
    """Returns the gateway's description of its run."""
    return ask(url, "run")


def run_url() -> str:
    """Returns the URL of the current run, or "" outside a run."""
    return InProcess.url or find_run()
