"""The simple commands of a shell script, in order, each with the folder that it ran in."""

import re
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from agentrewind_cli.analysis.effects.command import UNKNOWN_TEXT, Command, Redirect, inner_commands, output_of
from agentrewind_cli.analysis.effects.expansion import expand, expand_whole, here_document, source
from agentrewind_cli.analysis.effects.words import HERE, CommandArguments, Word, is_absolute, located

_BASH = Language(tree_sitter_bash.language())
_SHELLS = ("sh", "bash", "zsh", "dash", "ksh", "ash")
_REDIRECTS = ("file_redirect", "heredoc_redirect", "herestring_redirect")
_BRANCHES = ("if_statement", "while_statement", "case_statement", "c_style_for_statement", "ERROR")
_SUBSHELLS = ("subshell", "command_substitution", "process_substitution")
_HERE_DOCUMENT = re.compile(r"(?<!<)<<-?[ \t]*(['\"]?)(\w+)\1([^\n]*\n).*?^\t*\2$", re.DOTALL | re.MULTILINE)
_MAX_NODES = 200_000
_LONGEST_REMEMBERED = 2000
_SOMEWHERE = Word("$PWD", known=False)
_UNREAD = Command([Word("script", known=False)])


@dataclass
class _Scope:
    """The shell's folder and variables. A subshell inherits them, and cannot change them for its parent."""

    folder: Word
    variables: dict[str, Word] = field(default_factory=dict)
    previous: Word = _SOMEWHERE
    pushed: tuple[Word, ...] = ()

    def child(self) -> "_Scope":
        return replace(self, variables=dict(self.variables))

    def values(self) -> dict[str, Word]:
        here = self.folder if is_absolute(self.folder.text) else _SOMEWHERE
        return {"HOME": Word("~"), "PWD": here, **self.variables}


@dataclass(frozen=True)
class _Context:
    """The context of a piece of syntax: the shell's state, its input, and the redirects that apply to it."""

    scope: _Scope
    sure: bool = True
    stdin: Word = UNKNOWN_TEXT
    redirects: tuple[Node, ...] = ()

    def inner(self, *, sure: bool = True, subshell: bool = False) -> "_Context":
        return _Context(self.scope.child() if subshell else self.scope, self.sure and sure)


def folder_after(script: str, folder: str | None) -> str | None:
    """The folder in which the script leaves its shell. None stands for the one that the program began in."""
    commands = commands_in(f"{script}\npwd", Word(folder) if folder else HERE)
    last = commands[-1].folder if commands else _SOMEWHERE
    return None if last == HERE else last.text


def commands_in(script: str, folder: Word) -> list[Command]:
    """The commands, also those in wrappers, `bash -c` and substitutions. Unreadable code is an unknown program."""
    return list(_remembered(script, folder)) if len(script) <= _LONGEST_REMEMBERED else _read(script, folder)


def leaves_a_job(script: str) -> bool:
    """Whether it starts a command with `&`, and does not wait for it."""
    if "&" not in script.replace("&&", "").replace(">&", ""):
        return False
    reader = _Reader()
    with suppress(RecursionError):
        reader.script(script, _Context(_Scope(HERE)))
    first_later = reader.last_job
    return first_later is not None and not any(each.program == "wait" for each in reader.commands[first_later:])


def _read(script: str, folder: Word) -> list[Command]:
    reader = _Reader()
    try:
        reader.script(script, _Context(_Scope(folder)))
    except RecursionError:
        reader.commands.append(_UNREAD)
    return reader.commands


_remembered = lru_cache(maxsize=256)(_read)  # Agents often repeat a command.


class _Reader:
    """Collects the commands of a syntax tree. Each visit returns what its node prints, if that is known."""

    def __init__(self) -> None:
        self.commands: list[Command] = []
        self.last_job: int | None = None
        """The number of commands before the last one that runs in the background."""
        self._functions: dict[str, Node] = {}
        self._visited = 0

    def script(self, text: str, context: _Context) -> None:
        parser = Parser(_BASH)
        root = parser.parse(text.encode(errors="replace")).root_node
        if root.has_error:
            # The grammar fails on some legal here-documents, and their text must not be taken for commands.
            root = parser.parse(_HERE_DOCUMENT.sub(r"</dev/stdin\3", text).encode(errors="replace")).root_node
            self.commands.append(_UNREAD)
        self._visit(root, context.inner(sure=not root.has_error))

    def _visit(self, node: Node, context: _Context) -> Word:
        self._visited += 1
        if self._visited > _MAX_NODES:
            raise RecursionError
        match node.type:
            case "command":
                return self._command(node, context)
            case "redirected_statement":
                return self._redirected(node, context)
            case "list":
                self._list(node, context)
            case "pipeline":
                return self._pipeline(node.named_children, context)
            case _:
                if context.redirects:
                    self._run([], context)
                self._compound(node, context)
        return UNKNOWN_TEXT

    def _compound(self, node: Node, context: _Context) -> None:
        name, body = node.child_by_field_name("name"), node.child_by_field_name("body")
        if node.type == "function_definition" and name and body:
            self._functions[source(name)] = body
        elif node.type == "for_statement" and body:
            self._loop(node, body, context)
        elif node.type in _BRANCHES:
            self._branch(node.named_children, context)
        else:
            self._sequence(node, context.inner(subshell=node.type in _SUBSHELLS))
        if node.type == "variable_assignment" and name:
            value = node.child_by_field_name("value")
            word = expand_whole(value, context.scope.values()) if value else Word("")
            context.scope.variables[source(name)] = UNKNOWN_TEXT if node.children[1].type == "+=" else word

    def _sequence(self, node: Node, context: _Context) -> None:
        children = node.children
        for child, following in zip(children, [*children[1:], None], strict=False):
            if child.is_named:
                in_background = following is not None and following.type == "&"
                self.last_job = len(self.commands) if in_background else self.last_job
                self._visit(child, context.inner(subshell=True) if in_background else context)

    def _branch(self, nodes: list[Node], context: _Context) -> None:
        """Visit code that may not have run. What it changes in the shell's state is unknown afterwards."""
        scope, inner = context.scope, context.inner(sure=False, subshell=True)
        for node in nodes:
            if node.type in ("elif_clause", "else_clause", "case_item"):
                _forget_differences(scope, inner.scope)
                inner = context.inner(sure=False, subshell=True)
            self._visit(node, inner)
        _forget_differences(scope, inner.scope)

    def _loop(self, node: Node, body: Node, context: _Context) -> None:
        name = source(node.named_children[0])
        for word in self._words(node.children_by_field_name("value"), context) or [UNKNOWN_TEXT]:
            context.scope.variables[name] = word
            self._visit(body, context.inner(sure=word.exact))

    def _list(self, node: Node, context: _Context) -> None:
        rights = []
        while node.type == "list":  # A long chain nests to the left, deeper than Python recurses.
            rights.append((any(child.type == "||" for child in node.children), node.named_children[-1]))
            node = node.named_children[0]
        has_fallback = any(is_or and not re.match(r"(exit|return)\b", source(right)) for is_or, right in rights)
        self._visit(node, context.inner(sure=not has_fallback))
        for index, (is_or, right) in reversed(list(enumerate(rights))):
            at = replace(context.inner(sure=not has_fallback), redirects=() if index else context.redirects)
            self._visit(right, replace(at, scope=at.scope.child()) if is_or else at)

    def _pipeline(self, stages: list[Node], context: _Context) -> Word:
        text = context.stdin
        for stage in stages:
            redirects = context.redirects if stage == stages[-1] else ()
            text = self._visit(stage, _Context(context.scope.child(), context.sure, text, redirects))
        return text

    def _redirected(self, node: Node, context: _Context) -> Word:
        """The grammar attaches a redirect to a whole list, and the rest of a line to its here-document."""
        own = [child for child in node.children if child.type in _REDIRECTS]
        documents = [child for child in own if child.type == "heredoc_redirect"]
        nested = [child for document in documents for child in document.children if child.type in _REDIRECTS]
        at = replace(context, redirects=(*own, *nested, *context.redirects))
        body = node.child_by_field_name("body")
        text = self._visit(body, at) if body else self._run([Word(":")], at)
        for document in documents:
            if right := document.child_by_field_name("right"):
                self._visit(right, context.inner(sure=all(child.type != "||" for child in document.children)))
            elif piped := [child for child in document.children if child.type == "pipeline"]:
                text = self._pipeline(piped[0].named_children, replace(context.inner(), stdin=text))
        return text

    def _command(self, node: Node, context: _Context) -> Word:
        redirects = (*(child for child in node.children if child.type in _REDIRECTS), *context.redirects)
        parts = [*node.children_by_field_name("name"), *node.children_by_field_name("argument")]
        for redirect in redirects:  # Arguments that follow a redirect are parsed as part of it.
            parts += redirect.children_by_field_name("destination")[1:] + redirect.children_by_field_name("argument")
        for child in node.children:
            if child.type in ("variable_assignment", "subshell"):
                self._visit(child, context.inner(subshell=True))
        return self._run(self._words(parts, context), replace(context, redirects=redirects))

    def _words(self, nodes: list[Node], context: _Context) -> list[Word]:
        words: list[Word] = []
        values, end = context.scope.values(), -1
        for node in nodes:
            if node.named_child_count:
                self._visit(node, context.inner())
            found = expand(node, values)
            if node.start_byte == end:  # The grammar split one word in two.
                found = [Word(words.pop().text + source(node), known=False)]
            words += found
            end = node.end_byte
        return words

    def _run(self, words: list[Word], context: _Context) -> Word:
        command = Command(words, context.scope.folder, self._input(context), context.sure)
        printed = output_of(command)
        writes = [write for node in context.redirects if (write := self._write(node, words, printed, context))]
        if any(re.match(r"[2&]>", source(node)) and not source(node).endswith("&1") for node in context.redirects):
            command = replace(command, sure=False)
        if writes:
            self.commands.append(replace(command, words=[], sure=context.sure, redirects=writes))
        self._execute(command, context)
        return printed

    def _input(self, context: _Context) -> Word:
        text = context.stdin
        for node in context.redirects:
            if node.type == "heredoc_redirect":
                text = here_document(node)
                for body in (child for child in node.children if child.type == "heredoc_body"):
                    self._visit(body, context.inner())
            elif node.type == "herestring_redirect":
                self._visit(node, context.inner())
                word = expand_whole(node.named_children[-1], context.scope.values())
                text = word._replace(text=word.text + "\n")
            elif node.children[0].type == "<":
                text = UNKNOWN_TEXT
        return text

    def _write(self, node: Node, writer: list[Word], printed: Word, context: _Context) -> Redirect | None:
        targets = node.children_by_field_name("destination")[:1]
        words = self._words(targets, context)
        operator = next((child.type for child in node.children if not child.is_named), "")
        if not words or targets[0].type == "process_substitution" or ">" not in operator or node.has_error:
            return None
        if operator == ">&" and re.fullmatch(r"\d+-?|-|\$.*", words[0].text):
            return None
        descriptor = node.child_by_field_name("descriptor")
        redirect = Redirect(located(words[0], context.scope.folder), ">>" in operator, UNKNOWN_TEXT, typed=words[0])
        is_output = descriptor is None or source(descriptor) == "1"
        return replace(redirect, text=printed, writer=tuple(writer)) if is_output else redirect

    def _execute(self, command: Command, context: _Context) -> None:
        program = command.program
        if program in self._functions:
            body = self._functions.pop(program)  # Taken out while it runs, so that recursion ends.
            context.scope.variables |= _positional(command.words)
            self._visit(body, context.inner(sure=False))
            self._functions[program] = body
        elif (inner := inner_commands(command)) is not None:
            for each in inner:
                self._execute(each, context)
        elif program in ("cd", "pushd", "popd"):
            _change_folder(command, context.scope)
        elif program == "read":
            context.scope.variables |= {word.text: UNKNOWN_TEXT for word in command.args}
        elif program == "eval":
            self._nested(command.args, context.inner(sure=command.sure))
        elif program == "trap":
            self._nested(CommandArguments(command.args).operands[:-1][:1], context.inner(sure=False, subshell=True))
        elif program in _SHELLS or program == "su":
            self._shell(command)
        elif program:
            self.commands.append(command)

    def _shell(self, command: Command) -> None:
        is_su = command.program == "su"
        args = CommandArguments(command.args, "-c" if is_su else "-o -O --rcfile", options_first=not is_su)
        scope = _Scope(_SOMEWHERE if is_su else command.folder, _positional(args.operands[1:]))
        context = _Context(scope, command.sure)
        if args.has("-n"):
            return
        if args.has("-c"):
            self._nested(args.values("-c") if is_su else args.operands[:1], context)
        elif command.stdin.text and (args.has("-s") or not args.operands):
            self._nested([command.stdin], context)
        else:
            self.commands.append(command)

    def _nested(self, words: list[Word], context: _Context) -> None:
        text = " ".join(word.text for word in words)
        if all(word.known for word in words):
            self.script(text, context)
        else:  # `{}` from find or xargs stands for a name that the log does not show.
            self.commands.append(_UNREAD)
            self.script(text.replace("{}", "${found}"), context.inner(sure=False))


def _positional(words: list[Word]) -> dict[str, Word]:
    return {str(index): words[index] if index < len(words) else UNKNOWN_TEXT for index in range(10)}


def _forget_differences(scope: _Scope, branch: _Scope) -> None:
    if branch.folder != scope.folder:
        scope.folder = _SOMEWHERE
    scope.variables |= {
        name: UNKNOWN_TEXT for name, value in branch.variables.items() if scope.variables.get(name) != value
    }


def _change_folder(command: Command, scope: _Scope) -> None:
    operands = CommandArguments(command.args).operands
    if command.program == "popd":
        target, scope.pushed = (scope.pushed or (_SOMEWHERE,))[-1], scope.pushed[:-1]
    elif not operands:
        target = Word("~") if command.program == "cd" else _SOMEWHERE
    else:
        target = scope.previous if operands[0].text == "-" else command.path(operands[0])
    if command.program == "pushd":
        scope.pushed += (scope.folder,)
    scope.previous, scope.folder = scope.folder, target
