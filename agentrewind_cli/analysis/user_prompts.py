"""Finds what the user typed in a request. Coding agents send context of their own under the user's role too."""

from itertools import takewhile

from agentrewind_cli.patterns import lazy_pattern
from agentrewind_cli.session.events import Prompt

_CONTEXT_TAGS = (
    r"system-reminder|ide_\w+|user-prompt-submit-hook|local-command-\w+|task-notification|available-deferred-tools",
    r"environment_context|user_instructions|subagent_notification|turn_aborted|recommended_plugins|skill",
    r"session_context|loaded_context|hook_context",
)
"""Those of Claude Code and OpenCode, of Codex, and of Gemini CLI."""
_BLOCK = lazy_pattern(rf"(?ms)^[ \t]*<({'|'.join(_CONTEXT_TAGS)})>.*?(?:(</\1>)|\Z)")
_CODEX_INSTRUCTIONS = lazy_pattern(r"(?s)\A\s*# AGENTS\.md instructions.*?(?:</INSTRUCTIONS>|\Z)")
_OWN_MESSAGES = ("This is the Gemini CLI. We are setting up", "System: Please continue", "Generate a title for this")
"""How Gemini CLI and OpenCode begin the messages that they write themselves."""


def typed_prompt(prompt: Prompt | None) -> str:
    """Returns the last thing that the user said since the model's last answer, if anything."""
    recent = takewhile(lambda message: message.role != "assistant", reversed(prompt.messages if prompt else []))
    return next(filter(None, (_typed(message.content) for message in recent if message.role == "user")), "")


def _typed(text: str) -> str:
    text = _BLOCK.sub(lambda found: "" if found[2] else found[0], _CODEX_INSTRUCTIONS.sub("", text)).strip()
    return "" if text.startswith(_OWN_MESSAGES) else text
