"""Some clients send traces to their provider's host. A recording lets them, and does not take them for calls."""

from collections.abc import Collection

from agentrewind_cli.gateway.plan import GatewayReport, Plan
from agentrewind_cli.gateway.proxy.hosts import Origin


def is_trace(plan: Plan, url: str) -> bool:
    return plan.mode == "record" and any(url == each.trace_url for each in plan.registry.providers.values())


def excuse_traces(plan: Plan, report: GatewayReport, clients: Collection[str]) -> None:
    """A tunnel shows only its host. So we go by the `clients` that made the recorded calls, and by their settings."""
    for provider in plan.registry.providers.values() if plan.mode == "record" and report.bypassed else ():
        origin = Origin.of(provider.trace_url)
        is_off = any(plan.program.environ.get(name) == value for name, value in provider.rerun_variables.items())
        is_traced = not is_off and any(client.startswith(provider.tracing_clients) for client in clients)
        if is_traced and origin and origin.name in report.bypassed:
            report.tunnelled[origin.name] += report.bypassed.pop(origin.name)
