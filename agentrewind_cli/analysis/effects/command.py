"""One simple command of a script, and what can be told about it without running it."""

import posixpath
from dataclasses import dataclass, field, replace

from agentrewind_cli.analysis.effects.expansion import c_unescaped
from agentrewind_cli.analysis.effects.words import HERE, CommandArguments, Word, located

UNKNOWN_TEXT = Word("", known=False)

# Programs that run another: the options that take a value, and how many operands come before the command.
_WRAPPERS = {
    "sudo": ("-u -g -h -p -C -D -R -T -U -r -t --user --group --chdir", 0),
    "doas": ("-u -C", 0),
    "env": ("-u -C --unset --chdir", 0),
    "command": ("", 0),
    "builtin": ("", 0),
    "busybox": ("", 0),
    "exec": ("-a", 0),
    "npx": ("-p --package", 0),
    "nohup": ("", 0),
    "setsid": ("", 0),
    "time": ("-f -o", 0),
    "nice": ("-n --adjustment", 0),
    "ionice": ("-c -n", 0),
    "stdbuf": ("-i -o -e", 0),
    "timeout": ("-k -s --kill-after --signal", 1),
    "flock": ("-w -E --timeout", 1),
}
_RUNNERS = {"uv": "run", "poetry": "run", "pipenv": "run", "pnpm": "exec", "bundle": "exec"}
_XARGS_VALUED = "-a -d -E -I -J -L -n -P -s --arg-file --delimiter --max-args --max-procs --max-chars"
_FIND_RUNS = ("-exec", "-execdir", "-ok", "-okdir")


@dataclass(frozen=True)
class Redirect:
    path: Word
    appends: bool
    text: Word
    """The text that was written to the file."""
    writer: tuple[Word, ...] = ()
    """The command whose standard output was redirected."""
    typed: Word = HERE
    """`path` as it is written in the script."""


@dataclass(frozen=True)
class Command:
    words: list[Word]
    folder: Word = HERE
    stdin: Word = UNKNOWN_TEXT
    sure: bool = True
    """False if it ran only under a condition, or its failure would have been hidden."""
    redirects: list[Redirect] = field(default_factory=list)

    @property
    def program(self) -> str:
        return posixpath.basename(self.words[0].text) if self.words else ""

    @property
    def args(self) -> list[Word]:
        return self.words[1:]

    def path(self, word: Word) -> Word:
        return located(word, self.folder)

    def typed_paths(self) -> tuple[tuple[str, str], ...]:
        """Each path that has a `..` or a final slash, in its normal form and as it was typed."""
        words = [*self.args, *(redirect.typed for redirect in self.redirects)]
        return tuple(
            (self.path(word).text, posixpath.join(self.folder.text, word.text))
            for word in words
            if ".." in word.text or word.text.endswith(("/", "/."))
        )


def inner_commands(command: Command) -> list[Command] | None:
    """What a wrapper such as sudo, xargs or find runs. None for any other program."""
    if command.program == "xargs":
        return [_xargs(command)]
    if command.program == "find":
        return _find_runs(command)
    if command.program in _RUNNERS and command.args[:1] == [Word(_RUNNERS[command.program])]:
        is_plain = len(command.args) > 1 and not command.args[1].text.startswith("-")
        return [replace(command, words=command.args[1:])] if is_plain else None
    if command.program not in _WRAPPERS:
        return None
    valued, skipped = _WRAPPERS[command.program]
    args = CommandArguments(command.args, valued, options_first=True)
    if command.program == "command" and args.has("-v -V"):
        return []
    words = args.operands[skipped:]
    while words and "=" in words[0].text:
        words = words[1:]
    moved = args.values({"env": "-C --chdir", "sudo": "-D --chdir"}.get(command.program, ""))
    return [replace(command, words=words, folder=command.path(moved[-1]) if moved else command.folder)]


def _xargs(command: Command) -> Command:
    args = CommandArguments(command.args, _XARGS_VALUED, options_first=True)
    words, fed = args.operands or [Word("echo")], command.stdin
    marks = [mark.text or "{}" for mark in args.values("-I -J -i --replace")]
    each = fed._replace(known=True) if fed.glob and not fed.known else Word("$(input of xargs)", known=False)
    if marks:
        is_only_use = sum(marks[0] in word.text for word in words) == 1
        each = each if is_only_use else Word(marks[0], known=False)
        words = [word._replace(known=False) if marks[0] in word.text else word for word in words]
        words = [each if word.text == marks[0] else word for word in words]
    elif fed.known and not args.has("-0 -d -a --null --delimiter --arg-file") and not set(fed.text) & set("'\"\\"):
        words = [*words, *map(Word, fed.text.split())]
    else:
        words = [*words, each]
    return replace(command, words=words, stdin=UNKNOWN_TEXT, sure=command.sure and not each.known)


def _find_runs(command: Command) -> list[Command]:
    """Each `-exec` of a find, with `-delete` as the `rm` that it amounts to."""
    runs, words = [], iter(command.args)
    for word in words:
        if word.text == "-delete":
            runs.append([Word("find -delete"), *_found(command.args)])
        elif word.text in _FIND_RUNS:
            run: list[Word] = []
            while (part := next(words, Word(";"))).text not in (";", "+"):
                is_open = "{}" in part.text or (word.text.endswith("dir") and run and not part.text.startswith("-"))
                run += _found(command.args) if part.text == "{}" else [part._replace(known=part.known and not is_open)]
            runs.append(run)
    return [replace(command, words=run, sure=False) for run in runs]


def _found(args: list[Word]) -> list[Word]:
    """A pattern for the files that a find matches, if it tests only the name and the type."""
    texts = [word.text for word in args]
    start = next((index for index, text in enumerate(texts) if text.startswith(("-", "(", "!"))), len(texts))
    end = next((index for index, text in enumerate(texts) if text in ("-delete", *_FIND_RUNS)), len(texts))
    tests = dict(zip(texts[start:end:2], texts[start + 1 : end : 2], strict=False))
    is_plain = tests.keys() <= {"-name", "-type"} and 2 * len(tests) == end - start
    folders = args[:start] or [HERE]
    if is_plain and all(word.known for word in args[:end]):
        return [Word(f"{folder.text}/**/{tests.get('-name', '*')}", glob=True) for folder in folders]
    return [Word(f"$(find {' '.join(texts[:end])})", known=False)]


def output_of(command: Command) -> Word:
    """What the command prints, for the few commands whose arguments determine that.

    For a plain find, the result is an unknown word that holds the pattern which the names match.
    """
    texts, text = [word.text for word in command.args], None
    if not all(word.exact for word in command.words):
        return UNKNOWN_TEXT
    if command.program in (":", "true") or (command.program, texts) == ("cat", ["/dev/null"]):
        text = ""
    elif command.program == "tee" or (command.program == "cat" and texts in ([], ["-"])):
        return command.stdin
    elif command.program == "find" and {"-delete", *_FIND_RUNS}.isdisjoint(texts):
        found = _found([word for word in command.args if word.text not in ("-print", "-print0")])
        return found[0]._replace(known=False) if len(found) == 1 and found[0].glob else UNKNOWN_TEXT
    elif command.program == "echo":
        text = _echo(texts)
    elif command.program == "printf" and texts:
        text = _printf(texts[0], texts[1:])
    return UNKNOWN_TEXT if text is None else Word(text)


def _echo(texts: list[str]) -> str | None:
    flags = texts[0] if texts and texts[0] in ("-n", "-e", "-ne", "-en") else ""
    line = " ".join(texts[1:] if flags else texts) + ("" if "n" in flags else "\n")
    if "e" in flags:
        return c_unescaped(line)
    return None if "\\" in line else line  # Shells disagree on whether a plain echo reads escapes.


def _printf(template: str, values: list[str]) -> str | None:
    text, slots = c_unescaped(template), template.count("%s")
    if text is None or template.count("%") != slots or template.startswith("-"):
        return None
    if not slots:
        return text
    if not values or len(values) % slots:
        return None
    return "".join(text % tuple(values[start : start + slots]) for start in range(0, len(values), slots))
