"""Tells the shims which address of the gateway stands for each base URL in a program's .env files.

The variable has a word for each URL: the name of its variable, its digest and the gateway's address, with commas
between. It does not have the URL itself, which may hold a password.
"""

from agentrewind_cli.gateway.plan import Plan
from agentrewind_cli.program.environment import Variables

BASE_URLS_VARIABLE = "AGENTREWIND_BASE_URLS"


def base_urls(plan: Plan, url: str, redirected: Variables) -> Variables:
    """`redirected` has the variables that lead to the gateway at `url`."""
    holder = plan.routes or plan.source
    if holder is None or not plan.program.command:
        return {}
    words = []
    for provider in plan.registry.providers.values():
        for name in filter(redirected.get, provider.url_variables):
            for digest in holder.env_files.with_urls(name):
                route = plan.routes.for_file_url(provider, name, digest).name if plan.routes else provider.name
                words.append(f"{name},{digest},{url}/{route}{provider.url_variables[name]}")
    return {BASE_URLS_VARIABLE: " ".join(words)} if words else {}
