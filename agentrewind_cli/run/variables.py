"""Builds the environment variables that lead a program to its gateway."""

from collections.abc import Collection, Iterable, Mapping

from agentrewind_cli.engine.interfaces import Provider
from agentrewind_cli.engine.redaction.names import kind_of
from agentrewind_cli.gateway.dummies import dummy_for
from agentrewind_cli.gateway.plan import Plan
from agentrewind_cli.gateway.proxy import hosts
from agentrewind_cli.gateway.routes import Routes
from agentrewind_cli.program import environment
from agentrewind_cli.program.discovery import URL_VARIABLE
from agentrewind_cli.program.environment import Variables, is_steering
from agentrewind_cli.run import proxy_variables as proxy
from agentrewind_cli.run.base_urls import base_urls
from agentrewind_cli.session.events import ROUTE_ALIAS
from agentrewind_cli.session.meta import Meta

_PROXY_VARIABLES = ("http_proxy", "https_proxy", "all_proxy")


def redirection(
    url: str,
    providers: Iterable[Provider],
    environ: Mapping[str, str],
    routes: Routes | None,
    used: Collection[str],
    intercept: Collection[str] = (),
) -> Variables:
    """Points every client at the gateway. `used` has the routes of the recording that is replayed."""
    variables: Variables = {URL_VARIABLE: url}
    for provider in providers:
        # A signing provider that is intercepted is not redirected, because interception keeps its signatures valid.
        is_intercepted = provider.signing_variables and all(host in intercept for host in provider.hosts)
        is_wanted = provider.name in used or (not is_intercepted and provider.redirects(environ))
        for name, suffix in provider.url_variables.items():
            route = routes.for_variable(provider, name) if routes else None
            if is_wanted or environ.get(name) or (route and not route.is_default):
                variables[name] = f"{url}/{route.name if route else provider.name}{suffix}"
    if any(environ.get(name) for name in _both_cases(_PROXY_VARIABLES)):
        exempt = environ.get("no_proxy") or environ.get("NO_PROXY", "")
        if exempt != "*":
            variables |= dict.fromkeys(_both_cases(["no_proxy"]), f"{exempt},127.0.0.1".lstrip(","))
    return variables


def dummy_keys(
    meta: Meta,
    providers: Iterable[Provider],
    environ: Mapping[str, str],
    used: Collection[str],
    *,
    withhold: bool,
    has_login: bool = False,
) -> Variables:
    """Returns dummies for recorded secrets that this run lacks. With `withhold`, they also replace providers' keys."""
    recorded = [name for name in meta.secret_variables if name.isidentifier() and kind_of(name.upper())]
    names = [name for name in recorded if not environ.get(name) and not (meta.foreign and is_steering(name))]
    for provider in providers:
        present = [name for name in provider.key_variables if environ.get(name)]
        if withhold:
            names += present
        if provider.signing_variables:
            # These keys also work for other services, so only a replay of this provider's traffic replaces them.
            names += provider.signing_variables if withhold and provider.name in used else ()
        # The recorded program may have read its key from a file that is not here.
        elif provider.name in used and not present and not any(name in names for name in provider.key_variables):
            names += () if has_login else provider.key_variables[:1]
    return {name: dummy_for(name) for name in names}


def _has_login(plan: Plan) -> bool:
    """A coding agent prefers any key to its login. In a fork, that login may also be in the system's key ring."""
    copy = plan.files.copy or plan.files.agent_copy
    agents = copy.agents.agents if copy else ()
    if agents and plan.may_go_live and plan.destination is None:
        return True
    return any(login.exists() for agent in agents for login in agent.files.logins)


def _both_cases(names: Iterable[str]) -> list[str]:
    return [spelling for name in names for spelling in (name.upper(), name)]


def variables_for(plan: Plan, address: str, url: str) -> environment.Variables:
    """Returns the variables for a program. `address` is the gateway's address, and `url` adds the token to it."""
    environ, providers = plan.program.environ, plan.registry.providers.values()
    used = [route.partition(ROUTE_ALIAS)[0] for route in plan.source.routes] if plan.source else []
    variables = plan.files.moved(plan.source.restored) if plan.source else {}
    if plan.source:
        # A dummy would hide the real value that the program loads from a file.
        available = plan.source.available_variables
        meta = plan.source.session.meta
        keyed = [*used, *(provider.name for provider in map(plan.registry.provider_at, used) if provider)]
        variables |= dummy_keys(
            meta, providers, available, keyed, withhold=not plan.may_go_live, has_login=_has_login(plan)
        )
        variables |= {name: dummy_for(name) for name in plan.withheld_credentials}
    variables |= redirection(url, providers, environ, plan.routes, used, plan.intercept)
    # A re-run takes the way that its recording took, whatever the variables are today.
    redirected = [name for each in providers if each.name in used for name in each.url_variables]
    for name in plan.preset.unredirected if plan.preset else ():
        if not (name in redirected if plan.source else environ.get(name)):
            variables[name] = None
    variables |= base_urls(plan, url, variables)
    variables |= environment.provider_variables(providers, environ, is_rerun=plan.source is not None)
    variables |= plan.preset.variables if plan.preset else {}
    return variables | _proxy_variables(plan, address, url, environment.applied(environ, variables))


def _proxy_variables(plan: Plan, address: str, url: str, environ: Mapping[str, str]) -> environment.Variables:
    url = proxy.proxy_url(address, url)
    watched = hosts.expand([hosts.ALL_PROVIDERS], plan.registry.providers)
    if source := plan.source:
        # Some clients cannot send a token to a proxy, and one that only refuses connections needs none.
        needs_token = (
            plan.may_go_live or plan.intercept or plan.allow_hosts or source.services or not plan.program.command
        )
        # A caller's own servers need no guard but the shims, which look for model calls.
        is_loopback_open = not plan.program.command and not source.services
        exempt = environment.LOOPBACK_HOSTS if is_loopback_open else [address.partition("://")[2]]
        guarding = proxy.guarding(url if needs_token else address, plan.intercept, exempt)
        return guarding | proxy.shims(url, plan.intercept, watched, environ, is_sealed=True)
    shims = proxy.shims(url, plan.intercept, watched, environ)
    if plan.intercept:
        return proxy.intercepting(url, plan.intercept, environ) | shims
    # Without a command there is no proxy, because the user's shell would lose its network when the gateway ends.
    if not plan.program.command:
        return {}
    # With --no-entropy, the user has asked for a program with none of our code in it.
    has_shims = plan.recorder is not None and plan.recorder.meta.entropy is not None
    return proxy.watching(url, environ) | (shims if has_shims else {})
