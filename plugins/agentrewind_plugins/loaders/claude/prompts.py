"""Separates what the user typed from what Claude Code wrote in the user's name."""

import re

from agentrewind_plugins.loaders.claude.lines import Block, Source
from agentrewind_plugins.values import tagged

_CONTEXT = re.compile(r"\s*<(ide_\w+|system-reminder|user-prompt-submit-hook)>.*?</\1>\s*", re.DOTALL)
_NOT_TYPED = re.compile(r"<(?:command-|local-command-|bash-|task-notification|teammate-message)|\[Request interrupted")


def user_text(blocks: list[Block]) -> str:
    """Returns the text and the images of a user record, without the context that the editor put before them."""
    return "\n".join(filter(None, map(_block_text, blocks)))


def _block_text(block: Block) -> str:
    if isinstance(block.source, Source):
        return f"[{block.source.media_type or block.type}]"
    said = block.text or ""
    while context := _CONTEXT.match(said):
        said = said[context.end() :]
    return said


def is_typed(said: str) -> bool:
    return bool(said) and not _NOT_TYPED.match(said)


def slash_command(said: str) -> str:
    """Returns the slash command as it was typed, or an empty string if this is none."""
    name = tagged(said, "command-name") if said.startswith("<command-") else None
    return f"{name} {tagged(said, 'command-args') or ''}".strip() if name else ""
