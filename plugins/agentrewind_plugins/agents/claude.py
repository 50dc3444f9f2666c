"""Claude Code's hooks, and a cut of its log. The rows of a conversation form a tree, by `parentUuid`."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from agentrewind.plugin import CodingAgent, LogCut, ModelCall, RewindError, as_object, as_objects, as_text, as_time
from agentrewind_plugins.agents.rows import as_lines, not_found, rows_of
from agentrewind_plugins.presets.settings import folder
from agentrewind_plugins.values import Json

_LONGEST_NAME = 200
"""Claude Code shortens a longer name of a project's folder in a way that depends on its build."""
_THINKING = ("thinking", "redacted_thinking")


class ClaudeCode(CodingAgent):
    name = "claude"
    project_settings = ".claude/settings.local.json"
    hook_events = {
        "UserPromptSubmit": "prompt",
        "PreToolUse": "before",
        "PostToolUse": "after",
        "PostToolUseFailure": "after",
        "Stop": "stop",
    }
    quiet_tools = (
        *("Read", "Glob", "Grep", "LS", "LSP", "NotebookRead", "WebFetch", "WebSearch", "ToolSearch"),
        *("Agent", "Task", "ListAgents", "SendMessage", "AskUserQuestion", "EnterPlanMode", "ExitPlanMode"),
        *("TodoWrite", "TaskCreate", "TaskGet", "TaskList", "TaskUpdate", "CronList", "ScheduleWakeup"),
    )
    after_install = "They take effect when you next start Claude Code in a folder that you trust."

    def user_settings(self, environ: Mapping[str, str]) -> Path:
        return _home(environ) / "settings.json"

    def cut_log(self, cut: LogCut, environ: Mapping[str, str]) -> dict[str, bytes]:
        rows = [row for row in rows_of(cut.log) if row.get("uuid") and "parentUuid" in row]
        kept = _without_thinking(_before(rows, cut))
        if len(name := _name_of(str(cut.folder))) > _LONGEST_NAME:
            raise RewindError(f"The path {cut.folder} is too long for Claude Code's logs.", "Give a shorter --dir.")
        old_name = _name_of(next((as_text(row, "cwd") for row in rows if row.get("cwd")), str(cut.folder)))
        renamed = {f"/{old_name}/": f"/{name}/"}
        place = _home(environ).absolute() / "projects" / name / cut.new_id
        log = as_lines(cut.moved(kept, renamed))
        files = {f"{place}.jsonl": log}
        own = cut.log.with_name(cut.old_id)
        for path in _belonging(own, log):
            text = path.read_bytes().decode(errors="surrogateescape")
            content: bytes = cut.moved(text, renamed).encode(errors="surrogateescape")
            if path.suffix == ".jsonl":
                earlier = [row for row in rows_of(path) if not _is_later(row, kept[-1])]
                content = as_lines(cut.moved(_without_thinking(earlier), renamed))
            files[str(place / path.relative_to(own))] = content
        return files


def _home(environ: Mapping[str, str]) -> Path:
    return folder(environ, "CLAUDE_CONFIG_DIR", ".claude")


def _name_of(path: str) -> str:
    """JavaScript counts a rare character as two."""
    return re.sub(r"[^A-Za-z0-9]", lambda found: "--" if ord(found[0]) > 0xFFFF else "-", path)


def _before(rows: Sequence[Json], cut: LogCut) -> list[Json]:
    """Claude Code goes on from the newest row. So after a rewind, the rows of the abandoned branch must go too."""
    index = next((index for index, row in enumerate(rows) if _is_first_row(row, cut)), None)
    if index is None:
        raise not_found(cut)
    places = {row["uuid"]: number for number, row in enumerate(rows[:index])}
    if (parent := places.get(rows[index]["parentUuid"])) is None:
        raise RewindError(f"The conversation begins anew at step {cut.before.step}.", "Choose a later step.")
    # The results of parallel calls are on branches of their own, and may come later than the parent.
    asked = {block.get("id") for row in rows[: parent + 1] for block in _blocks(row) if block.get("type") == "tool_use"}
    results = [row for row in rows[parent + 1 : index] if any(_answers(block, asked) for block in _blocks(row))]
    return [*rows[: parent + 1], *results]


def _answers(block: Json, calls: set[object]) -> bool:
    return block.get("type") == "tool_result" and block.get("tool_use_id") in calls


def _is_first_row(row: Json, cut: LogCut) -> bool:
    event = cut.before
    if row.get("isSidechain"):
        return False
    if isinstance(event, ModelCall):
        return event.extra.get("id") in (as_text(row, "message", "id"), row["uuid"])
    is_result = any(block.get("type") == "tool_result" for block in _blocks(row))
    is_prompt = row.get("type") == "user" or as_text(row, "attachment", "type") == "queued_command"
    return is_prompt and not is_result and as_time(row, "timestamp") == event.time


def _blocks(row: Json) -> list[Json]:
    return as_objects(row, "message", "content")


def _without_thinking(rows: Sequence[Json]) -> list[Json]:
    """Thinking is signed, so the old folder cannot be replaced in it."""
    kept, parents = [], dict[object, object]()
    for row in rows:
        for key in ("parentUuid", "logicalParentUuid"):
            if row.get(key) in parents:
                row[key] = parents[row[key]]
        blocks = _blocks(row)
        others = [block for block in blocks if block.get("type") not in _THINKING]
        if blocks and not others:
            parents[row.get("uuid")] = row.get("parentUuid")
            continue
        if len(others) < len(blocks):
            as_object(row, "message")["content"] = others
        kept.append(row)
    return kept


def _belonging(own: Path, log: bytes) -> Iterator[Path]:
    """Yields the long tool results and the sub-agents' logs that the new log names."""
    for path in sorted(path for kind in ("tool-results", "subagents") for path in (own / kind).rglob("*")):
        name = path.name.partition(".")[0].removeprefix("agent-")
        if path.is_file() and not path.is_symlink() and name and name.encode(errors="replace") in log:
            yield path


def _is_later(row: Json, other: Json) -> bool:
    return (as_time(row, "timestamp") or 0) > (as_time(other, "timestamp") or 0)
