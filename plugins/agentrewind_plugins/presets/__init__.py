"""Presets for coding agents."""

from agentrewind.plugin import Preset, hookimpl


@hookimpl
def agentrewind_presets() -> list[Preset]:
    from agentrewind_plugins.presets.claude import ClaudeCode
    from agentrewind_plugins.presets.codex import Codex
    from agentrewind_plugins.presets.pi import Pi

    return [ClaudeCode(), Codex(), Pi()]
