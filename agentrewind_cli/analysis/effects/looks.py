"""What the agent saw of files without reading them whole. It shows whether an older copy is exact."""

import posixpath
import re
import stat
from collections.abc import Iterator, Sequence
from functools import lru_cache

from agentrewind_cli.analysis.effects.command import Command
from agentrewind_cli.analysis.effects.effect import Effect
from agentrewind_cli.analysis.effects.programs import PROGRAMS
from agentrewind_cli.analysis.effects.words import CommandArguments, Word, covers, located
from agentrewind_cli.session.events import ToolCall

LINES = "lines"
"""A look that shows lines of the file at `path`, perhaps with numbers."""
_MATCHES = "matches"
"""A look that shows lines which each begin with a file's name, relative to the folder `path`."""
_LISTING = "listing"
"""A look that shows what `ls -l` printed for `path`, in the folder `source`."""
_STATUS = "status"
"""A look that shows all that `git status` printed in the folder `path`."""

_SEARCHES = ("grep", "egrep", "fgrep", "rg")
_VALUED = {
    **dict.fromkeys(_SEARCHES, "-e -f -m -A -B -C -g -t --regexp --include --exclude --exclude-dir --glob --type"),
    **dict.fromkeys(("head", "tail"), "-n -c"),
    "sed": "-e -f",
    "nl": "-b -w -s",
    "cat": "",
}
_PRINTS_NO_LINES = frozenset({"", "echo", "ls", "pwd", "true", "wc", *PROGRAMS} - {"awk", "gawk", "perl", "ruby"})
_SEARCH_TOOLS = ("grep", "grep_search", "search_file_content")
_WHOLE_STATUS = {"-s", "-b", "-sb", "-bs", "--short", "--branch", "--long", "--porcelain", "--porcelain=v1", "-uall"}
_DIVERTED = re.compile(r"\$\(|`|status[^;&\n]*(?:2>&1 *)?(?:(?<!\|)\|(?!\|)|(?<!2)>|&>)|[)}] *[|>]")
_CUT = re.compile(r"truncated|omitted|<persisted-output>|in background|running with session", re.IGNORECASE)
_NUMBER = re.compile(r" *\d+[-:\t→]")
_LISTED = re.compile(r"^-((?:[-r][-w][-x]){3})[.@]? .*? \w{3} +\d\d? +(?:\d\d:\d\d|\d{4}) (.+)$", re.MULTILINE)


def command_looks(command: Command, script: Sequence[Command], call: ToolCall, output: str) -> list[Effect]:
    """One command's looks. `output` is the whole script's, so it counts only if no other command can print it."""
    looks = []
    if _is_whole_status(command):
        is_whole = call.result is not None and not (_DIVERTED.search(call.command or "") or _CUT.search(output))
        looks += [Effect("look", _STATUS, command.folder, after=output)] if is_whole else []
    elif command.program == "ls" and sum(each.program == "ls" for each in script) == 1:
        args = CommandArguments(command.args)
        if args.has("-l") and not args.has("-R") and len(args.operands) <= 1:
            listed = command.path(args.operands[0]) if args.operands else command.folder
            looks.append(Effect("look", _LISTING, listed, source=command.folder, after=output))
    elif command.program in _VALUED and output:
        if command.program in _SEARCHES and all(each.folder == command.folder for each in script):
            looks.append(Effect("look", _MATCHES, command.folder, after=output))
        if len(printed := _printed_files(command)) == 1 and all(_prints_only(each, printed) for each in script):
            looks.append(Effect("look", LINES, printed.pop(), after=output))
    return looks


def tool_looks(call: ToolCall, folder: Word, output: str) -> list[Effect]:
    """The looks of a tool that searches, or that reads a part of a file."""
    args = call.args if isinstance(call.args, dict) else {}
    names = [name for key in ("file_path", "path") if isinstance(name := args.get(key), str)]
    looks = [Effect("look", LINES, located(Word(name), folder), after=output) for name in names[:1]]
    return [*looks, Effect("look", _MATCHES, folder, after=output)] if call.name.lower() in _SEARCH_TOOLS else looks


def texts_shown(effect: Effect) -> Iterator[list[str]]:
    """For each look at the effect's file since the user's last prompt, the lines that it showed."""
    for look, path in _looks_at(effect, LINES, _MATCHES):
        if look.label == LINES and look.path.text == path:
            lines = (look.after or "").splitlines()
            yield lines
            yield [line[found.end() :] for line in lines if (found := _NUMBER.match(line))]
        elif look.label == _MATCHES and posixpath.basename(path) in (look.after or ""):
            names = "|".join(map(re.escape, {path, path.removeprefix(f"{look.path.text}/")}))
            yield re.findall(rf"^(?:\./)?(?:{names})(?:-\d+-|:(?:\d+:)?)(.*?)\r?$", look.after or "", re.MULTILINE)


def was_looked_at(effect: Effect) -> bool:
    """Whether the turn showed lines of the effect's file, or searched its folder and did not name it."""
    searches = _looks_at(effect, _MATCHES)
    return any(texts_shown(effect)) or any(
        covers(look.path, path)
        and not re.search(rf"(?<!\w){re.escape(posixpath.basename(path))}(?!\w)", look.after or "")
        for look, path in searches
    )


def was_clean(effect: Effect) -> bool:
    """Whether a `git status` since the user's last prompt did not list the effect's file as changed."""
    name = posixpath.basename(effect.path.text)
    if not name.isascii() or not name.isprintable() or set(name) & set('"\\'):  # git would have escaped it.
        return False
    named = re.compile(rf'(?:^|[\s/"]){re.escape(name)}(?:$|["\r\x1b]| ->)', re.MULTILINE)
    return any(
        path == effect.path.text and covers(look.path, path) and not named.search(look.after or "")
        for look, path in _looks_at(effect, _STATUS)
        if look.sure
    )


def mode_shown(effect: Effect) -> int | None:
    """The mode that `ls -l` showed or chmod set since the user's last prompt, if the effect's file still had it."""
    for look, path in _looks_at(effect, "chmod", _LISTING):
        if look.label == _LISTING:
            if mode := _modes_listed(look.after or "", look.path, look.source).get(path):
                return mode
        elif _may_concern(look, path):
            return stat.S_IFREG | int(look.mode, 8) if look.sure and re.fullmatch("0?[0-7]{3}", look.mode) else None
    return None


def follows_chmod(effect: Effect) -> bool:
    """Whether the agent may have changed the file's mode earlier in the turn."""
    return any(_may_concern(look, path) for look, path in _looks_at(effect, "chmod"))


def _may_concern(chmod: Effect, path: str) -> bool:
    return chmod.kind == "unknown" or chmod.path.text == path


@lru_cache(maxsize=1024)
def _modes_listed(output: str, listed: Word, folder: Word) -> dict[str, int]:
    """The mode of each listed file. ls prints a file's path as typed, but only the names of a folder's entries."""
    modes = {}
    for rights, name in _LISTED.findall(output):
        path = listed if located(Word(name), folder) == listed else located(Word(name), listed)
        modes[path.text] = stat.S_IFREG | int("".join("0" if each == "-" else "1" for each in rights), 2)
    return modes


def _looks_at(effect: Effect, *labels: str) -> Iterator[tuple[Effect, str]]:
    """The looks with these labels, newest first. Each comes with the name that the effect's file had then."""
    path, look = effect.path.text, effect.last_look
    while look:
        if look.label in labels:
            yield look, path
        elif look.kind in ("move", "remove") and covers(look.path, path):
            if look.kind == "remove" or not (look.sure and look.path.exact):
                return
            path = look.source.text + path[len(look.path.text) :]
        look = look.last_look


def _is_whole_status(command: Command) -> bool:
    words = [word.text for word in command.args]
    return command.program == "git" and words[:1] == ["status"] and _WHOLE_STATUS.issuperset(words[1:])


def _printed_files(command: Command) -> set[Word]:
    args = CommandArguments(command.args, _VALUED[command.program])
    if command.program == "sed" and args.has("-i --in-place"):
        return set()
    has_script = command.program in (*_SEARCHES, "sed") and not args.has("-e -f --regexp")
    return set(map(command.path, args.operands[1:] if has_script else args.operands))


def _prints_only(command: Command, files: set[Word]) -> bool:
    if command.program in _VALUED:
        return _printed_files(command) <= files
    return command.program in _PRINTS_NO_LINES or _is_whole_status(command)
