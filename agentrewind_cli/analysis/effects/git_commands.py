"""What git commands destroy. Their output often names the commit from which it can be restored."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

from agentrewind_cli.analysis.effects.command import Command
from agentrewind_cli.analysis.effects.effect import Effect
from agentrewind_cli.analysis.effects.programs import each, patch_advice, transfers
from agentrewind_cli.analysis.effects.words import HERE, CommandArguments, Word

_HARMLESS = (
    "blame cat-file check-ignore describe fetch grep help log ls-files ls-remote ls-tree merge-base reflog "
    "rev-list rev-parse shortlog show show-ref version"
)
_VALUED = "-b -B -s -e -o --source --exclude --orphan --conflict --push-option --repo"
_HASH = "([0-9a-f]{7,64})"
_LOST = "Uncommitted changes that it discarded cannot be restored by git"
# An output is often trimmed, so its first line may lack the blank space that it began with.
_MODIFIED = re.compile(r"^(?:[ MA]?M |RM .* -> |\tmodified: +|1 .M(?: \S+){6} )(\S.*)$", re.MULTILINE)
_DIFFERS = {
    "--name-only": re.compile(r"^([^\s:]*[./][^\s:./]+)$", re.MULTILINE),
    "--name-status": re.compile(r"^M\t(.+)$", re.MULTILINE),
    "--numstat": re.compile(r"^[\d-]+\t[\d-]+\t(.+)$", re.MULTILINE),
    "--stat": re.compile(r"^ ?(\S.*?) +\| +(?:[1-9]|Bin)", re.MULTILINE),
}
_PATCHED = re.compile(r'^diff --git ("?)[aci]/(.+)\1 \1[bw]/\2\1$', re.MULTILINE)
_COLOUR = re.compile(r"\x1b\[[\d;]*m|\r")
_DESTRUCTIVE_OPTIONS = {
    "branch": re.compile(r"(?<![\w-])-\w*[Df]|--force"),
    "push": re.compile(r"(?<![\w-])-\w*[df]|--(?:delete|force|mirror)|(?<!\w)[:+]"),
    "reset": re.compile("--hard"),
    "stash": re.compile("drop|clear"),
    "worktree": re.compile("remove"),
}
"""These subcommands destroy something only if the script also matches the pattern."""


@dataclass(frozen=True)
class _Git:
    command: Command
    args: CommandArguments
    output: str

    def line(self, rest: str) -> str:
        """A git command for the same repository, as inline code."""
        folder = self.command.folder
        return f"`git {rest}`" if folder == HERE or not folder.exact else f"`git -C {folder.quoted()} {rest}`"

    def other(self, label: str, advice: str) -> list[Effect]:
        return [Effect("other", label, self.command.folder, advice=advice)]

    def discard(self, label: str, paths: list[Word]) -> list[Effect]:
        return each(self.command, paths, Effect("discard", label, recursive=True))

    def unknown(self) -> list[Effect]:
        return [Effect("unknown", "git")]


def git_may_destroy(words: set[str], script: str) -> bool:
    """Whether a script that runs git may destroy something. It may wrongly say yes, but never wrongly no."""
    used = words & SUBCOMMANDS.keys()
    return any(name not in _DESTRUCTIVE_OPTIONS or _DESTRUCTIVE_OPTIONS[name].search(script) for name in used)


def git_effects(command: Command, output: str) -> list[Effect]:
    head = CommandArguments(command.args, "-C -c --git-dir --work-tree --namespace", options_first=True)
    if not head.operands or head.operands[0].text in _HARMLESS.split():
        return []
    for folder in head.values("-C --work-tree"):
        command = replace(command, folder=command.path(folder))
    git = _Git(command, CommandArguments(head.operands[1:], _VALUED), output)
    name = head.operands[0].text
    return [] if git.args.has("-h --help") else (SUBCOMMANDS.get(name) or _INFORMATIVE.get(name, _Git.unknown))(git)


def _status(git: _Git) -> list[Effect]:
    unstaged = re.sub(r"(?s)Changes to be committed:.*?(?:\n\n|$)", "", _COLOUR.sub("", git.output))
    return _differences(git, _MODIFIED.findall(unstaged))


def _diff(git: _Git) -> list[Effect]:
    operands = git.args.operands
    has_revision = any(".." in word.text or not _looks_like_path(word) for word in operands)
    if git.args.has("--cached --staged") or (has_revision and operands != git.args.after_dashes):
        return []
    output = _COLOUR.sub("", git.output)
    names = [name for option, line in _DIFFERS.items() if git.args.has(option) for name in line.findall(output)]
    return _differences(git, names + [f"{quote}{name}{quote}" for quote, name in _PATCHED.findall(output)])


def _differences(git: _Git, names: list[str]) -> list[Effect]:
    return each(git.command, [Word(_unquoted(name)) for name in names], Effect("differs", "git"))


def _unquoted(name: str) -> str:
    """git quotes an unusual name as C does."""
    if name.startswith('"'):
        with suppress(UnicodeError):
            return name[1:-1].encode().decode("unicode_escape").encode("latin-1").decode()
    return name


def _reset(git: _Git) -> list[Effect]:
    if not git.args.has("--hard"):
        return git.unknown()
    advice = f"{_LOST}; {git.line('fsck --lost-found')} finds any that were staged."
    if any(word.text != "HEAD" for word in git.args.operands):
        advice += f" For the commits, find the old tip with {git.line('reflog')} and reset to it."
    else:
        advice += f" No commit was lost, as {git.line('reflog')} shows."
    return [replace(effect, advice=advice) for effect in git.discard("git reset --hard", [HERE])]


def _checkout(git: _Git) -> list[Effect]:
    operands = git.args.operands
    if git.args.after_dashes:
        return git.discard("git checkout --", git.args.after_dashes)
    if not git.args.has("-b -B --orphan -t --track --detach") and operands:
        from_index = re.search(r"Updated \d+ paths? from the index", git.output) and "Switched to" not in git.output
        paths = operands if from_index or _looks_like_path(operands[0]) else operands[1:]
        if paths:
            return git.discard("git checkout --", paths)
    return git.discard("git checkout --force", [HERE]) if git.args.has("-f --force") else git.unknown()


def _looks_like_path(word: Word) -> bool:
    """Whether an operand is a file and not a branch. Only its form can show that."""
    return word.glob or bool(re.search(r"^\.|/$|\.(?!x$)[A-Za-z]{1,5}$", word.text))


def _switch(git: _Git) -> list[Effect]:
    is_forced = git.args.has("-f --force --discard-changes")
    return git.discard("git switch --force", [HERE]) if is_forced else git.unknown()


def _restore(git: _Git) -> list[Effect]:
    if git.args.has("-S --staged") and not git.args.has("-W --worktree"):
        return []
    return git.discard("git restore", git.args.operands)


def _clean(git: _Git) -> list[Effect]:
    if git.args.has("-n --dry-run"):
        return []
    return each(git.command, git.args.operands or [HERE], Effect("clean", "git clean", recursive=True))


def _stash(git: _Git) -> list[Effect]:
    action = git.args.operands[0].text if git.args.operands else ""
    if action not in ("drop", "clear"):
        return [] if action in ("list", "show") else git.unknown()
    commits = re.findall(rf"Dropped \S+ \({_HASH}\)", git.output)
    lines = " and ".join(git.line(f"stash apply {commit}") for commit in commits)
    search = f"find its commit with {git.line('fsck --unreachable')}, then `git stash apply` that commit"
    return git.other(f"git stash {action}", f"Until git prunes the dropped stash: {lines or search}.")


def _branch(git: _Git) -> list[Effect]:
    args = git.args
    if not (args.has("-D") or (args.has("-d --delete") and args.has("-f --force"))):
        return git.unknown() if args.operands and not args.has("--list --contains --merged") else []
    tips = dict(re.findall(rf"Deleted branch (\S+) \(was {_HASH}\)", git.output))
    effects = []
    for name in args.operands:
        line = git.line(f"branch -- {name.quoted() if name.exact else 'NAME'} {tips.get(name.text, 'COMMIT')}")
        search = "" if name.text in tips else f"find its last commit with {git.line('reflog')}, then "
        effects += git.other("git branch -D", f"To bring the branch back: {search}{line}.")
    return effects


def _push(git: _Git) -> list[Effect]:
    args, marks = git.args, {word.text[:1] for word in git.args.operands}
    if args.has("-n --dry-run"):
        return []
    if args.has("-d --delete") or ":" in marks:
        advice = "The remote branch is gone. Push it again from a clone that still has it."
        return git.other("git push --delete", advice)
    if not (args.has("-f --force --force-with-lease --mirror") or "+" in marks):
        return git.unknown()
    remote = (args.operands or [Word("origin")])[0].quoted()
    updates = re.findall(rf"\+ {_HASH}\.\.\.\w+ +\S+ -> (\S+) \(forced update\)", git.output)
    lines = [git.line(f"push --force-with-lease {remote} {Word(f'{old}:{ref}').quoted()}") for old, ref in updates]
    search = f"find the old tip with {git.line('reflog --all')} or in another clone, and push that"
    advice = f"The remote's history was overwritten. To put it back: {' and '.join(lines) or search}."
    return git.other("git push --force", f"{advice} Commits that no clone holds cannot be restored.")


def _rm(git: _Git) -> list[Effect]:
    if git.args.has("--cached -n --dry-run"):
        return []
    return each(git.command, git.args.operands, Effect("remove", "git rm", recursive=git.args.has("-r")))


def _mv(git: _Git) -> list[Effect]:
    move = Effect("move", "git mv", fresh=not git.args.has("-f --force"))
    return [] if git.args.has("-n --dry-run") else transfers(git.command, git.args, move)


def _worktree(git: _Git) -> list[Effect]:
    action = [word.text for word in git.args.operands[:1]]
    if action == ["remove"] and git.args.has("-f --force"):
        return git.other("git worktree remove --force", f"{_LOST}. Its branch and commits remain.")
    return [] if action == ["list"] else git.unknown()


_INFORMATIVE: dict[str, Callable[[_Git], list[Effect]]] = {
    "add": lambda git: [Effect("stage", "git add")],
    "commit": lambda git: [Effect("unknown", "git commit")],  # Its hooks may do anything.
    "diff": _diff,
    "status": _status,
}
"""These subcommands destroy nothing, but they show whether git's copy of a file is up to date."""

SUBCOMMANDS: dict[str, Callable[[_Git], list[Effect]]] = {
    "apply": lambda git: patch_advice(git.command),
    "branch": _branch,
    "checkout": _checkout,
    "clean": _clean,
    "mv": _mv,
    "push": _push,
    "reset": _reset,
    "restore": _restore,
    "rm": _rm,
    "stash": _stash,
    "switch": _switch,
    "worktree": _worktree,
}
