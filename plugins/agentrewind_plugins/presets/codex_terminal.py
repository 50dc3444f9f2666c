"""Codex at a terminal: what its requests say about the user's keys, and what its screen means."""

import re
from typing import Any

from agentrewind.plugin import Request, UserInput, as_objects, as_text, try_loads

_ITS_OWN = r"# AGENTS\.md instructions|<(environment_context|user_instructions|skill|\w+_notification|\w+_context)\b"
_IN_TEXT = {
    "<turn_aborted>": "interrupted the agent, or refused a tool",
    "<user_shell_command>": "ran a shell command with `!`",
    "<model_switch>": "used a slash command",
    "<user_action>": "used a slash command",
}
_REFUSED = r"(?s).{0,300}\b(?:aborted|rejected) by user"


def user_input(request: Request) -> UserInput | None:
    if b'turn_trigger\\":\\"exec' in request.body.data or b"x-codex-turn-metadata" not in request.body.data:
        return None
    body = request.body.json()
    turn = try_loads(as_text(body, "client_metadata", "x-codex-turn-metadata"))
    items = as_objects(body, "input")
    position = max((at + 1 for at, item in enumerate(items) if _is_models(item)), default=0)
    obstacle = next(filter(None, map(_obstacle, items[position:])), "")
    if as_text(turn, "thread_source") != "user":
        return UserInput(obstacle=obstacle) if obstacle and as_text(turn, "agent_name") != "/root" else None
    if as_text(turn, "request_kind") == "compaction":
        return UserInput(obstacle="had the conversation compacted")
    if not as_text(turn, "turn_trigger"):
        return None
    if as_text(turn, "history_initialization") not in ("", "new"):
        # The conversation's name is in a database that a re-run does not get, so it would ask the model for a new one.
        return UserInput(obstacle="resumed an earlier conversation in Codex's own screen")
    texts = (text for item in items[position:] if item.get("role") == "user" for text in _texts(item, "content"))
    if position and items[position - 1].get("name") == "request_user_input":
        obstacle = "answered a question of the agent"
    return UserInput(
        conversation=as_text(turn, "thread_id"),
        position=position,
        prompts=tuple(text for text in texts if text and not re.match(_ITS_OWN, text)),
        obstacle=obstacle,
    )


def screen_state(text: str) -> str:
    """The last line that begins with its mark is the line of input, or the chosen answer of a dialog."""
    above, found, below = text.rpartition("\n› ")
    if re.match(r"1\. Yes, (?:proceed|just this once)", below) and re.search(
        r"Would you like to|Do you want to", above
    ):
        return "asking"
    is_dialog = re.match(r"\d+\. ", below) and re.search(r"(?i)\benter (?:to )?(?:confirm|continue|select)", below)
    is_busy = "esc to interrupt)" in "".join(above.splitlines()[-4:])
    return "waiting" if found and not (is_dialog or is_busy) else ""


def _is_models(item: dict[str, Any]) -> bool:
    return item.get("role") == "assistant" or as_text(item, "type").endswith(("_call", "reasoning"))


def _texts(item: dict[str, Any], key: str) -> list[str]:
    return [as_text(item, key), *(as_text(part, "text") for part in as_objects(item, key))]


def _obstacle(item: dict[str, Any]) -> str:
    if item.get("role") == "user" and any(part.get("type") == "input_image" for part in as_objects(item, "content")):
        return "attached an image"
    if any(re.match(_REFUSED, text) for text in _texts(item, "output")):
        return "interrupted the agent, or refused a tool"
    return next(
        (what for text in _texts(item, "content") for sign, what in _IN_TEXT.items() if text.startswith(sign)), ""
    )
