"""One sandbox, from its start to its end. To `Child`, it looks like the program's own process."""

import contextlib
import marshal
import os
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from agentrewind_cli.errors import RewindError, explain
from agentrewind_cli.program.child import Program
from agentrewind_cli.program.discovery import announcements_folder
from agentrewind_cli.program.limits import programs_file_limit
from agentrewind_cli.program.process import is_in_foreground, signals_blocked
from agentrewind_cli.program.sandbox import bubblewrap, probe
from agentrewind_cli.program.sandbox.control import SandboxControl, SandboxGone
from agentrewind_cli.program.sandbox.mounts import Mounts
from agentrewind_cli.program.sandbox.private_network import HOSTS_FILE, PrivateNetwork
from agentrewind_cli.workspace.scratch.view import FileView

assert sys.platform == "linux"

_FIRST_PROCESS = os.path.join(os.path.dirname(os.path.realpath(__file__)), "first_process.py")
_START_LIMIT_S = 30
_ATTEMPTS = 6
_WAY_OUT = "`--isolation copy` runs without it."


class Sandbox:
    """Call `start` and `wait` from one thread, because the sandbox dies with the thread that started it."""

    def __init__(self, view: FileView, shared: Sequence[Path], network: PrivateNetwork | None) -> None:
        """Without a private `network`, the program reaches all that a recording would, Unix sockets too."""
        self._view = view
        self._shared = [os.path.realpath(path) for path in shared if os.path.isdir(path)]
        self._network = network
        self._cleanup = contextlib.ExitStack()
        self._had_terminal = False
        self._code: int | None = None

    def start(
        self, program: Program, url: str, environ: Mapping[str, str], streams: Sequence[int | None], new_session: bool
    ) -> "Sandbox":
        """This is a `Starter`. It raises what `Popen` would, or a RewindError if the sandbox fails."""
        self._had_terminal = not new_session and is_in_foreground()
        try:
            with _opened(streams) as descriptors:
                try:
                    mounts = self._open(environ, descriptors, new_session)
                    if self._network:
                        self._network.listen(self._control)
                except OSError as error:
                    raise RewindError(f"The sandbox did not start: {explain(error)}", _WAY_OUT) from None
                orders = {
                    "command": [_encoded(word) for word in program.command],
                    "environ": {_encoded(name): _encoded(value) for name, value in environ.items()},
                    "folder": os.fsencode(program.folder.absolute()),
                    "new_session": new_session,
                    "blocked": list(map(int, signal.pthread_sigmask(signal.SIG_BLOCK, []))),
                    "closed": [own for own, each in enumerate(streams) if each is None and not os.get_inheritable(own)],
                    "file_limit": programs_file_limit(),
                    "chores": [tuple(map(os.fsencode, chore)) for chore in mounts.chores],
                    "announcements": os.fsencode(announcements_folder()),
                    "url": url.encode(),
                }
                self._start_program(marshal.dumps(orders), descriptors)
        except BaseException:
            self.withdraw()
            if self._network:
                self._network.close()
            raise
        return self

    def wait(self, timeout: float | None = None) -> int:
        """When this returns, no process is left in the sandbox."""
        code = self._bwrap.wait(timeout)
        while self.wait_for_stop():
            pass
        return code if self._code is None else self._code

    def wait_for_stop(self) -> int | None:
        if self._code is None and (line := self._statuses.readline()):
            if os.WIFSTOPPED(status := int(line)):
                return os.WSTOPSIG(status)
            self._code = os.waitstatus_to_exitcode(status)
        return None

    @property
    def pid(self) -> int:
        return self._bwrap.pid

    def send_signal(self, number: int) -> None:
        """In a new session, the program's whole process group gets it."""
        self._control.send_signal(b"k", number)

    def send_group_signal(self, number: int) -> None:
        self._control.send_signal(b"g", number)

    def kill(self) -> None:
        self._control.hang_up()

    def withdraw(self) -> None:
        self._cleanup.close()
        if self._had_terminal and not is_in_foreground():
            _take_terminal_back()

    def _open(self, environ: Mapping[str, str], streams: Sequence[int], new_session: bool) -> Mounts:
        """Only trying shows that a file system takes no overlay. A file may also vanish just before it is mounted."""
        if (path := bubblewrap.find_bubblewrap()) is None:
            raise RewindError(f"The sandbox did not start: {probe.why_no_sandbox()}.", _WAY_OUT)
        replaced, has_overlays = self._replaced_files(), probe.has_overlays()
        refused: set[int] = set()
        is_private = self._network is not None

        def may_overlay(folder: str) -> bool:
            return has_overlays and os.stat(folder).st_dev not in refused

        for _ in range(_ATTEMPTS):
            mounts = Mounts(self._view, self._shared, replaced, environ, may_overlay, hides_sockets=is_private)
            self._cleanup.callback(_remove_empty, mounts.made)
            options = [
                *bubblewrap.namespace_options(has_own_network=is_private),
                *mounts.options,
                *_terminal_options(streams),
                "--chdir",
                "/",
            ]
            self._spawn([path, *options, "--", os.path.realpath(sys.executable), "-ISB", _FIRST_PROCESS], new_session)
            if self._control.wait_until_ready(_START_LIMIT_S):
                return mounts
            complaint = self._failure()
            if self._bwrap.returncode < 0:
                break
            named = [folder for index, folder in enumerate(mounts.overlays) if f"overlay-upper-{index}," in complaint]
            refused.update(os.stat(folder).st_dev for folder in named or mounts.overlays)
        raise RewindError(f"The sandbox did not start: {complaint}.", _WAY_OUT)

    def _spawn(self, command: list[str], new_session: bool) -> None:
        self._control = control = SandboxControl()
        self._cleanup.callback(control.close)
        # Bubblewrap shares our process group, and would die of the Ctrl-C that is meant for the program.
        with control.other_end, signals_blocked():
            self._bwrap = process = subprocess.Popen(
                command,
                stdin=control.other_end.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                env=bubblewrap.own_environment(),
                cwd="/",
                close_fds=False,  # Process substitution hands the program descriptors.
                start_new_session=new_session,
            )
        self._cleanup.enter_context(process)
        self._cleanup.callback(control.hang_up)

    def _start_program(self, orders: bytes, streams: Sequence[int]) -> None:
        reader, writer = os.pipe()
        self._statuses = self._cleanup.enter_context(open(reader, "rb"))  # noqa: SIM115
        with open(writer, "wb"), open(os.memfd_create("orders"), "w+b") as file:
            file.write(orders)
            file.seek(0)
            try:
                self._control.ask(b"p", descriptors=[file.fileno(), writer, *streams])
            except SandboxGone:
                raise RewindError(f"The sandbox did not start: {self._failure()}.", _WAY_OUT) from None

    def _failure(self) -> str:
        self._control.hang_up()
        try:
            stderr = self._bwrap.communicate(timeout=2)[1]
        except subprocess.TimeoutExpired:
            self._bwrap.kill()
            self._bwrap.wait()
            return "bwrap does not answer"
        return probe.last_words(stderr, self._bwrap.returncode)

    def _replaced_files(self) -> dict[str, str]:
        if self._network is None or (text := self._network.hosts_file()) is None:
            return {}
        import tempfile

        file = self._cleanup.enter_context(tempfile.NamedTemporaryFile(prefix="agentrewind-hosts-", buffering=0))  # noqa: SIM115
        file.write(text.encode("latin-1", "replace"))
        os.chmod(file.name, 0o644)
        return {os.path.realpath(HOSTS_FILE): file.name}


def _encoded(text: str) -> bytes:
    if "\0" in text:
        raise ValueError("embedded null byte")
    return os.fsencode(text)


@contextlib.contextmanager
def _opened(streams: Sequence[int | None]) -> Iterator[list[int]]:
    with open(os.devnull, "r+b", buffering=0) as nowhere:
        chosen = [_inherited(own) if stream is None else stream for own, stream in enumerate(streams)]
        yield [nowhere.fileno() if stream == subprocess.DEVNULL else stream for stream in chosen]


def _inherited(number: int) -> int:
    """If we were started without this stream, one of our own files has taken its number."""
    return number if os.get_inheritable(number) else subprocess.DEVNULL


def _terminal_options(streams: Sequence[int]) -> list[str]:
    """The sandbox has a /dev/pts of its own. A program that asks for its terminal's name finds these."""
    options = []
    for number, stream in enumerate(streams):
        with contextlib.suppress(OSError):
            options += ["--dev-bind-try", os.ttyname(stream), f"/dev/tty{number}"]
    return options


def _take_terminal_back() -> None:
    """A shell in the sandbox takes the terminal, and cannot give it back to a process group that it does not see."""
    with contextlib.suppress(OSError), open("/dev/tty", "rb", buffering=0) as terminal, signals_blocked():
        try:
            os.killpg(os.tcgetpgrp(terminal.fileno()), 0)
        except ProcessLookupError:
            os.tcsetpgrp(terminal.fileno(), os.getpgrp())


def _remove_empty(folders: Sequence[str]) -> None:
    for folder in sorted(folders, reverse=True):
        with contextlib.suppress(OSError):
            os.rmdir(folder)
