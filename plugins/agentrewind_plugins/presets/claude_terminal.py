"""Claude Code at a terminal: what its requests say about the user's keys, and what its screen means."""

import re
from typing import Any

from agentrewind.plugin import Request, UserInput, as_objects, as_text, try_loads

_ITS_OWN = ("<system-reminder>", "<task-notification>", "<local-command-caveat>", "Stop hook feedback:")
_IN_TEXT = {
    r"\[Request interrupted by user": "interrupted the agent",
    r"<command-(?:name|message)>|<local-command-std": "used a slash command",
    r"<bash-input>": "ran a shell command with `!`",
    r"(?s)<system-reminder>\s*The user sent a new message while": "sent a message while the agent was working",
    r"(?s).{0,999}Your task is to create a detailed summary of": "had the conversation compacted",
}
_IN_RESULT = {
    r"The user doesn't want to (?:proceed|take)|Permission for this tool use was denied\. The": "refused a tool",
    r"\[Request interrupted by user": "interrupted the agent",
    r"(?s).*<system-reminder>\s*The user sent a new message while": "sent a message while the agent was working",
}
_PASTED = r'(?s)\n\n<pasted_content id="\w+">\n(.*?)</pasted_content id="\w+">\n'
_DIALOG_TOOLS = ("AskUserQuestion", "ExitPlanMode")


def user_input(request: Request) -> UserInput | None:
    if not re.search(rb'"x-anthropic-billing-header:[^"]* cc_entrypoint=cli;', request.body.data):
        return None
    body = request.body.json()
    messages = as_objects(body, "messages")
    position = max((at + 1 for at, message in enumerate(messages) if message.get("role") == "assistant"), default=0)
    blocks = [block for message in messages[position:] if message.get("role") == "user" for block in _blocks(message)]
    asked = [block.get("name") for block in _blocks(messages[position - 1])] if position else []
    obstacle = next(filter(None, map(_obstacle, blocks)), "")
    if any(name in _DIALOG_TOOLS for name in asked):
        obstacle = "answered a question of the agent, or judged its plan"
    header = as_text(next(iter(as_objects(body, "system")), {}), "text")
    if "cc_is_subagent=true" in header:
        return UserInput(obstacle=obstacle)
    # A request for a title or for a check has one tool at most.
    is_suggestion = any(as_text(block, "text").startswith("[SUGGESTION MODE") for block in blocks)
    if len(as_objects(body, "tools")) <= 1 or is_suggestion:
        return None
    # A skill's text follows the result of the tool that loaded it.
    has_results = any(block.get("type") == "tool_result" for block in blocks)
    texts = [] if has_results and "Skill" in asked else [as_text(block, "text") for block in blocks]
    return UserInput(
        conversation=as_text(try_loads(as_text(body, "metadata", "user_id")), "session_id") or "the only one",
        position=position,
        prompts=tuple(text for text in texts if text and not text.lstrip().startswith(_ITS_OWN)),
        obstacle=obstacle,
    )


def pastes(prompt: str) -> list[str]:
    """It puts a tag around a paste that is long or has several lines. So other text must come in small pieces."""
    parts = re.split(_PASTED, prompt)
    if len(parts) == 1 and ("\t" in prompt or prompt != prompt.rstrip()):  # An older version had no such tag.
        return parts
    pieces = ([part] if index % 2 else re.findall(r".{1,400}\n?|\n", part) for index, part in enumerate(parts))
    return [piece for each in pieces for piece in each]


def screen_state(text: str) -> str:
    """Its line of input has a no-break space after the mark. Earlier prompts and choices have a plain one."""
    if re.search(r"(?m)^\W*Do you want to .*(?:\n.*){0,3}\n\W*❯ 1\. Yes$", text):
        return "asking"
    _, found, below = text.rpartition("\n❯\xa0")
    return "waiting" if found and "esc to interrupt" not in below.rpartition("──")[2] else ""


def _blocks(message: dict[str, Any]) -> list[dict[str, Any]]:
    return [{"text": text}] if (text := as_text(message, "content")) else as_objects(message, "content")


def _obstacle(block: dict[str, Any]) -> str:
    if block.get("type") in ("image", "document"):
        return "attached an image or a document"
    signs, text = _IN_TEXT, as_text(block, "text")
    if block.get("type") == "tool_result":
        signs, text = _IN_RESULT, "\n".join(as_text(inner, "text") for inner in _blocks(block))
    return next((what for sign, what in signs.items() if re.match(sign, text.lstrip())), "")
