"""The debugger's commands, which are read from a terminal or a pipe."""

import contextlib
import math
import shlex
import signal
import subprocess
import sys
from collections.abc import Callable, Sequence

from msgspec import Struct

from agentrewind_cli.errors import RewindError
from agentrewind_cli.explore.debug.holding import Holder
from agentrewind_cli.explore.debug.stops import Stop, content_of, values_at
from agentrewind_cli.views.debugger import StopView
from agentrewind_cli.views.terminal import plain, print_fields, print_styled, say

PROMPT = "(rewind) "
HELP = {
    "step [N]": "Answer this call, and stop at the next call, or N calls later.",
    "continue": "Continue to the next breakpoint, change of a watched value, or drift.",
    "request": "Show what the program asks: the conversation, or a tool's arguments.",
    "response": "Show the recorded answer that it is about to get.",
    "state [PATH]": "Show the state at the latest checkpoint.",
    "print [PATH]": "Show the request's JSON, or a part such as $.messages[0].",
    "watch [PATH]": "Stop when the value at PATH changes. Without PATH, list the watches.",
    "unwatch PATH": "Stop watching PATH.",
    "break [STEP|SITE]": "Add a breakpoint. Without an argument, list them.",
    "delete STEP|SITE": "Remove a breakpoint.",
    "list": "Show the steps around this one.",
    "fork [OPTIONS]": "Run `agentrewind fork` from this step, such as with --system TEXT. This replay waits.",
    "quit": "End the program here.",
    "help": "Show this. s, c, p, w, b, l, q and h are short for their commands.",
}
_ALIASES = {"s": "step", "n": "step", "next": "step", "c": "continue", "p": "print", "w": "watch", "b": "break"}
_ALIASES |= {"l": "list", "where": "list", "q": "quit", "exit": "quit", "h": "help", "?": "help"}


class Quit(Exception):
    """The user has asked to end the program."""


class CtrlC(KeyboardInterrupt):
    """The user pressed Ctrl-C at a terminal. Other signals that end a process raise a plain KeyboardInterrupt."""


class ForkCommand(Struct):
    """Holds the arguments that `agentrewind fork` needs to run the same session with the same program."""

    selection: Sequence[str]
    program: Sequence[str]

    def words(self, step: int, options: Sequence[str]) -> list[str]:
        program = ["--", *self.program] if self.program and not {"--", "--no-run"} & {*options} else []
        # --yes is safe here, because the user agreed to run the tools again before this replay began.
        return ["fork", *self.selection, "--step", str(step), "--yes", *options, *program]


class Console:
    """The console prints only to stderr, so that stdout holds only the program's output."""

    def __init__(self, holder: Holder, view: StopView, fork: ForkCommand) -> None:
        self.is_interactive = sys.stdin is not None and sys.stdin.isatty()
        self.has_input = sys.stdin is not None
        self._holder = holder
        self._view = view
        self._fork_command = fork
        self._steps: float | None = None
        """This is the number of calls until the next stop. It is None until a command sets it."""
        self._repeated = ""

    def attend(self, stop: Stop) -> float:
        """Runs commands until one lets the program continue. Returns the number of calls until the next stop."""
        with contextlib.redirect_stdout(sys.stderr):
            (self._view.headline if self.has_input else self._view.changes)(stop)
        self._steps = None
        while self.has_input and self._steps is None:
            try:
                self._run_line(self._read(), stop)
            except RewindError as error:
                say(str(error))
            except CtrlC:
                print(file=sys.stderr)
            except EOFError:
                if self.is_interactive:
                    print(file=sys.stderr)
                say("End of input: the replay goes on to its end.")
                self.has_input = False
        return self._steps or math.inf

    def _read(self) -> str:
        if self.is_interactive and sys.stdout.isatty():
            with contextlib.suppress(ImportError):
                import readline  # noqa: F401  # It gives `input` a history and line editing.
            return input(PROMPT).strip() or self._repeated
        if self.is_interactive:
            print(PROMPT, end="", file=sys.stderr, flush=True)
        if not (data := sys.stdin.buffer.readline()):
            raise EOFError
        line = data.decode("utf-8", "replace").strip()
        if line and not self.is_interactive:
            print(PROMPT + plain(line), file=sys.stderr, flush=True)
        return line

    def _run_line(self, line: str, stop: Stop) -> None:
        if not line or line.startswith("#"):
            return
        word, argument = [*line.split(None, 1), ""][:2]
        name = _ALIASES.get(word, word)
        if name == "show":
            return self._run_line(f"print {argument}" if argument.startswith("$") else argument or "request", stop)
        usage = next((usage for usage in HELP if usage.split()[0] == name), None)
        if usage is None:
            raise RewindError(f"There is no command {word!r}.", "`help` lists them.")
        if (argument and " " not in usage) or (not argument and " " in usage and "[" not in usage):
            raise RewindError(f"Write it as: {usage}")
        self._repeated = line if name == "step" else ""
        command: Callable[[str, Stop], None] = getattr(self, f"_do_{name}")
        with contextlib.redirect_stdout(sys.stderr):
            command(argument, stop)

    def _do_step(self, count: str, stop: Stop) -> None:
        if count and not (count.isdecimal() and float(count) > 0):
            raise RewindError(f"{count!r} is not a number of steps.", "Write it as: step 3")
        self._steps = float(count or 1)

    def _do_continue(self, argument: str, stop: Stop) -> None:
        self._steps = math.inf

    def _do_request(self, argument: str, stop: Stop) -> None:
        self._view.request(stop.ask)

    def _do_response(self, argument: str, stop: Stop) -> None:
        if stop.recorded is None:
            raise RewindError("The recording has no answer to this call.")
        self._view.response(stop.recorded)

    def _do_state(self, path: str, stop: Stop) -> None:
        if stop.checkpoint is None:
            raise RewindError("The program has reached no checkpoint yet.", "`request` shows what it asks now.")
        if stop.checkpoint is not stop.ask:
            print_styled((f"At the checkpoint {stop.checkpoint.name}:", "dim"))
        self._show(path, stop.checkpoint.state, "state")

    def _do_print(self, path: str, stop: Stop) -> None:
        self._show(path, content_of(stop.ask), "print")

    def _show(self, path: str, content: object, command: str) -> None:
        if not (values := values_at(path or "$", content)):
            raise RewindError(f"{path} has no value here.", f"`{command}` alone shows what there is.")
        self._view.values(values)

    def _do_watch(self, path: str, stop: Stop) -> None:
        watches = self._holder.watches
        for watched, values in ({path: watches.add(path, stop)} if path else watches.values).items():
            self._view.watched(watched, values)
        if not watches.values:
            print("Nothing is being watched.")

    def _do_unwatch(self, path: str, stop: Stop) -> None:
        self._holder.watches.remove(path)

    def _do_break(self, target: str, stop: Stop) -> None:
        if target:
            self._holder.breakpoints.add(target)
        print_styled(f"Breakpoints: {', '.join(map(str, self._holder.breakpoints.hits)) or 'none'}.")

    def _do_delete(self, target: str, stop: Stop) -> None:
        self._holder.breakpoints.remove(target)
        self._do_break("", stop)

    def _do_list(self, argument: str, stop: Stop) -> None:
        self._view.surroundings(stop, self._holder.breakpoints.steps, self._holder.waiting)

    def _do_fork(self, options: str, stop: Stop) -> None:
        """The fork needs its own process, because a replay's gateway cannot reach an upstream."""
        if stop.step < 0:
            raise RewindError("The run has already left its recording.", "Fork the session that it leaves.")
        try:
            words = self._fork_command.words(stop.step, shlex.split(options))
        except ValueError as error:
            raise RewindError(f"Cannot read the options: {error}.", "Quote them as in a shell.") from None
        stdin = None if self.is_interactive else subprocess.DEVNULL
        command = [sys.executable, "-P", "-m", "agentrewind_cli", *words]
        previous = signal.signal(signal.SIGINT, lambda number, frame: None)  # Ctrl-C must end only the fork.
        try:
            status = subprocess.run(command, stdin=stdin, stdout=2).returncode
        finally:
            signal.signal(signal.SIGINT, previous)
        failure = f"The fork exited with {status}. " if status else ""
        say(f"{failure}This replay is still at step {stop.step}.")

    def _do_quit(self, argument: str, stop: Stop) -> None:
        raise Quit

    def _do_help(self, argument: str, stop: Stop) -> None:
        print_fields(HELP)
