"""Codex's tool calls: their commands, their outputs and the files that they changed."""

import re
import shlex
from typing import Any

from agentrewind.plugin import FileChange, ToolCall, as_list, as_object, as_text
from agentrewind_plugins.loaders.calls import exited, finish, tool_call, whole_read, within
from agentrewind_plugins.values import Json, content_text, local_path, maybe_text, parsed

CODE_MODE = "exec"
_BUILT_IN = {
    "local_shell_call": "shell",
    "web_search_call": "web_search",
    "tool_search_call": "tool_search",
    "image_generation_call": "image_generation",
}
CALL_TYPES = frozenset({"function_call", "custom_tool_call", *_BUILT_IN})

_STATUS = re.compile(r"^(?:Exit code:|Process exited with code) (-?\d{1,10})$", re.MULTILINE)
_RUNNING = re.compile(r"^Process running with session ID (\d+)", re.MULTILINE)
_HEADER = re.compile(r"Chunk ID: |Command: |Exit code: |Wall time|Script (?:completed|failed|running)")
_REFUSAL = re.compile(
    r"(?:Script error:\s*)?(?:(?:exec command|patch) rejected|rejected by user|approval policy is .*reject command"
    r"|.{0,40} failed.{0,400}Rejected\(|.{0,200} rejected: blocked by policy)"
)
_FAILURE = re.compile(r"apply_patch verification failed|failed to |unsupported call|execution error|\w+ failed\b")
_PRINT = re.compile(
    r"""(?:cat|head -n? ?(?P<head>\d{1,9})|sed -n (["']?)1,(?P<sed>\d{1,9})p\2)"""
    r""" +(["']?)(?P<path>[\w./][\w./-]*)\4"""
)
_CUT = re.compile(r"\d+ (?:tokens|chars|bytes) truncated|\[\.\.\. omitted|^Total output lines|\ufffd")


def call_of(item: Json, time: float | None, cwd: str) -> ToolCall:
    name = as_text(item, "name") or _BUILT_IN.get(item["type"], "")
    args = parsed(item["arguments"]) if "arguments" in item else item.get("input", item.get("action"))
    call = tool_call(name, args, as_text(item.get("call_id") or item.get("id")), time=time, cwd=cwd)
    if name == CODE_MODE:
        call.changes = []  # The log's own records of the patches follow, and are more exact than the script.
    elif call.command and call.command.lstrip().startswith(("apply_patch", "applypatch")):
        argv = as_list(args, "command")
        patch = as_text(argv[1]) if len(argv) == 2 else call.command
        call.category = "edit"
        call.command = None
        call.changes = tool_call("apply_patch", patch).changes
    elif "__" in name or as_text(item, "namespace").startswith("mcp"):
        call.category = "mcp"
    if item["type"] in ("web_search_call", "image_generation_call"):  # The server ran it, and no output follows.
        finish(call, None, "error" if item.get("status") == "failed" else "ok")
    return call


def add_command(call: ToolCall, command: str, folder: str) -> None:
    """Adds one of several commands. Each ran in its own shell, so a `cd` must not affect the next one."""
    folder = within(call.cwd or "", folder)
    if folder != (call.cwd or ""):
        command = f"cd {shlex.quote(folder)}\n{command}"
    if re.search(r"\b(cd|pushd)\b", command):
        command = f"(\n{command}\n)"
    call.command = f"{call.command}\n{command}" if call.command else command


def command_of(item: Json) -> tuple[str, str]:
    """Returns the script and the folder of a command that has run."""
    return tool_call("shell", {"command": item.get("command")}).command or "", local_path(item.get("cwd"))


def read_output(call: ToolCall, output: Any, time: float | None) -> str:
    """Gives a call its output. Returns the number of its process, if that is still running."""
    header, body, status = _split(output)
    changes, reported = call.changes, call.outcome
    if status is not None:
        exited(call, body, status, time)
    elif _REFUSAL.match(body.lstrip()):
        finish(call, body, "refused", time)
    elif header.startswith("Script failed") or (not header and _FAILURE.match(body)):
        finish(call, body, "error", time)
    else:
        is_unfinished = "running" in header or body.startswith("aborted")
        finish(call, body, "unknown" if is_unfinished else "ok", time)
    if call.name == CODE_MODE:  # A script that fails keeps what it did before.
        call.changes = changes or (tool_call(CODE_MODE, call.args).changes if call.outcome == "ok" else [])
        if call.outcome == "refused" and (changes or reported != "unknown"):
            call.outcome = "error"
    elif reported != "unknown" and status is None:
        finish(call, body, reported, time)
    elif status == 0 and (printed := _PRINT.fullmatch(call.command or "")) and not _CUT.search(body):
        limit = printed["head"] or printed["sed"]
        is_whole = not as_object(call.args).get("tty") and (not limit or body.count("\n") < int(limit))
        call.changes = whole_read(within(call.cwd or "", printed["path"]), body) if is_whole else []
    running = _RUNNING.search(header)
    return running[1] if running else ""


def _split(output: Any) -> tuple[str, str, int | None]:
    """Returns the lines that Codex puts before an output, the output itself, and the exit status."""
    whole = content_text(as_object(output).get("content", output))
    wrapped = parsed(whole) if whole.startswith('{"output"') else None
    if isinstance(status := as_object(wrapped, "metadata").get("exit_code"), int):
        return "", as_text(wrapped, "output"), status
    if not _HEADER.match(whole):
        return "", whole, None
    header, _, body = whole.partition("\nOutput:\n")
    found = _STATUS.search(header)
    return header, body, int(found[1]) if found else None


def changes_of(changes: Json) -> list[FileChange]:
    """Reads the record that Codex writes after it has applied a patch."""
    found = []
    for path in changes:
        change = as_object(changes, path)
        kind, content = change.get("type"), maybe_text(change.get("content"))
        if kind == "add":
            found.append(FileChange(path=path, action="create", after=content))
        elif kind == "delete":
            found.append(FileChange(path=path, action="delete", before=content))
        elif kind == "update":
            diff = maybe_text(change.get("unified_diff"))
            target = maybe_text(change.get("move_path"))
            found.append(FileChange(path=path, action="edit", diff=diff, moved_to=target))
    return found
