"""The hooks of coding agents, and how each one goes on from a log."""

from agentrewind.plugin import CodingAgent, hookimpl


@hookimpl
def agentrewind_agents() -> list[CodingAgent]:
    from agentrewind_plugins.agents.claude import ClaudeCode
    from agentrewind_plugins.agents.codex import Codex

    return [ClaudeCode(), Codex()]
