"""Presets for the coding agents that ignore the base-URL variables."""

from agentrewind.plugin import Preset, hookimpl


@hookimpl
def agentrewind_presets() -> list[Preset]:
    from agentrewind_plugins.presets.codex import Codex
    from agentrewind_plugins.presets.pi import Pi

    return [Codex(), Pi()]
