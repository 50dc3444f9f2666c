"""The entry point. `--help` imports only click; a command's module is imported when it is chosen."""

import contextlib
import gc
import os
import signal
import sys
import time
from typing import Any, NoReturn, TextIO

import click

from agentrewind_cli import __version__
from agentrewind_cli.commands.table import ALIASES, SECTIONS, SUMMARIES, load_command
from agentrewind_cli.errors import EXIT_USAGE, RewindError, explain

_EXIT_INTERRUPTED = 130
_EXIT_CLOSED_PIPE = 141
_ALLOCATIONS_BETWEEN_COLLECTIONS = 50_000
"""Imports and parsing make many objects but few cycles, so the garbage collector can run less often."""
_CLEAN_UP_S = 2
"""A supervisor may signal the process and then its group. A second signal is ignored for this long."""
_OWN_FLAGS = ("-h", "--help", "--version")
_WITHOUT_PROGRESS = (*SECTIONS["Inside a run"], "serve", "demo")
"""These share the terminal with other programs all the time."""
_SHORTHAND = {
    "FILE [OPTIONS]": "The same as `inspect FILE`. Without FILE, it shows the newest log.",
    "--list-sessions": "The same as `logs`, with --limit N or --all. Then --pick N opens one.",
    "--cursor": "Look only at Cursor's chats.",
    "--show-rollback": "Also show the undo, and save it as rollback_ID.md.",
    "--tui": "The same as `tui`.",
    "--self-check-network": "The same as `doctor --self-check-network`.",
}


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(SUMMARIES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        name = ALIASES.get(cmd_name, cmd_name)
        if name in SUMMARIES:
            return load_command(name)
        from agentrewind_cli.installed import installed

        command: click.Command | None = installed().named("command").get(name)
        return command

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Options that come before any command belong to the shorthand."""
        ctx.ignore_unknown_options = bool(args) and args[0] not in _OWN_FLAGS
        try:
            return super().parse_args(ctx, args)
        except BrokenPipeError:  # The pipe closed while the help was printed.
            ctx.exit(_closed_pipe())

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        is_option = args[0].startswith("-")
        if sys.stderr.isatty() and not ctx.resilient_parsing:
            self._show_progress(ctx, args[0])
        if ctx.resilient_parsing or (not is_option and self.get_command(ctx, args[0])):
            return super().resolve_command(ctx, args)
        from agentrewind_cli.commands import shorthand

        shorthand.check_words(args)
        return "", shorthand.command, args

    def _show_progress(self, ctx: click.Context, word: str) -> None:
        name = ALIASES.get(word, word)
        is_plugins = name not in SUMMARIES and not word.startswith("-") and self.get_command(ctx, word)
        if not (is_plugins or name in _WITHOUT_PROGRESS):
            from agentrewind_cli.views.progress import progress_bar

            ctx.with_resource(progress_bar("Working"))

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:  # click would exit with 1, which means that a check failed.
            return _closed_pipe()
        except RewindError as error:
            from agentrewind_cli.views.suggestions import completed

            error.args = (str(error).replace(error.fix, completed(error.fix)),)
            raise

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, commands in SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl(list(commands.items()))
        with formatter.section("With no command"):
            formatter.write_dl(list(_SHORTHAND.items()))


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, prog_name="agentrewind")
def cli() -> None:
    """Record, replay, inspect and fork LLM-agent runs. New here? Run `agentrewind demo`."""


def main() -> NoReturn:
    _open_closed_streams()
    received = _end_as_on_ctrl_c()
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    try:
        status = cli.main(standalone_mode=False, prog_name="agentrewind")
        sys.stdout.flush()
    except click.ClickException as error:
        with contextlib.suppress(OSError):
            error.show()
        status = error.exit_code
    except (click.Abort, KeyboardInterrupt):
        status = 128 + received[0] if received else _EXIT_INTERRUPTED
    except BrokenPipeError:
        status = _closed_pipe()
    except Exception as error:
        if os.environ.get("AGENTREWIND_DEBUG"):
            raise
        status = _report(error)
    _flush_or_discard()
    if status and status < 0:
        _die_of(-status)
        status = 128 - status
    gc.freeze()  # The interpreter then skips its last full collection.
    sys.exit(status or 0)


def _die_of(number: int) -> None:
    """Ends as the program did. A shell leaves its loop after Ctrl-C only if the command was killed by the signal."""
    if sys.platform != "win32":
        import atexit
        import resource

        atexit._run_exitfuncs()
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # Our core file would replace the program's.
        with contextlib.suppress(OSError):  # SIGKILL has no handler.
            signal.signal(number, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [number])
        signal.raise_signal(number)


def _end_as_on_ctrl_c() -> list[int]:
    """Makes SIGTERM and SIGHUP act like Ctrl-C, so that drafts are removed. Returns a list that collects them."""
    received: list[int] = []
    own, deaf_until = os.getpid(), 0.0

    def interrupt(number: int, frame: object) -> None:
        nonlocal deaf_until
        if os.getpid() != own:  # A forked worker has nothing to clean up.
            os._exit(128 + number)
        if time.monotonic() >= deaf_until:
            deaf_until = time.monotonic() + _CLEAN_UP_S
            received.append(number)
            raise KeyboardInterrupt

    for name in ("SIGTERM", "SIGHUP"):
        if (number := getattr(signal, name, None)) and signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, interrupt)
    return received


def _flush_or_discard() -> None:
    """Discards output that cannot be written. Otherwise Python would try again at exit, and exit with 120."""
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            _discard(stream)


def _discard(stream: TextIO) -> None:
    with contextlib.suppress(OSError):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _open_closed_streams() -> None:
    """Opens the null device for each closed standard stream. Otherwise the next opened file would take its place."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, stream := open(os.devnull, mode, encoding="utf-8"))  # noqa: SIM115
            os.set_inheritable(stream.fileno(), True)


def _closed_pipe() -> int:
    _discard(sys.stdout)
    return _EXIT_CLOSED_PIPE


def _report(error: Exception) -> int:
    from agentrewind_cli.views.terminal import say

    with contextlib.suppress(OSError):
        say(explain(error))
    return error.exit_code if isinstance(error, RewindError) else EXIT_USAGE
