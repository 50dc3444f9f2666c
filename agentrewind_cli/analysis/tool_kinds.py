"""Judges what a tool call does from its name and arguments. Recordings have no loader that could say it."""

import re
import shlex
from typing import Any

from msgspec.structs import replace

from agentrewind_cli.patterns import lazy_pattern
from agentrewind_cli.session import jsonio
from agentrewind_cli.session.events import Category, FileChange, ToolCall

_NAMES: dict[Category, str] = {
    "bash": "bash shell sh powershell terminal bash_command execute_bash exec_command execute_command shell_command "
    "container.exec local_shell local_shell_call run_bash run_command run_shell run_shell_command "
    "run_terminal_command run_terminal_cmd run_terminal_command_v2",
    "edit": "edit multiedit multi_edit notebookedit edit_file edit_file_v2 edit_existing_file replace replace_in_file "
    "search_replace str_replace strreplace single_find_and_replace apply_patch applypatch patch "
    "delete_file remove_file move_file rename_file",
    "write": "write write_file writefile write_to_file write_text_file create_file create_new_file save_file",
    "read": "read read_file readfile read_file_v2 read_text_file read_file_range read_many_files view_file glob grep "
    "ls list_dir list_directory list_files grep_search file_search file_glob_search search_file_content "
    "codebase_search",
}
_CATEGORIES = {name: category for category, names in _NAMES.items() for name in names.split()}
_EDITORS = frozenset({"str_replace_editor", "str_replace_based_edit_tool", "text_editor", "file_editor"})
_EDITOR_COMMANDS: dict[str, Category] = {"view": "read", "create": "write"}
_PATH = ("file_path", "path", "filePath", "filepath", "target_file", "notebook_path", "filename", "file")
_CODE_FAILED = lazy_pattern(r'\AScript failed|"exit_code": ?-?[1-9]')
_NUMBERED_LINE = lazy_pattern(r"\s*1(\t|→|: |\|)")


def classified(call: ToolCall) -> ToolCall:
    """Returns the call with its category, and with its command, folder and file changes if the arguments show them."""
    if call.category is not None:
        return call
    name, args = call.name.lower(), _named(call.args)
    if name == "exec" and call.command is None and "tools" in (source := _text(args, "input") or ""):
        return _of_code(call, source)
    category = "bash" if call.command is not None else _category(name, args)
    if category != "bash":
        return replace(call, category=category, changes=call.changes or _changes(call, category, args))
    command = call.command if call.command is not None else _script(args)
    cwd = call.cwd or _text(args, "workdir", "cwd", "dir_path", "working_directory", "directory")
    return replace(call, category=category, command=command, cwd=cwd)


def _of_code(call: ToolCall, source: str) -> ToolCall:
    """In code mode, JavaScript calls the other tools. Their commands become one shell script."""
    from agentrewind_cli.analysis.javascript import UNKNOWN, calls_on

    commands: list[tuple[str, str, bool]] = []
    changes: list[FileChange] = []
    is_read = True
    for nested in calls_on("tools", source):
        inner = classified(ToolCall(name=nested.name, args=nested.argument))
        is_acting = inner.category in ("bash", "edit", "write")
        is_typing = nested.name == "write_stdin" and _named(nested.argument).get("chars", "") != ""
        is_whole = UNKNOWN not in (f"{inner.command}{inner.cwd}" if inner.command else str(nested.argument))
        is_read &= bool(nested.name) and not is_typing and (not is_acting or is_whole)
        changes += [each if is_whole else FileChange(path=each.path, action="edit") for each in inner.changes]
        if inner.command and inner.command != UNKNOWN:
            commands.append((inner.command, inner.cwd or "", nested.is_conditional))
    folders = {folder for _, folder, _ in commands}
    shared = folders.pop() if len(folders) == 1 and not changes and is_read else ""
    lines = [_alone(script, "" if shared else folder, is_conditional) for script, folder, is_conditional in commands]
    # To the shell's reader, this is a program whose effects cannot be told.
    command = "\n".join(lines if is_read else [*lines, UNKNOWN]) or None
    category: Category = "edit" if changes else "other"
    call = replace(call, category="bash" if command else category, command=command, changes=changes)
    if call.observed and _CODE_FAILED.search(str(call.result)):
        # The patches before the one that failed were applied, and the result does not say which those are.
        call.outcome = "unknown" if len(changes) > 1 and not command else "error"
    return replace(call, cwd=shared or call.cwd)


def _alone(script: str, folder: str, is_conditional: bool) -> str:
    """Each command ran in its own shell, so a `cd` must not affect the next one."""
    if folder:
        script = f'cd "{folder}"\n{script}' if "${" in folder else f"cd {shlex.quote(folder)}\n{script}"
    if re.search(r"\b(cd|pushd)\b", script):
        script = f"(\n{script}\n)"
    return f'if [ "$condition" ]; then\n{script}\nfi' if is_conditional else script


def _named(args: Any) -> dict[str, Any]:
    """Returns the arguments by name. A single value without a name is called `input`."""
    if isinstance(args, str) and args.lstrip().startswith("{"):
        args = jsonio.try_loads(args, args)
    return args if isinstance(args, dict) else {"input": args}


def _text(args: dict[str, Any], *keys: str) -> str | None:
    for key in keys:
        if key in args and isinstance(value := args[key], str):
            return value
    return None


def _category(name: str, args: dict[str, Any]) -> Category:
    if name.startswith("mcp_"):
        return "mcp"
    if name in _EDITORS:
        return _EDITOR_COMMANDS.get(_text(args, "command") or "", "edit")
    return _CATEGORIES.get(name, "other")


def _script(args: dict[str, Any]) -> str | None:
    for key in ("command", "cmd", "script", "keystrokes", "argv", "input"):
        value = args.get(key)
        if isinstance(value, str):
            return value
        if isinstance(value, list) and value and all(isinstance(word, str) for word in value):
            if len(value) == 3 and value[0].endswith("sh") and value[1] in ("-c", "-lc"):
                return str(value[2])
            return value[0] if len(value) == 1 else shlex.join(value)
    return None


def _changes(call: ToolCall, category: Category, args: dict[str, Any]) -> list[FileChange]:
    name, path = call.name.lower(), _text(args, *_PATH)
    if category == "edit" and "*** Begin Patch" in (patch := _text(args, "input", "patch", "patchText") or ""):
        return patch_changes(patch)
    if name in ("move_file", "rename_file"):
        source = _text(args, "source", "src", "old_path", *_PATH)
        target = _text(args, "destination", "dst", "new_path")
        return [FileChange(path=source, action="edit", diff="", moved_to=target)] if source and target else []
    if not path:
        return []
    if name in ("delete_file", "remove_file"):
        return [FileChange(path=path, action="delete")]
    if category == "write":
        return [FileChange(path=path, action="write", after=_text(args, "content", "contents", "file_text", "text"))]
    if category == "edit":
        return [FileChange(path=path, action="edit", edits=_replacements(args))]
    if name == "read_file" and len(args) == 1 and _is_bare_text(call):
        return [FileChange(path=path, action="read", before=call.result)]
    return []


def _is_bare_text(call: ToolCall) -> bool:
    """Only a wrapped tool's result can be the file's exact text. A result sent to a model may have been changed."""
    return not call.observed and isinstance(call.result, str) and not _NUMBERED_LINE.match(call.result)


def _replacements(args: dict[str, Any]) -> list[tuple[str, str, bool]]:
    """Returns all of the call's replacements, or none if one of them cannot be read."""
    found = []
    for edit in args["edits"] if isinstance(args.get("edits"), list) else [args]:
        fields = _named(edit)
        old = _text(fields, "old_string", "oldString", "old_str", "oldText", "old_text", "old")
        new = _text(fields, "new_string", "newString", "new_str", "newText", "new_text", "new")
        if old is None or new is None:
            return []
        found.append((old, new, bool(fields.get("replace_all") or fields.get("replaceAll"))))
    return found


_SECTION = lazy_pattern(r"^\*\*\* (Add|Update|Delete) File: (.+)\n?", re.MULTILINE)
_NUMBERS = lazy_pattern(r"^@@ -\d.*")
"""The tool ignores line numbers, so those that a model wrote are often wrong."""
_MOVE = "*** Move to: "


def patch_changes(patch: str) -> list[FileChange]:
    """One change for each file that the patch names."""
    parts = _SECTION.split(patch)
    return [_change(*parts[start : start + 3]) for start in range(1, len(parts), 3)]


def _change(verb: str, name: str, body: str) -> FileChange:
    path, lines = name.strip(), body.partition("*** End Patch")[0].removesuffix("\n").split("\n")
    if verb == "Delete":
        return FileChange(path=path, action="delete")
    if verb == "Add":
        return FileChange(path=path, action="create", after="".join(f"{x[1:]}\n" for x in lines if x.startswith("+")))
    moved_to = lines[0].removeprefix(_MOVE).strip() if lines[0].startswith(_MOVE) else None
    hunks = "".join(f"{_NUMBERS.sub('@@', x)}\n" for x in lines if body and not x.startswith("*** "))
    diff = hunks if not hunks or hunks.startswith("@@") else f"@@\n{hunks}"
    return FileChange(path=path, action="edit", diff=diff, moved_to=moved_to)
