"""Codex's tool calls: their commands, their outputs and the files that they changed."""

import re
import shlex
from typing import Any, NamedTuple

from agentrewind.plugin import FileChange, Outcome, ToolCall, as_list, as_object, as_text
from agentrewind_plugins.loaders.calls import exited, finish, tool_call, whole_read, within
from agentrewind_plugins.values import Json, content_text, lines, local_path, maybe_text, parsed

CODE_MODE = "exec"
_BUILT_IN = {
    "local_shell_call": "shell",
    "web_search_call": "web_search",
    "tool_search_call": "tool_search",
    "image_generation_call": "image_generation",
}
ABORTED = "aborted by user"
IMAGE_TOOLS = ("image_generation", "imagegen")
CALL_TYPES = frozenset({"function_call", "custom_tool_call", *_BUILT_IN})

_STATUS = re.compile(r"^(?:Exit code:|Process exited with code) (-?\d{1,10})$", re.MULTILINE)
_RUNNING = re.compile(r"^Process running with session ID (\d+)", re.MULTILINE)
_CELL = re.compile(r"Script running with cell ID (\S+)")
_HEADER = re.compile(r"Chunk ID: |Command: |Exit code: |Wall time|Script (?:completed|failed|running|terminated)")
_REFUSAL = re.compile(
    r"(?:Script error:\s*)?(?:(?:exec command|patch) rejected|rejected by user|approval policy is .*reject command"
    r"|.{0,40} failed.{0,400}Rejected\(|.{0,200} rejected: blocked by policy"
    r"|user (?:rejected|cancelled) MCP tool call|.{0,40}This action was rejected due to)"
)
_FAILURE = re.compile(
    r"apply_patch verification failed|failed to |unable to |unsupported call|execution error|\w+ failed\b"
)
_PRINT = re.compile(
    r"""(?:cat|head -n? ?(?P<head>\d{1,9})|sed -n (["']?)1,(?P<sed>\d{1,9})p\2)"""
    r""" +(["']?)(?P<path>[\w./][\w./-]*)\4"""
)
_CUT = re.compile(r"\d+ (?:tokens|chars|bytes) truncated|\[\.\.\. omitted|^Total output lines|\ufffd")
_WRAPPER_DEPTH = 3


class Output(NamedTuple):
    header: str
    """The lines that Codex puts before an output."""
    body: str
    status: int | None = None
    processes: tuple[str, ...] = ()
    """The commands that are still running."""

    @property
    def cell(self) -> str:
        """The id of a script that is still running."""
        found = _CELL.match(self.header)
        return found[1] if found else ""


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


def mcp_failed(item: Json) -> bool:
    result = as_object(item, "result")
    return item.get("status") == "failed" or "Err" in result or bool(as_object(result, "Ok").get("isError"))


def read_output(call: ToolCall, output: Any, time: float | None) -> Output:
    """Gives a call its output. Before that, its outcome and changes are what the log's events have reported."""
    shown = header, body, status, _ = _split(output)
    reported = call.outcome
    if call.name == CODE_MODE:
        _settle_script(call, shown, time)
    elif reported == "refused" or ((status is None or (status and not header)) and _REFUSAL.match(body.lstrip())):
        finish(call, body, "refused", time)
    elif status is not None:
        exited(call, body, status, time)
    else:
        finish(call, body, _outcome(header, body) if reported == "unknown" else reported, time)
    if status == 0 and (printed := _PRINT.fullmatch(call.command or "")) and _is_one_output(call, body):
        limit = printed["head"] or printed["sed"]
        is_whole = not as_object(call.args).get("tty") and (not limit or body.count("\n") < int(limit))
        call.changes = whole_read(within(call.cwd or "", printed["path"]), body) if is_whole else []
    return shown


def _is_one_output(call: ToolCall, body: str) -> bool:
    """A script can print anything beside the output of its command."""
    return call.name != CODE_MODE and not _CUT.search(body)


def _outcome(header: str, body: str) -> Outcome:
    if header.startswith("Script failed") or (not header and _FAILURE.match(body)):
        return "error"
    return "unknown" if "running" in header or body.startswith("aborted") else "ok"


def _settle_script(call: ToolCall, shown: Output, time: float | None) -> None:
    """A script completes even if its commands fail. One that fails keeps what it did before."""
    changes, reported = call.changes, call.outcome
    outcome = _outcome(shown.header, shown.body)
    status = call.extra.get("exitCode") or shown.status
    if reported == "refused" or _REFUSAL.match((shown.body.rpartition("Script error:")[2]).lstrip()):
        has_run = changes or call.extra.get("commands") or shown.status is not None
        finish(call, shown.body, "error" if has_run else "refused", time)
    elif status:
        exited(call, shown.body, status, time)
    else:
        finish(call, shown.body, "error" if reported == "error" else outcome, time)
    has_completed = outcome == "ok" and reported not in ("refused", "error") and call.outcome != "refused"
    call.changes = changes or (tool_call(CODE_MODE, call.args).changes if has_completed else [])


def _split(output: Any) -> Output:
    whole = content_text(as_object(output).get("content", output))
    wrapped = parsed(whole) if whole.startswith('{"output"') else None
    if isinstance(status := as_object(wrapped, "metadata").get("exit_code"), int):
        return Output("", as_text(wrapped, "output"), status)
    if not _HEADER.match(whole):
        return Output("", _unescaped(whole))
    header, _, body = whole.partition("\nOutput:\n")
    if header.startswith("Script"):
        return _script_output(header, body.removeprefix("\n"))
    if not body and header.endswith(f"\n{ABORTED}"):
        return Output(header, ABORTED)
    found = _STATUS.search(header)
    return Output(
        header, body if found else _unescaped(body), int(found[1]) if found else None, tuple(_RUNNING.findall(header))
    )


def _unescaped(text: str) -> str:
    """The parts of an MCP tool's result are logged as JSON inside a string."""
    return (content_text(parsed(text)) or text) if text.startswith('[{"type":"text"') else text


def _script_output(header: str, body: str) -> Output:
    """A script usually prints the result of each command as one line of JSON."""
    texts: list[str] = []
    results: list[Json] = []
    for line in body.split("\n"):
        found = _results_in(parsed(line), _WRAPPER_DEPTH) if '"output":' in line else []
        texts.append(lines(each["output"].removesuffix("\n") for each in found) if found else line)
        results += found
    statuses = [each["exit_code"] for each in results if isinstance(each.get("exit_code"), int)]
    processes = tuple(str(each["session_id"]) for each in results if each.get("session_id") is not None)
    return Output(header, "\n".join(texts), next(filter(None, statuses), 0) if statuses else None, processes)


def _results_in(value: Any, depth: int) -> list[Json]:
    """Returns the results of commands in a value, or none if it holds other data that would be lost."""
    if isinstance(as_object(value).get("output"), str) and not value.keys().isdisjoint(("exit_code", "session_id")):
        return [value]
    inner = value if isinstance(value, list) else [x for x in as_object(value).values() if isinstance(x, dict | list)]
    found = [_results_in(each, depth - 1) for each in inner] if depth else []
    return [result for each in found for result in each] if all(found) else []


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
