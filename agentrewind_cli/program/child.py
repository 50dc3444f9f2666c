"""The program's process. It keeps its terminal, gets our signals, and its exit status becomes ours."""

import contextlib
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Protocol

from msgspec import Struct, field

from agentrewind_cli.errors import RewindError
from agentrewind_cli.program.process import (
    ENDING_SIGNALS,
    Process,
    ends_a_process,
    handling_signals,
    is_sent_by_terminal,
)
from agentrewind_cli.program.streams import InputFeed, OutputTee


class Program(Struct, kw_only=True):
    """The command is empty if the caller runs the program itself, as with `serve` and the SDK."""

    command: list[str] = []
    folder: Path = field(default_factory=Path.cwd)
    environ: Mapping[str, str] = field(default_factory=lambda: dict(os.environ))


_KILL_AFTER_S = 10


class Streams(Struct, kw_only=True):
    """Where the child's streams lead, as file descriptors. None is nowhere."""

    stdin: int | None = 0
    stdout: int | None = 1
    stderr: int | None = 2
    given_stdin: bytes | None = None
    """Takes the place of `stdin`, and is recorded."""
    keep_stdin: bool = False
    keep_stdout: bool = True
    terminal: tuple[int, int] | None = None
    """Rows and columns. If given, the program writes to a terminal of this size, wherever the output then goes."""


class Started(Protocol):
    """A program that runs, in a sandbox or not. If it has its own session, signals go to its whole process group."""

    def wait(self, timeout: float | None = None) -> int: ...
    def exit_status(self) -> int: ...
    def send_signal(self, number: int, /) -> None: ...
    def kill(self) -> None: ...

    @property
    def withdraw(self) -> Callable[[], None]: ...


Starter = Callable[[Program, str, Mapping[str, str], Sequence[int | None], bool], Started]
"""Takes the program, the run's URL, the variables, the streams as `Popen` does, and whether to start a session."""


class _SessionLeader(Process):
    def send_signal(self, number: int) -> None:
        """`kill` calls this too."""
        if sys.platform == "win32":
            super().send_signal(number)
        else:
            with contextlib.suppress(OSError):
                os.killpg(self.pid, number)


def start_plainly(
    program: Program, url: str, environ: Mapping[str, str], streams: Sequence[int | None], new_session: bool
) -> Started:
    return (_SessionLeader if new_session else Process)(
        program.command,
        url,
        executable=_executable(program, environ),
        cwd=program.folder,
        env=environ,
        stdin=streams[0],
        stdout=streams[1],
        stderr=streams[2],
        close_fds=False,  # Process substitution hands the program descriptors; ours are not inherited.
        start_new_session=new_session,
    )


class Child:
    """With a `time_limit` in seconds, it gets its own process group, so that its descendants can be killed too."""

    def __init__(
        self,
        program: Program,
        url: str,
        environ: Mapping[str, str],
        streams: Streams,
        feed: InputFeed | None = None,
        time_limit: float | None = None,
        start: Starter = start_plainly,
    ) -> None:
        self.output = OutputTee(streams.stdout, streams.terminal) if streams.keep_stdout else None
        self.timed_out = False
        self._time_limit = time_limit
        self._pumps = [pump for pump in (feed, self.output) if pump]
        if program.folder != program.folder.cwd():
            environ = {**environ, "PWD": str(program.folder)}
        ends = (
            feed.child_end if feed else _descriptor(streams.stdin, 0),
            self.output.child_end if self.output else _descriptor(streams.stdout, 1),
            _descriptor(streams.stderr, 2),
        )
        try:
            self._process = start(program, url, environ, ends, time_limit is not None)
        except (OSError, ValueError) as error:
            problem = f"Cannot run {program.command[0]!r}: {getattr(error, 'strerror', None) or error}."
            raise RewindError(problem, "Check the command after `--`; for a pipeline, use sh -c '...'.") from None
        for pump in self._pumps:
            pump.start()
        if time_limit is not None:
            _detached.add(self)
            if _abandoned.is_set():
                self.kill()

    def wait(self) -> int:
        """Waits for the end or the time limit, and gives the exit status as a shell does."""
        try:
            self._process.wait(self._time_limit)
        except subprocess.TimeoutExpired:
            self.timed_out = True
            self.kill()
        status = self._process.exit_status()
        _detached.discard(self)
        for pump in self._pumps:
            pump.finish()
        self._process.withdraw()
        return status

    def kill(self) -> None:
        self._process.kill()

    def forward(self, number: int, *, is_early: bool = False) -> None:
        """A signal that came before the program had started (`is_early`) has not reached it from the terminal."""
        name = signal.Signals(number).name
        if name == "SIGWINCH" and self.output:
            self.output.resize()
        if is_early or self._time_limit is not None or not is_sent_by_terminal(number):
            with contextlib.suppress(OSError):
                self._process.send_signal(number)
        if name in ENDING_SIGNALS:
            timer = threading.Timer(_KILL_AFTER_S, self.kill)
            timer.daemon = True
            timer.start()


_detached: set[Child] = set()
_abandoned = threading.Event()


@contextlib.contextmanager
def stopping_children() -> Iterator[None]:
    """Kills the programs that other threads run if a signal or an error ends this block. No signal reaches them."""

    def interrupt(number: int) -> None:
        if ends_a_process(number):
            raise KeyboardInterrupt

    _abandoned.clear()
    try:
        with handling_signals(interrupt):
            yield
    except BaseException:
        _abandoned.set()
        for child in list(_detached):
            child.kill()
        raise


def _descriptor(chosen: int | None, own: int) -> int | None:
    if chosen is None:
        return subprocess.DEVNULL
    return None if chosen == own else chosen


def _executable(program: Program, environ: Mapping[str, str]) -> str | None:
    """Windows does not look for scripts such as `npx.cmd` by itself."""
    if sys.platform == "win32":
        import shutil

        return shutil.which(program.command[0], path=environ.get("PATH"))
    return None
