"""What becomes of traffic that goes past the recording: a replay refuses and lists it, and a live run takes note."""

from agentrewind_cli.engine.drift import Drift
from agentrewind_cli.engine.interfaces import error_response
from agentrewind_cli.gateway.http.server_connection import Responder
from agentrewind_cli.gateway.proxy.hosts import Origin
from agentrewind_cli.gateway.state import RunState


def refuse_traffic(run: RunState, origin: Origin, responder: Responder) -> None:
    host = origin.host
    if not run.blocked[origin.address] and run.plan.registry.provider_at(host):
        message = f"The program tried to reach {host} itself, past the gateway."
        run.plan.policy.note(Drift(kind="network", message=message))
    run.blocked[origin.address] += 1
    response = error_response(403, f"agentrewind refused a connection to {host}. --allow-host {host} permits it.")
    response.headers["x-should-retry"] = "false"
    responder.send(response)


def note_bypass(run: RunState, origin: Origin) -> None:
    (run.bypassed if run.plan.registry.provider_at(origin.host) else run.tunnelled)[origin.name] += 1


def note_distrust(run: RunState, origin: Origin, reason: str) -> None:
    run.say_once(
        f"The program broke off TLS with the intercepted {origin.name} ({reason.lower().replace('_', ' ')}). "
        "If it has certificate authorities of its own, have it trust $SSL_CERT_FILE too."
    )
