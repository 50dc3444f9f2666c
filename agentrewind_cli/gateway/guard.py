"""Refuses and lists the traffic that a replayed program sends past its recording."""

from urllib.parse import urlsplit

from agentrewind_cli.engine.codec import error_response
from agentrewind_cli.engine.drift import Drift
from agentrewind_cli.gateway.http.server import Incoming, Responder
from agentrewind_cli.gateway.run import Run


def destination(incoming: Incoming) -> tuple[str, int]:
    """The host and port that a proxy request is for."""
    try:
        url = urlsplit(f"https://{incoming.target}" if incoming.method == "CONNECT" else incoming.target)
        return url.hostname or "", url.port or (443 if url.scheme == "https" else 80)
    except ValueError:
        return "", 0


def refuse_traffic(run: Run, incoming: Incoming, responder: Responder) -> None:
    host, port = destination(incoming)
    address = f"{host}:{port}"
    if run.plan.routes is None:
        if not run.blocked[address] and run.plan.registry.provider_at(host):
            message = f"The program tried to reach {host} itself, past the gateway."
            run.plan.policy.note(Drift(kind="network", message=message))
        run.blocked[address] += 1
    response = error_response(403, f"agentrewind refused a connection to {host}. --allow-host {host} permits it.")
    response.headers["x-should-retry"] = "false"
    responder.send(response)
