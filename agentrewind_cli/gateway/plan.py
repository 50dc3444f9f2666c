"""What is settled before a program starts. Nothing here imports the server, so that the program starts early."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Protocol

from msgspec import Struct

from agentrewind_cli.config.file import Config
from agentrewind_cli.engine.interfaces import Preset
from agentrewind_cli.engine.policies import Policy
from agentrewind_cli.engine.registry import Registry
from agentrewind_cli.gateway.destination import Destination
from agentrewind_cli.gateway.routes import Routes
from agentrewind_cli.gateway.source import Source
from agentrewind_cli.program import environment
from agentrewind_cli.program.command import Program
from agentrewind_cli.session.events import Event
from agentrewind_cli.store.recorder import Recorder

if TYPE_CHECKING:
    from agentrewind_cli.program.observed_variables import Observer


class Hold(Protocol):
    async def wait(self, ask: Event) -> None:
        """Returns when the call may be decided. Until then it has used nothing, so its client may try again."""

    def was_holding(self, seconds: float) -> bool:
        """Whether it held the program within so many seconds, which is then not to blame for being late."""


Say = Callable[[str], None]


class Plan(Struct, kw_only=True):
    program: Program
    policy: Policy
    registry: Registry
    config: Config
    say: Say
    routes: Routes | None = None
    """None in a replay, whose gateway then has no way to an upstream."""
    destination: Destination | None = None
    """Where a fork sends its model calls instead."""
    recorder: Recorder | None = None
    source: Source | None = None
    speed: float = 0
    allow_hosts: Sequence[str] = ()
    restored: environment.Variables = {}
    """What the source's recording adds to today's environment."""
    intercept: Sequence[str] = ()
    """Patterns of the hosts that are recorded or replayed through the proxy."""
    preset: Preset | None = None
    hold: "Hold | None" = None
    observer: "Observer | None" = None
