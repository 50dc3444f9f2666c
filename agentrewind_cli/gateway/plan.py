"""What a gateway is given before its program starts, and what it reports at the end."""

from collections import Counter
from collections.abc import Sequence
from typing import Literal, Protocol

from msgspec import Struct, field

from agentrewind_cli import clock
from agentrewind_cli.engine.interfaces import Preset
from agentrewind_cli.engine.policies import Policy
from agentrewind_cli.engine.registry import Registry
from agentrewind_cli.errors import Say
from agentrewind_cli.gateway.destination import Destination
from agentrewind_cli.gateway.dummies import possible_credentials, sent_variables
from agentrewind_cli.gateway.files import RunFiles
from agentrewind_cli.gateway.proxy import hosts
from agentrewind_cli.gateway.routes import Routes
from agentrewind_cli.gateway.source import Source
from agentrewind_cli.program.child import Program
from agentrewind_cli.program.network import HostAndPort
from agentrewind_cli.session.events import Event
from agentrewind_cli.store.recorder import Recorder

Mode = Literal["record", "replay", "fork"]


class Hold(Protocol):
    async def wait(self, ask: Event) -> None:
        """Returns when the debugger lets the call go on. Until then no recorded answer is used, so a retry is safe."""

    def was_holding(self, seconds: float) -> bool:
        """Whether the debugger held the program in the last `seconds`. The program is then allowed to be late."""


class Plan(Struct, kw_only=True, frozen=True):
    mode: Mode
    """A replay that goes live at its first miss is a fork too."""
    program: Program
    policy: Policy
    registry: Registry
    say: Say
    source: Source | None = None
    """The session that answers calls. A recording has none."""
    recorder: Recorder | None = None
    """Writes the new session. A replay has none."""
    routes: Routes | None = None
    """Where live calls go. A replay has none, so its gateway has no way to an upstream."""
    destination: Destination | None = None
    """Where a fork sends its model calls, if not to their routes."""
    speed: float = 0
    allow_hosts: Sequence[str] = ()
    intercept: Sequence[str] = ()
    """Patterns of the hosts that are recorded or replayed through the proxy."""
    preset: Preset | None = None
    hold: Hold | None = None
    files: RunFiles = field(default_factory=RunFiles)
    made_at: float = field(default_factory=clock.now)
    """A server that is older than this was not started by the run."""

    def __post_init__(self) -> None:
        assert (self.source is None) == (self.mode == "record")
        assert (self.routes is not None) == (self.recorder is not None) == self.may_go_live

    @property
    def may_go_live(self) -> bool:
        return self.mode != "replay"

    @property
    def stand_in_addresses(self) -> list[HostAndPort]:
        """The addresses at which the gateway listens inside a sandbox, for programs that have no shim."""
        from agentrewind_cli.gateway.proxy.listeners import listeners, reached_by

        found = [(each.host, each.port) for each in (self.source.services if self.source else ())]
        for host, port in hosts.allowed_patterns(self.allow_hosts):
            if port and "*" not in host:
                found.append((host, int(port)))
            elif hosts.is_loopback_name(host) or host.startswith("127."):
                address = "127.0.0.1" if hosts.is_loopback_name(host) else host
                found += [(host, each.port) for each in listeners() if reached_by(address, [each])]
        return list(dict.fromkeys(hosts.same_server(*each) for each in found))

    def allows(self, url: str) -> bool:
        origin = hosts.Origin.of(url)
        return origin is not None and hosts.is_allowed(
            origin.host, origin.port, hosts.allowed_patterns(self.allow_hosts)
        )

    @property
    def withheld_credentials(self) -> dict[str, str]:
        """The variables that get dummies because the recording sent them as credentials, with today's values.

        A sandbox needs no such dummies, because nothing can leave it. A live part may need any of the values.
        """
        if self.source is None or self.may_go_live or self.files.isolation == "sandbox":
            return {}
        source, today = self.source, possible_credentials(self.source.available_variables, self.registry)
        upstreams = source.session.meta.upstreams
        return {
            name: today[name]
            for name, routes in sent_variables(source.events, today, source.vault).items()
            if not any(self.allows(upstreams.get(route, f"https://{route}")) for route in routes)
        }


class GatewayReport(Struct, kw_only=True):
    counts: Counter[str] = field(default_factory=Counter)
    """How many steps of each kind have begun."""
    served: int = 0
    live_calls: int = 0
    blocked: Counter[str] = field(default_factory=Counter)
    """What the guard refused, by host and port."""
    bypassed: Counter[str] = field(default_factory=Counter)
    tunnelled: Counter[str] = field(default_factory=Counter)
    """Connections that a live run did not record. `bypassed` went to providers, and `tunnelled` to other hosts."""
    failure: str = ""
    """Why a call was lost, or the recording is incomplete. The user has been told already."""
    turned_away: bool = False
    """Whether a request was refused without failing the run. It may be a stranger's, or the program may retry it."""
