"""Finds what a tool call did to files. The call may come from a log, a wrapped tool or a model's traffic."""

import re
from collections import Counter
from dataclasses import replace
from functools import lru_cache
from typing import Any

from agentrewind_cli.analysis.effects.effect import Effect
from agentrewind_cli.analysis.effects.git_commands import git_effects, git_may_destroy
from agentrewind_cli.analysis.effects.looks import command_looks, tool_looks
from agentrewind_cli.analysis.effects.programs import PROGRAMS, change_effects, command_effects
from agentrewind_cli.analysis.effects.shell import commands_in
from agentrewind_cli.analysis.effects.words import HERE, Word, located
from agentrewind_cli.session.events import ToolCall
from agentrewind_cli.session.placeholders import OPENING

_OFTEN_HARMLESS = {"mkdir", "chmod", "sed", "gsed", "awk", "gawk", "sort", "install"}
_RISKY_WORDS = frozenset({*PROGRAMS, "-delete", "inplace"} - _OFTEN_HARMLESS)
_RISKY_SHAPES = {
    ">": re.compile(r">(?<!>>)(?![>]|&\d| ?/dev/null)"),
    "sed": re.compile(r"sed\b.*\s-(?:[nErsuz]*[iI]|-in-place)", re.DOTALL),
    "sort": re.compile(r"sort\b.*\s--?\w*o", re.DOTALL),
    "install": re.compile(r"install\s+(?:-|\S*[./])"),
}
"""Each pattern is searched for only if the script contains its key."""
_POWERSHELL_WORDS = re.compile("remove-item|clear-content|rm|del")
_LAST_ADDRESS = re.compile(r"<[\w.+-]+@[\w.-]+>$", re.MULTILINE)
"""An e-mail address at the end of a line, as in a commit message. Its `>` is not a redirection."""
_COMPLAINT = re.compile(r"\b(rm|mv|cp): (?:cannot \w+ ['‘`](.+?)['’]|([^:\n]+)): (?:No such file|[Ii]s a directory)")
_TOKEN = re.compile(r"[\w-]+")
_POWERSHELL_REMOVAL = re.compile(
    r"""(?:^|[;|{\n]|\s-c(?:ommand)?\s+["']?)\s*(?:Remove-Item|Clear-Content|rm|del|rmdir)\s""", re.IGNORECASE
)
_POWERSHELL_SCRIPT = re.compile(r"(?:['\"][^'\"]*|\S*)\b(?i:powershell|pwsh)(?:\.exe)?['\"]? -")
_MOST_COMMANDS_TO_TELL_APART = 50
_CREATED = re.compile(r'File created successfully|(?:\{"output": ?")?Successfully created and wrote to new file')
_CMDLETS = ("remove-item", "clear-content")
_CAT = re.compile(r"""cat +(["']?)([\w./][\w./-]*)\1""")
_NOT_ONLY_OUTPUT = re.compile(
    r"(?:lines|characters) truncated|<persisted-output>|<system-reminder>|Shell cwd was reset|^cat: |\ufffd"
    r"|^\(.*no (?:output|content)\)$|^Command running in background|completed with no output"
)


@lru_cache(maxsize=256)
def may_destroy(script: str) -> bool:
    """This quick test avoids parsing most scripts. It may say yes for a harmless script, but never the reverse."""
    bare = script.replace("'", "").replace('"', "").replace("\\", "")
    tokens = set(_TOKEN.findall(script if bare == script else f"{script} {bare}"))
    if not tokens.isdisjoint(_RISKY_WORDS) or ("git" in tokens and git_may_destroy(tokens, bare)):
        return True
    if _POWERSHELL_WORDS.search(script.lower()) and _POWERSHELL_REMOVAL.search(script):
        return True
    script = _LAST_ADDRESS.sub("", script)
    return any(shape.search(script) for key, shape in _RISKY_SHAPES.items() if key in script)


def effects_of(call: ToolCall, project: Word = HERE) -> list[Effect]:
    """Returns the effects in order. `call` must be classified. `project` is its folder if it names none."""
    if call.outcome == "refused" or call.provenance == "stub":
        return []
    folder = located(Word(call.cwd), project) if call.cwd else project
    failed = call.outcome == "error" or call.error is not None
    is_done = call.outcome == "ok" and not failed
    reported = [effect for change in call.changes for effect in change_effects(change, folder)]
    has_patch = bool(reported) and call.category in ("edit", "bash") and "*** Begin Patch" in str(call.args)
    if has_patch:
        reported = [replace(effect, may_replace=effect.kind == "create") for effect in reported]
    elif call.category == "write" and _CREATED.match(_text_of(call.result)):
        reported = [replace(effect, kind="create", label="create") for effect in reported]
    if has_patch or call.command is not None:
        reported = [replace(effect, verbatim=True) for effect in reported]
    if is_done and call.category == "read" and all(effect.before is None for effect in reported):
        reported += tool_looks(call, folder, _text_of(call.result))
    if call.command is None:
        return [] if failed else [effect if is_done else replace(effect, sure=False) for effect in reported]
    parsed = [effect if is_done else replace(effect, sure=False) for effect in _script_effects(call, folder)]
    backups = {effect.path: effect.backup for effect in reported if effect.backup}
    parsed = [replace(effect, backup=backups[effect.path]) if effect.path in backups else effect for effect in parsed]
    parsed += _printed_file(call, folder) if is_done else []
    reported = [effect for effect in reported if effect.kind != "read" or effect.before is not None]
    return _merged(parsed, reported, keeps_moves=has_patch)


def _printed_file(call: ToolCall, folder: Word) -> list[Effect]:
    """A tool called `Bash`, as in Claude Code, returns exactly what `cat FILE` printed. That is a copy of the file."""
    if call.name != "Bash" or not isinstance(call.result, str) or not (cat := _CAT.fullmatch(call.command or "")):
        return []
    if not call.result.strip() or OPENING in call.result or _NOT_ONLY_OUTPUT.search(call.result):
        return []
    text = call.result.removesuffix("\n") + "\n"
    return [Effect("read", "cat", located(Word(cat[2]), folder), before=text, trimmed=True)]


def _script_effects(call: ToolCall, folder: Word) -> list[Effect]:
    script, output = call.command or "", _text_of(call.result)
    advice = "What this PowerShell command removed cannot be restored from the log."
    removal = Effect("other", "Remove-Item", folder, advice=advice)
    if call.name.lower() == "powershell" or _POWERSHELL_SCRIPT.match(script):
        return [removal if _POWERSHELL_REMOVAL.search(script) else Effect("unknown", call.name)]
    effects: list[Effect] = []
    complaints = Counter((program, quoted or bare) for program, quoted, bare in _COMPLAINT.findall(output))
    blamed: dict[tuple[str, str], list[int]] = {complaint: [] for complaint in complaints}
    commands = commands_in(script, folder)
    for command in commands:
        found = git_effects(command, output) if command.program == "git" else command_effects(command)
        found = [removal] if command.program.lower() in _CMDLETS else found
        found += command_looks(command, commands, call, output) if len(commands) <= _MOST_COMMANDS_TO_TELL_APART else []
        prefix = "fatal: " if command.program == "git" else f"{command.program or 'sh'}: "
        is_sure = command.sure and not (found and (prefix in output or "cd: " in output))
        typed = {command.path(word): word.text for word in command.args} if complaints else {}
        if found and (paths := command.typed_paths()):
            found = [replace(effect, typed=paths) for effect in found]
        for effect in found:
            operand = typed.get(effect.path if effect.kind == "remove" else effect.source, "")
            blamed.get((command.program, operand), []).append(len(effects))
            effects.append(effect if is_sure else replace(effect, sure=False))
    # An error such as `rm: cannot remove 'x'` drops an effect only if no other command could have caused it.
    failed = {index for key, indexes in blamed.items() if len(indexes) <= complaints[key] for index in indexes}
    return [effect for index, effect in enumerate(effects) if index not in failed]


def _merged(parsed: list[Effect], reported: list[Effect], *, keeps_moves: bool) -> list[Effect]:
    """Merges both lists. What a log reports about a file replaces what the script's text suggests.

    `keeps_moves` is true if the report is that of a patch, which does not show that a file was moved.
    """
    changed = {effect.path for effect in reported if effect.kind != "read"}
    labels = {effect.path: effect.label for effect in parsed if effect.kind not in ("chmod", "differs", "look")}
    kept = []
    for effect in parsed:
        if effect.kind == "move" and effect.source in changed:
            labels[effect.source] = effect.label
        elif (
            effect.kind in ("unknown", "other", "chmod", "look")
            or effect.path not in changed
            or (keeps_moves and effect.label == "mv")
        ):
            kept.append(effect)
    return kept + [
        replace(effect, label=labels.get(effect.path, effect.label)) if effect.kind != "read" else effect
        for effect in reported
    ]


def _text_of(result: Any) -> str:
    if isinstance(result, dict):
        result = list(result.values())
    if isinstance(result, list):
        return "\n".join(map(_text_of, result))
    return result if isinstance(result, str) else ""
