"""The variables that lead a planned program to its gateway."""

from collections.abc import Mapping

from agentrewind_cli.engine.matching.shapes import ROUTE_ALIAS
from agentrewind_cli.gateway import environment
from agentrewind_cli.gateway.plan import Plan
from agentrewind_cli.gateway.proxy import hosts
from agentrewind_cli.gateway.proxy import variables as proxy


def variables_for(plan: Plan, address: str, url: str) -> environment.Variables:
    """What to set for a program, given the gateway's address, and its URL with the token."""
    environ, providers = plan.program.environ, plan.registry.providers.values()
    used = [route.partition(ROUTE_ALIAS)[0] for route in plan.source.routes] if plan.source else []
    variables = dict(plan.restored)
    if plan.source:
        today = environment.applied(environ, variables)
        # A dummy would hide the real value that the program loads from a file.
        today = {name: value for file in plan.source.env_files.all for name, value in file.settings.items()} | today
        meta = plan.source.session.meta
        keyed = [*used, *(provider.name for provider in map(plan.registry.provider_at, used) if provider)]
        variables |= environment.dummy_keys(meta, providers, today, keyed, withhold=plan.routes is None)
    variables |= environment.redirection(url, providers, environ, plan.routes, used, plan.intercept)
    variables |= plan.preset.variables if plan.preset else {}
    return variables | _proxy_variables(plan, address, url, environment.applied(environ, variables))


def _proxy_variables(plan: Plan, address: str, url: str, environ: Mapping[str, str]) -> environment.Variables:
    url = proxy.proxy_url(address, url)
    watched = hosts.expand([hosts.ALL_PROVIDERS], plan.registry.providers)
    if plan.routes is None:  # A refusal needs no token.
        return proxy.guarding(url if plan.intercept else address, plan.intercept, watched, plan.allow_hosts, environ)
    if plan.intercept:
        return proxy.intercepting(url, plan.intercept, watched, environ)
    # --no-entropy is the way to run a program with none of our code in it.
    shims = plan.recorder is not None and plan.recorder.meta.entropy is not None
    # A shell or a process that outlives the gateway would lose its network to a proxy that it did not ask for.
    return proxy.watching(url, watched, environ, shims=shims) if plan.program.command else {}
