"""Loaders for logs, traces and the files of other recorders. docs/reference/log-formats.md describes each one."""

from agentrewind.plugin import Loader, hookimpl


@hookimpl
def agentrewind_loaders() -> list[Loader]:
    # This package is imported at every start, and most commands need no loader.
    from agentrewind_plugins.loaders.aider import AiderLoader
    from agentrewind_plugins.loaders.atif import AtifLoader
    from agentrewind_plugins.loaders.claude import ClaudeLoader
    from agentrewind_plugins.loaders.codex import CodexLoader
    from agentrewind_plugins.loaders.continue_ import ContinueLoader
    from agentrewind_plugins.loaders.cursor import CursorLoader, CursorTranscriptLoader
    from agentrewind_plugins.loaders.gemini import GeminiLoader
    from agentrewind_plugins.loaders.opencode import OpenCodeLoader
    from agentrewind_plugins.loaders.otlp import OtlpLoader
    from agentrewind_plugins.loaders.recorders.aimock import AimockLoader
    from agentrewind_plugins.loaders.recorders.artrace import ArtraceLoader
    from agentrewind_plugins.loaders.recorders.typescript import TypeScriptLoader
    from agentrewind_plugins.loaders.recorders.vcr import CassetteLoader

    agents = [ClaudeLoader(), CodexLoader(), CursorLoader(), CursorTranscriptLoader(), GeminiLoader()]
    agents += [OpenCodeLoader(), AiderLoader(), ContinueLoader()]
    traces = [AtifLoader(), OtlpLoader()]
    recorders = [TypeScriptLoader(), ArtraceLoader(), AimockLoader(), CassetteLoader()]
    return agents + traces + recorders
