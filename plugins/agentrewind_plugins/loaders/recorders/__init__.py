"""Loaders for other recorders' files. docs/reference/log-formats.md says what each one reads."""

from agentrewind.plugin import Loader, hookimpl


@hookimpl
def agentrewind_loaders() -> list[Loader]:
    # This package is imported at every start, and most commands need no loader.
    from agentrewind_plugins.loaders.recorders.aimock import AimockLoader
    from agentrewind_plugins.loaders.recorders.artrace import ArtraceLoader
    from agentrewind_plugins.loaders.recorders.typescript import TypeScriptLoader
    from agentrewind_plugins.loaders.recorders.vcr import CassetteLoader

    return [TypeScriptLoader(), ArtraceLoader(), AimockLoader(), CassetteLoader()]
