"""The policy's decision, in the protocol's terms."""

from agentrewind_cli.engine.policies import Refuse, Serve
from agentrewind_cli.gateway.protocol.messages import Refused
from agentrewind_cli.gateway.state import RunState
from agentrewind_cli.session.events import Event


async def decide(run: RunState, ask: Event) -> Serve | None:
    """The recorded answer, or None if the call goes live. Raises Refused on drift."""
    decision = await run.decide(ask)
    if isinstance(decision, Refuse):
        step = "" if decision.drift.step is None else f" at step {decision.drift.step}"
        raise Refused("drift", f"Drift{step}: {decision.drift.message}")
    return decision if isinstance(decision, Serve) else None


def log_event(run: RunState, event: Event, served: Serve | None = None) -> None:
    """Begins and ends an event that takes no time."""
    run.begin(event)
    run.end(event)
    if served:
        run.order.finish(served.event)
