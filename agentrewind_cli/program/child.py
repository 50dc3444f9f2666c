"""The program's process. It keeps its terminal, gets our signals, and its exit status becomes ours."""

import contextlib
import errno
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Protocol

from msgspec import Struct, field

from agentrewind_cli.errors import RewindError
from agentrewind_cli.program.environment import own_variables
from agentrewind_cli.program.limits import programs_file_limit
from agentrewind_cli.program.process import Process, ends_a_process, handling_signals, shell_status
from agentrewind_cli.program.streams import InputFeed, OutputTee

_SHELLS = ("sh", "bash", "ksh", "mksh")
_THROUGH_SHELL = ("/bin/sh", "-c", 'exec "$0" "$@"')
"""A shell runs a script that has no `#!` line, and still refuses a binary for another machine."""


class Program(Struct, kw_only=True):
    """The command is empty if the caller runs the program itself, as with `serve` and the SDK."""

    command: list[str] = []
    folder: Path = field(default_factory=Path.cwd)
    environ: Mapping[str, str] = field(default_factory=own_variables)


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
    was_file: bool = False
    """The recording's stdout was a file. Output that goes nowhere then passes through a file too."""


class Started(Protocol):
    """A program that runs, in a sandbox or not. If it has its own session, signals go to its whole process group."""

    def wait(self, timeout: float | None = None) -> int:
        """The result is negative after a signal."""

    def wait_for_stop(self) -> int | None:
        """Returns the signal that has stopped the program, or None when it has ended."""

    def send_signal(self, number: int, /) -> None: ...
    def send_group_signal(self, number: int, /) -> None:
        """For a signal that our process group has got. The program needs it only if it has left that group."""

    def kill(self) -> None: ...

    @property
    def pid(self) -> int: ...
    @property
    def withdraw(self) -> Callable[[], None]: ...


Starter = Callable[[Program, str, Mapping[str, str], Sequence[int | None], bool], Started]
"""Takes the program, the run's URL, the variables, the streams as `Popen` does, and whether to start a session."""


class _PlainProcess(Process):
    def wait_for_stop(self) -> int | None:
        if sys.platform != "win32" and self.returncode is None:
            with contextlib.suppress(ChildProcessError):  # `send_signal` has seen the end first.
                status = os.waitpid(self.pid, os.WUNTRACED)[1]
                if os.WIFSTOPPED(status):
                    return os.WSTOPSIG(status)
                self.returncode = os.waitstatus_to_exitcode(status)
        return None

    def send_group_signal(self, number: int) -> None:
        if sys.platform != "win32" and os.getpgid(self.pid) != os.getpgrp():
            self.send_signal(number)


class _SessionLeader(_PlainProcess):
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
    start = partial(
        _SessionLeader if new_session else _PlainProcess,
        url=url,
        executable=_executable(program, environ),
        cwd=program.folder,
        env=environ,
        stdin=streams[0],
        stdout=streams[1],
        stderr=streams[2],
        close_fds=False,  # Process substitution hands the program descriptors; ours are not inherited.
        start_new_session=new_session,
        preexec_fn=_limit_restorer(),
    )
    try:
        return start(program.command)
    except OSError as error:
        if error.errno != errno.ENOEXEC or sys.platform == "win32":
            raise
    return start([*_THROUGH_SHELL, *program.command])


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
        stdin_for: Callable[[OutputTee], int] | None = None,
    ) -> None:
        """`stdin_for` gives the program another standard input, which depends on its output."""
        closed = _closed_streams()
        self.output: OutputTee | None = None
        if streams.keep_stdout and streams.stdout not in closed:
            # A shell controls its jobs through stderr, which must be the real terminal for that.
            stderr = None if _is_interactive_shell(program.command, streams) else streams.stderr
            self.output = OutputTee(streams.stdout, streams.terminal, stderr, was_file=streams.was_file)
        self.timed_out = False
        self.ending_signal: int | None = None
        self.has_own_group = time_limit is not None
        self._time_limit = time_limit
        self._pumps = [pump for pump in (feed, self.output) if pump]
        if program.folder != program.folder.cwd():
            environ = {**environ, "PWD": str(program.folder)}
        stdin = stdin_for(self.output) if stdin_for and self.output else _descriptor(streams.stdin, 0)
        ends = (
            feed.child_end if feed else stdin,
            self.output.stdout.child_end if self.output else _descriptor(streams.stdout, 1),
            self.output.stderr.child_end if self.output and self.output.stderr else _descriptor(streams.stderr, 2),
        )
        try:
            with _not_inherited(closed):
                self.process = start(program, url, environ, ends, self.has_own_group)
        except BaseException as error:
            if self.output:
                self.output.start()
                self.output.finish()
            if not isinstance(error, OSError | ValueError):
                raise
            if isinstance(error, OSError) and error.errno == errno.EMFILE:
                raise RewindError("Too many open files to start the program.", "Raise `ulimit -n`.") from None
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
            self.process.wait(self._time_limit)
        except subprocess.TimeoutExpired:
            self.timed_out = True
            self.kill()
        code = self.process.wait()
        self.ending_signal = -code if code < 0 else None
        _detached.discard(self)
        for pump in self._pumps:
            pump.finish()
        self.process.withdraw()
        return shell_status(code)

    def kill(self) -> None:
        self.process.kill()

    def kill_with_descendants(self) -> None:
        """A launcher, such as npm's, would leave the real program behind. A sandbox ends as a whole."""
        from agentrewind_cli.program.client.mcp import process_tree

        members = process_tree.tree_of(self.process.pid) if isinstance(self.process, Process) else set()
        self.kill()
        if sys.platform != "win32":
            process_tree.send(signal.SIGKILL, members)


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


def _is_interactive_shell(command: Sequence[str], streams: Streams) -> bool:
    words = [os.path.basename(word) for word in command if not word.startswith("-")]
    return bool(words) and words[-1] in _SHELLS and streams.stdin is not None and os.isatty(streams.stdin)


def _closed_streams() -> list[int]:
    """The standard streams that we were started without. The null device holds their numbers."""
    return [number for number, stream in enumerate((sys.__stdin__, sys.__stdout__, sys.__stderr__)) if stream is None]


@contextlib.contextmanager
def _not_inherited(descriptors: Sequence[int]) -> Iterator[None]:
    with contextlib.ExitStack() as undo:
        for descriptor in descriptors:
            with contextlib.suppress(OSError):
                undo.callback(os.set_inheritable, descriptor, os.get_inheritable(descriptor))
                os.set_inheritable(descriptor, False)
        yield


def _limit_restorer() -> Callable[[], None] | None:
    """Our first program starts before the limit is raised, and so needs no slow start with a `preexec_fn`."""
    if sys.platform != "win32" and (limit := programs_file_limit()):
        import resource

        return partial(resource.setrlimit, resource.RLIMIT_NOFILE, limit)
    return None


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
