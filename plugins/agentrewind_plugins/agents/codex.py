"""Codex's hooks, and a cut of its rollout."""

import time
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path

from agentrewind.plugin import CodingAgent, LogCut, Message, RewindError, as_object, as_objects, as_text, as_time
from agentrewind_plugins.agents.rows import as_lines, not_found, rows_of
from agentrewind_plugins.presets.settings import folder
from agentrewind_plugins.values import Json, content_text, parsed

_FLAGS_WITH_VALUE = (
    *("-c", "--config", "-m", "--model", "-s", "--sandbox", "-p", "--profile", "-i", "--image", "-o", "-C", "--cd"),
    *("--output-last-message", "--output-schema", "--color", "--add-dir", "--enable", "--disable", "--local-provider"),
)


class Codex(CodingAgent):
    name = "codex"
    project_settings = ".codex/hooks.json"
    hook_events = {"UserPromptSubmit": "prompt", "PreToolUse": "before", "PostToolUse": "after", "Stop": "stop"}
    quiet_tools = (
        *("view_image", "read_file", "list_dir", "grep_files", "update_plan", "request_user_input", "web_search"),
        *("spawn_agent", "wait_agent", "list_agents", "interrupt_agent", "close_agent", "resume_agent"),
        *("send_input", "send_message", "followup_task", "create_goal", "get_goal", "update_goal", "tool_search"),
    )
    file_tools = ("apply_patch",)
    after_install = "Codex runs them only once you trust the project and the hooks. It asks when you next start it."

    def user_settings(self, environ: Mapping[str, str]) -> Path:
        return _home(environ) / "hooks.json"

    def cut_log(self, cut: LogCut, environ: Mapping[str, str]) -> dict[str, bytes]:
        rows = rows_of(cut.log)
        kept = rows[: _end_before(rows, cut)]
        if not kept or kept[0].get("type") != "session_meta" or as_object(kept[0], "payload").get("history_base"):
            raise RewindError(f"The start of this conversation is not in {cut.log}, so it cannot be moved.")
        if any(map(_has_sealed_summary, kept)):
            problem = (
                "Codex compacted the conversation before this step, into an encrypted text that names the old folder."
            )
            raise RewindError(problem, "Choose a step before the compaction.")
        # A sub-agent's own log would still work in the old folder, so the new session must not find it.
        children = {id: str(uuid.uuid4()) for row in kept if (id := _child_of(row))}
        name = time.strftime(f"%Y/%m/%d/rollout-%Y-%m-%dT%H-%M-%S-{cut.new_id}.jsonl")
        return {str(_home(environ).absolute() / "sessions" / name): as_lines(cut.moved(kept, children))}

    def resume_command(self, session_id: str, arguments: Sequence[str]) -> list[str]:
        """After `exec`, most flags must come before `resume`, and the prompt after it."""
        if not arguments or arguments[0] not in ("exec", "e"):
            return ["codex", "resume", session_id, *arguments]
        flags, prompt = list[str](), list[str]()
        for index, word in enumerate(arguments[1:]):
            if word == "--":
                prompt += arguments[index + 1 :]
                break
            is_flag = (word.startswith("-") and word != "-") or arguments[index] in _FLAGS_WITH_VALUE
            (flags if is_flag else prompt).append(word)
        return ["codex", "exec", *flags, "resume", session_id, *prompt]


def _home(environ: Mapping[str, str]) -> Path:
    return folder(environ, "CODEX_HOME", ".codex")


def _end_before(rows: Sequence[Json], cut: LogCut) -> int:
    """Returns the number of rows that stay."""
    index = next((index for index, row in enumerate(rows) if _belongs_to_cut(row, cut)), None)
    if index is None:
        raise not_found(cut)
    end = index
    for number in range(index - 1, -1, -1):
        row, kind = rows[number], as_text(rows[number], "payload", "type")
        if isinstance(cut.before, Message):
            if kind == "task_started":
                return number
            if _is_from_model(row) or kind.endswith("_output"):  # The user typed it while a turn was running.
                break
        elif _is_from_model(row):
            end = number
        elif row.get("type") in ("response_item", "compacted") or kind in ("token_count", "task_started"):
            break
        elif kind in ("agent_message", "agent_reasoning") or _item_kind(row) in ("AgentMessage", "Reasoning"):
            end = number
    return end


def _belongs_to_cut(row: Json, cut: LogCut) -> bool:
    event, item = cut.before, as_object(row, "payload")
    if row.get("type") != "response_item":
        return False
    is_in_time = (as_time(row, "timestamp") or 0) >= (event.time or 0)
    said = content_text(item.get("content")).strip()
    if isinstance(event, Message):
        return is_in_time and item.get("role") == "user" and event.text.strip() in said
    if event.reply and event.reply.tool_calls:
        return event.reply.tool_calls[0].id == (item.get("call_id") or item.get("id"))
    return is_in_time and _is_from_model(row) and bool(event.reply and said in event.reply.text + event.reply.reasoning)


def _is_from_model(row: Json) -> bool:
    item = as_object(row, "payload")
    kind = as_text(item, "type")
    is_answer = item.get("role") == "assistant" or kind == "reasoning" or kind.endswith("_call")
    return row.get("type") == "response_item" and is_answer


def _item_kind(row: Json) -> str:
    return as_text(row, "payload", "item", "type")


def _has_sealed_summary(row: Json) -> bool:
    items = [as_object(row, "payload"), *as_objects(row, "payload", "replacement_history")]
    return any("compaction" in as_text(item, "type") and item.get("encrypted_content") for item in items)


def _child_of(row: Json) -> str:
    named = as_text(row, "payload", "item", "agent_thread_id") or as_text(row, "payload", "new_thread_id")
    is_output = as_text(row, "payload", "type") == "function_call_output"
    id = named or (as_text(parsed(as_text(row, "payload", "output")), "agent_id") if is_output else "")
    return id if len(id) == len(str(uuid.UUID(int=0))) else ""
