"""What well-known programs do to files."""

import re
from collections.abc import Callable
from dataclasses import replace

from agentrewind_cli.analysis.effects.command import UNKNOWN_TEXT, Command, Redirect
from agentrewind_cli.analysis.effects.effect import Effect, EffectKind
from agentrewind_cli.analysis.effects.sed import Sed, perl_as_sed
from agentrewind_cli.analysis.effects.words import CommandArguments, Word, located
from agentrewind_cli.analysis.tool_kinds import patch_changes
from agentrewind_cli.session.events import FileChange

_HARMLESS = (
    ": [ [[ ag base64 basename bat break cat cksum cmp column comm continue cut date df diff dirname du echo egrep "
    "exit expr false fgrep file fold free grep head hexdump hostname id jq kill less ls lsof man md5sum more nl nproc "
    "od paste pgrep printenv printf ps pwd readlink realpath return rev rg seq set sha1sum sha256sum shasum shift "
    "sleep stat strings tac tail test tr tree true type uname uniq uptime wait wc whereis which whoami yes"
)
_READ_ONLY = frozenset(_HARMLESS.split())
_PLAIN_SED = ("-e", "--expression", "-E", "-r", "--regexp-extended", "--follow-symlinks")
_BACKUP_NAME = re.compile(r"(?:[._-](?:bak|backup|orig)(?:\.\w+)?|~)$")
_NOT_A_FILE = re.compile(r"/dev/(null|zero|full|std(in|out|err)|tty\w*|(fd|pts|tcp|udp)/.*)|/proc/self/fd/.*|\$null")


def command_effects(command: Command) -> list[Effect]:
    """The effects of any command except git."""
    if command.redirects:
        return [
            replace(effect, in_place=_filtered(Command(list(redirect.writer), command.folder)))
            for redirect in command.redirects
            for effect in _redirect(redirect, ">")
        ]
    if command.program in _READ_ONLY:
        return []
    if command.program not in PROGRAMS:
        return [Effect("unknown", command.program)]
    if any(word.text in ("--help", "--version") for word in command.args[:1]):
        return []
    return PROGRAMS[command.program](command)


def change_effects(change: FileChange, folder: Word) -> list[Effect]:
    """A change that a file tool or a patch reports."""
    kind: EffectKind = "remove" if change.action == "delete" else change.action
    path = located(Word(change.path), folder)
    effect = Effect(
        kind,
        change.action,
        path,
        before=change.before,
        after=change.after,
        diff=change.diff,
        edits=tuple(change.edits),
        backup=change.backup,
    )
    if change.moved_to is None:
        return [effect]
    move = Effect("move", "move", located(Word(change.moved_to), folder), source=path)
    return [move] if change.diff == "" and change.before == change.after else [effect, move]


def each(command: Command, words: list[Word], effect: Effect) -> list[Effect]:
    """The same effect on every path."""
    return [replace(effect, path=command.path(word)) for word in words if word.text]


def transfers(command: Command, args: CommandArguments, effect: Effect) -> list[Effect]:
    """A move or copy of each source to the destination."""
    folders = args.values("-t --target-directory")
    sources, targets = (args.operands, folders) if folders else (args.operands[:-1], args.operands[-1:])
    if not sources:  # One word can stand for several names.
        return each(command, [word._replace(known=False) for word in targets if not word.exact], effect)
    target = targets[-1]
    into: bool | None = None
    if folders or len(sources) > 1 or target.text.rpartition("/")[2] in (".", ".."):
        into = True
    elif args.has("-T --no-target-directory"):
        into = False
    elif target.text.endswith("/") and (sources[0].glob or re.search(r"[^/]\.\w+$", sources[0].text)):
        into = True
    return [replace(effect, path=command.path(target), source=command.path(word), into=into) for word in sources]


def _redirect(redirect: Redirect, label: str) -> list[Effect]:
    if _NOT_A_FILE.fullmatch(redirect.path.text):
        return []
    text = redirect.text.text if redirect.text.known else None
    if redirect.appends:
        words = [word.text for word in redirect.writer[:2]]
        is_line = words[:1] in (["date"], ["pwd"]) or (words[:1] == ["echo"] and not words[-1].startswith("-"))
        return [Effect("append", label, redirect.path, added=text, shape="line" if is_line else "")]
    return [Effect("write", label, redirect.path, after=text)]


def _filtered(writer: Command) -> Effect | None:
    """The edit that the command would be if it wrote its output to the one file that it reads."""
    if writer.program not in ("sed", "gsed", "sort") or not writer.args:
        return None
    option = [Word("-o"), writer.args[-1]] if writer.program == "sort" else [Word("--in-place")]
    edits = PROGRAMS[writer.program](replace(writer, words=[*writer.words, *option]))
    return edits[0] if len(edits) == 1 else None


def _remove(command: Command) -> list[Effect]:
    args = CommandArguments(command.args)
    is_tree = args.has("-r -R --recursive") or command.program == "rimraf"
    return each(command, args.operands, Effect("remove", command.program, recursive=is_tree))


def _shred(command: Command) -> list[Effect]:
    args = CommandArguments(command.args, "-n -s --iterations --size")
    return each(command, args.operands, Effect("remove" if args.has("-u --remove") else "write", "shred"))


def _move(command: Command) -> list[Effect]:
    args = CommandArguments(command.args, "-t -S --target-directory --suffix")
    may_skip = args.has("-n -i -u --no-clobber --interactive --update")
    return transfers(command, args, Effect("move", "mv", sure=not may_skip))


def _copy(command: Command) -> list[Effect]:
    args = CommandArguments(command.args, "-t -S -m -o -g --target-directory --suffix")
    if args.has("-n --no-clobber") or (command.program == "install" and args.has("-d")):
        return [Effect("unknown", command.program)]
    if len(args.operands) == 2 and args.operands[0].text == "/dev/null":
        return each(command, args.operands[1:], Effect("write", command.program, after=""))
    effect = Effect("copy", command.program, recursive=args.has("-r -R -a --recursive --archive"))
    copies = [found for found in transfers(command, args, effect) if not _NOT_A_FILE.fullmatch(found.path.text)]
    return [replace(copy, fresh=bool(_BACKUP_NAME.search(copy.path.text))) for copy in copies]


def _link(command: Command) -> list[Effect]:
    args = CommandArguments(command.args, "-t -S")
    if args.has("-f --force") and len(args.operands) == 2:
        return each(command, args.operands[1:], Effect("write", "ln -f"))
    return [Effect("unknown", "ln")]


def _rsync(command: Command) -> list[Effect]:
    args = CommandArguments(command.args, "-e -f --exclude --include --filter --exclude-from")
    if args.has("-n --dry-run"):
        return []
    if not args.operands or not any(name.startswith("--del") for name, _ in args.options):
        return [Effect("unknown", "rsync")]
    target = args.operands[-1] if ":" in args.operands[-1].text else command.path(args.operands[-1])
    advice = f"What rsync removed or overwrote in {target.quoted()} cannot be restored from the log."
    return [Effect("other", "rsync --delete", target, advice=advice)]


def _dd(command: Command) -> list[Effect]:
    operands = {word.text.partition("=")[0]: word._replace(text=word.text.partition("=")[2]) for word in command.args}
    if "of" not in operands:
        return []
    source, is_whole = operands.get("if"), operands.keys() <= {"if", "of", "bs", "status"}
    text = Word("") if is_whole and source == Word("/dev/null") else UNKNOWN_TEXT
    effects = _redirect(Redirect(command.path(operands["of"]), False, text), "dd")
    if "conv" in operands or "seek" in operands:  # It may write over a part only.
        return [replace(effect, kind="edit") for effect in effects]
    if is_whole and source and source.exact and not source.text.startswith("/dev/"):
        return [replace(effect, kind="copy", source=command.path(source)) for effect in effects]
    return effects


def _truncate(command: Command) -> list[Effect]:
    args = CommandArguments(command.args, "-s -r --size --reference")
    is_emptied = args.values("-s --size") == [Word("0")]
    effect = Effect("write", "truncate", after="") if is_emptied else Effect("edit", "truncate")
    return each(command, args.operands, effect)


def _tee(command: Command) -> list[Effect]:
    args = CommandArguments(command.args)
    files = [word for word in args.operands if not word.text.startswith(">(")]
    redirects = [Redirect(command.path(word), args.has("-a --append"), command.stdin) for word in files]
    return [effect for redirect in redirects for effect in _redirect(redirect, "tee")]


def _sort(command: Command) -> list[Effect]:
    args = CommandArguments(command.args, "-o -k -t -S -T --output")
    outputs = args.values("-o --output")
    is_in_place = not set(map(command.path, outputs)).isdisjoint(map(command.path, args.operands))
    effect = Effect("edit", "sort -o", shape="sorted") if is_in_place else Effect("write", "sort -o")
    return each(command, outputs, effect)


def _sed(command: Command) -> list[Effect]:
    words, suffix = [], None
    for word in command.args:
        if found := re.fullmatch(r"(-[nErsuz]*)[iI](.*)|--in-place=?(.*)", word.text):
            suffix = found[2] or found[3] or ""
            words += [Word(found[1])] if found[1] not in (None, "-") else []
        elif suffix == "" and re.fullmatch(r"(\.\w+)?", word.text) and word != command.args[-1]:
            suffix = word.text or "''"  # BSD sed takes the suffix as a word of its own.
        else:
            words.append(word)
    if suffix is None:
        return []
    args = CommandArguments(words, "-e -f -l --expression --file")
    has_option = args.has("-e -f --expression --file")
    scripts = args.values("-e --expression") if has_option else args.operands[:1]
    is_plain = all(word.known for word in scripts) and all(name in _PLAIN_SED for name, _ in args.options)
    sed = Sed("\n".join(word.text for word in scripts), args.has("-E -r --regexp-extended"))
    effect = Effect("edit", "sed -i", sed=sed if is_plain else None, renamed=not args.has("--follow-symlinks"))
    return _in_place(command, args.operands[0 if has_option else 1 :], effect, suffix.strip("'"))


def _perl(command: Command) -> list[Effect]:
    flags = [re.fullmatch(r"-[0-9alnpw]*i(.*)", word.text) for word in command.args]
    suffixes = [found[1] for found in flags if found]
    if not suffixes:
        return [Effect("unknown", command.program)]
    args = CommandArguments([word for word, found in zip(command.args, flags, strict=True) if not found], "-e -E -I -M")
    files = args.operands if args.has("-e -E") else args.operands[1:]
    switches = {char for word in command.args if word.text.startswith("-") for char in word.text.partition("i")[0]}
    scripts = args.values("-e")
    is_plain = command.program == "perl" and switches == set("-pe") and len(scripts) == 1 and scripts[0].known
    sed = perl_as_sed(scripts[0].text) if is_plain else None
    return _in_place(command, files, Effect("edit", f"{command.program} -i", sed=sed, renamed=True), suffixes[0])


def _in_place(command: Command, files: list[Word], effect: Effect, suffix: str) -> list[Effect]:
    effects = []
    for edit in each(command, files, effect):
        if suffix and edit.path.exact:
            copy = Word(edit.path.text + suffix)
            edit = replace(edit, advice=f"It kept the old text: `mv -- {copy.quoted()} {edit.path.quoted()}`.")
            effects.append(replace(edit, kind="copy", path=copy, source=edit.path, fresh=True, sed=None, renamed=False))
            edit = replace(edit, backup=copy.text)
        effects.append(edit)
    return effects


def _awk(command: Command) -> list[Effect]:
    args = CommandArguments(command.args, "-i -F -v -f")
    if Word("inplace") in args.values("-i"):
        return each(command, args.operands[0 if args.has("-f") else 1 :], Effect("edit", "awk -i inplace"))
    may_write = args.has("-f") or any(re.search(r"system|print[^;}]*[>|]", word.text) for word in args.operands[:1])
    return [Effect("unknown", command.program)] if may_write else []


def _mkdir(command: Command) -> list[Effect]:
    args = CommandArguments(command.args, "-m --mode")
    return each(command, args.operands, Effect("mkdir", "mkdir", fresh=not args.has("-p --parents")))


def _chmod(command: Command) -> list[Effect]:
    mode, *files = command.args or [UNKNOWN_TEXT]
    if not all(word.exact for word in command.args) or not re.fullmatch(r"[0-7]+|[ugoa]*[-+=][\w,=+-]*", mode.text):
        return [Effect("unknown", "chmod")]
    if any(word.text.startswith("-") for word in files) or re.match(r"-[^rwx]", mode.text):
        return [Effect("unknown", "chmod")]
    return each(command, files, Effect("chmod", "chmod", mode=mode.text))


def _apply_patch(command: Command) -> list[Effect]:
    patch = command.args[0] if command.args else command.stdin
    changes = patch_changes(patch.text)
    if not patch.known:
        changes = [FileChange(path=change.path, action="edit") for change in changes]
    effects = [effect for change in changes for effect in change_effects(change, command.folder)]
    return [replace(effect, may_replace=effect.kind == "create") for effect in effects] or patch_advice(command)


def patch_advice(command: Command) -> list[Effect]:
    """The effect of patch or git apply. Both can also reverse a patch, which is the advice."""
    args = CommandArguments(command.args)
    if args.has("--dry-run --check --stat --numstat --cached"):
        return []
    label = "git apply" if command.program == "git" else "patch"
    advice = f"Apply the same patch in {command.folder.quoted()} with `{label} -R` to take it back."
    return [Effect("other", label, command.folder, advice=advice)]


PROGRAMS: dict[str, Callable[[Command], list[Effect]]] = {
    **dict.fromkeys(("rm", "unlink", "rimraf", "find -delete"), _remove),
    **dict.fromkeys(("cp", "install"), _copy),
    **dict.fromkeys(("sed", "gsed"), _sed),
    **dict.fromkeys(("perl", "ruby"), _perl),
    **dict.fromkeys(("awk", "gawk"), _awk),
    **dict.fromkeys(("apply_patch", "applypatch"), _apply_patch),
    "chmod": _chmod,
    "dd": _dd,
    "ln": _link,
    "mkdir": _mkdir,
    "mv": _move,
    "patch": patch_advice,
    "rsync": _rsync,
    "shred": _shred,
    "sort": _sort,
    "tee": _tee,
    "truncate": _truncate,
}
