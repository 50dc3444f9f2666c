"""Presets for coding agents."""

from agentrewind.plugin import Preset, hookimpl


@hookimpl
def agentrewind_presets() -> list[Preset]:
    from agentrewind_plugins.presets.aider import Aider
    from agentrewind_plugins.presets.claude import ClaudeCode
    from agentrewind_plugins.presets.codex import Codex
    from agentrewind_plugins.presets.gemini import GeminiCli
    from agentrewind_plugins.presets.mini_swe_agent import MiniSweAgent
    from agentrewind_plugins.presets.opencode import OpenCode
    from agentrewind_plugins.presets.pi import Pi

    return [Aider(), ClaudeCode(), Codex(), GeminiCli(), MiniSweAgent(), OpenCode(), Pi()]
