"""Commands for the user to run next. Each keeps what it needs of the command line that the user typed."""

import os
import shlex
import sys
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from agentrewind_cli.patterns import lazy_pattern

if TYPE_CHECKING:
    import click

PROGRAM = ("--", "CMD")
"""Stands for the user's command, where it is not known."""

_TO_FIND = ("--store", "--root")
_TO_RUN = ("--trust", "--yes", "--allow-host", "--host", "--port")
_TO_GO_LIVE = (
    *("--upstream", "--provider", "--base-url", "--base-url-env", "--api-key-env", "--app-url", "--app-title"),
    *("--app-categories", "--model", "--system", "--system-file", "--tool-miss", "--max-calls"),
)
_TO_RECORD = ("--upstream", "--intercept", "--env", "--stdin", "--no-stdout", "--no-entropy", "--redact", "--tag")
_MENTION = lazy_pattern(r"`agentrewind ([a-z][^`]*)`( on it)?")
_SHORTEST_SECRET = 8
_TYPED, _SESSIONS = "agentrewind.typed", "agentrewind.sessions"


def note_command(context: "click.Context") -> None:
    """Remember the running command's parameters. An error is explained only after the command has ended."""
    context.meta[_TYPED] = context


def note_session(selector: str | None, name: str | None, flags: Sequence[str]) -> None:
    """Remember that `name` with these flags selects the same session as the user's `selector`."""
    _notes().setdefault(_SESSIONS, {})[selector] = name, flags


def was_typed(*flags: str) -> bool:
    return any(flag in option.opts for option, _ in _typed_options() for flag in flags)


def typed_flags() -> list[str]:
    return [max(option.opts, key=len) for option, _ in _typed_options()]


def suggested(*words: str, with_program: bool = True) -> str:
    """`agentrewind WORDS`, for a shell. Without `with_program`, the session's stored command runs."""
    cut = words.index("--") if "--" in words else len(words)
    head, program = list(words[:cut]), list(words[cut + 1 :])
    if (typed := _notes().get(_TYPED)) is not None:
        if typed.command.name == "serve" and head[0] in ("record", "replay"):
            head, program = ["serve", f"--{head[0]}", *head[1:]], []
        if not {"--session", "--pick"} & {*head}:
            head += next((flags for name, flags in _sessions() if name in head[1:2]), [])
        head += _inherited_flags(head)
        # A new recording stores its command, so only another recording needs it again.
        if with_program and (head[0] == "record" or (_runs_program(head) and typed.command.name != "record")):
            program = list(typed.params.get("program") or program)
    return " ".join(map(_quoted, ["agentrewind", *head, *(["--", *program] if program else [])]))


def completed(advice: str) -> str:
    """Complete each command between backticks in our own advice, so that the user can run it unchanged."""

    def complete(found: Any) -> str:
        try:
            name, *rest = shlex.split(found[1])
        except ValueError:
            return str(found[0])
        session = _implied_session(name, rest)
        words = [name, *session, *(word for word in rest if not (session and word == "SESSION"))]
        return f"`{suggested(*words)}`{'' if session else found[2] or ''}"

    return _MENTION.sub(complete, advice)


def _implied_session(name: str, rest: Sequence[str]) -> list[str]:
    """A command that names no session would open the latest one, and not the one that the user is looking at."""
    if len(sessions := _sessions()) != 1 or (rest and rest[0] != "SESSION" and not rest[0].startswith("-")):
        return []
    parameters = _parameters(name)
    if not any("--session" in each.opts for each in parameters) or any(each.required for each in parameters):
        return []
    selector, flags = sessions[0]
    return list(flags) if selector is None else [selector]


def _inherited_flags(words: Sequence[str]) -> list[str]:
    needed: tuple[str, ...] = _TO_FIND + (_TO_RUN if _runs_program(words) else ())
    if words[0] == "record" or "--record" in words:
        needed += _TO_RECORD + _TO_RUN
    elif words[0] == "fork" or "passthrough" in words:
        needed += _TO_GO_LIVE
    inherited: list[str] = []
    for option, value in _typed_options():
        flag = max(option.opts, key=len)
        if flag not in needed or (flag in words and not option.multiple):
            continue
        # A flag that the other command takes only once cannot stand for several values.
        if any(flag in each.opts and each.multiple == option.multiple for each in _parameters(words[0])):
            values = value if option.multiple else [value]
            values = map("=".join, value.items()) if isinstance(value, dict) else values
            inherited += [flag] if option.is_flag else [word for each in values for word in (flag, str(each))]
    return inherited


def _runs_program(words: Sequence[str]) -> bool:
    return words[0] in ("replay", "fork", "verify", "serve")


def _typed_options() -> Iterator[tuple["click.Option", Any]]:
    if (typed := _notes().get(_TYPED)) is None:
        return
    import click

    for option in typed.command.params:
        is_typed = typed.get_parameter_source(option.name) is click.core.ParameterSource.COMMANDLINE
        if is_typed and isinstance(option, click.Option):
            yield option, typed.params[option.name]


def _parameters(name: str) -> list["click.Parameter"]:
    import click

    root = click.get_current_context().find_root()
    command = root.command.get_command(root, name) if isinstance(root.command, click.Group) else None
    return command.params if command else []


def _sessions() -> list[tuple[str | None, Sequence[str]]]:
    return list(_notes().get(_SESSIONS, {}).values())


def _notes() -> dict[str, Any]:
    """What is noted of the running command. It is empty under the SDK, which must not have to import click."""
    click = sys.modules.get("click")
    context = click.get_current_context(silent=True) if click else None
    return context.meta if context else {}


def _quoted(word: str) -> str:
    """Quote for a shell. A secret from a variable is written as that variable, to keep it out of logs."""
    for name, value in os.environ.items():
        if len(value) >= _SHORTEST_SECRET and value in word and name.isidentifier() and _is_secret(name):
            return f'"${{{name}}}"'.join(_quoted(part) if part else "" for part in word.split(value))
    return shlex.quote(word)


def _is_secret(name: str) -> bool:
    from agentrewind_cli.engine.redaction.names import kind_of

    return name not in ("PWD", "OLDPWD") and kind_of(name) is not None
