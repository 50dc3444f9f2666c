"""The real server's process, which is started only when a request has to go live."""

import contextlib
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from typing import IO

from agentrewind_cli.program.client.connection import environment_inside
from agentrewind_cli.program.client.mcp import process_tree
from agentrewind_cli.program.process import Process, ends_a_process

_LINGER_S = 1
"""How long output is awaited after the server's end, as a process that it left behind may hold the pipe."""
_GRACE_S, _POLL_S = 5, 0.05
"""How long the processes of a server that was told to end may outlive the first of them."""


class ServerProcess:
    """The server's own calls count as inside the tool call that started it, so a replay does not expect them."""

    def __init__(
        self,
        command: list[str],
        url: str,
        inner_url: str,
        on_line: Callable[[bytes], None],
        on_exit: Callable[[int], None],
    ) -> None:
        environ = environment_inside(os.environ, url, inner_url)
        self._process = Process(command, inner_url, env=environ, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self._process.stdin and self._process.stdout
        self._input = self._process.stdin
        self._told_to_end: set[process_tree.Member] = set()
        # The client believes that the wrapper is the server, and no process can pass on a SIGKILL.
        self._watcher = subprocess.Popen(
            [sys.executable, "-I", "-S", process_tree.__file__, str(self._process.pid)],
            bufsize=0,
            stdin=subprocess.PIPE,
            # It holds the server's input open. Else the server might end first, and its children could not be found.
            stdout=subprocess.DEVNULL if sys.platform == "win32" else self._input,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        reader = read_lines(self._process.stdout, on_line)
        threading.Thread(target=self._wait, args=(reader, on_exit), daemon=True).start()

    def send(self, line: bytes) -> None:
        with contextlib.suppress(OSError, ValueError):  # The server has ended, which `_wait` reports.
            self._input.write(line)
            self._input.flush()

    def close_input(self) -> None:
        if not self._input.closed:
            self._tell_watcher(process_tree.RELEASE_INPUT)
        with contextlib.suppress(OSError):
            self._input.close()

    def signal(self, number: int) -> None:
        if ends_a_process(number) and self._process.returncode is None:
            self._told_to_end = self._told_to_end | process_tree.tree_of(self._process.pid)
            self._tell_watcher(*self._told_to_end)
        self._process.send_signal(number)

    def _tell_watcher(self, *lines: str) -> None:
        assert self._watcher.stdin
        with contextlib.suppress(OSError, ValueError):  # It has ended.
            for line in lines:
                self._watcher.stdin.write(f"{line}\n".encode())

    def _end_the_rest(self) -> None:
        """A launcher may die of a signal and leave the real server running."""
        deadline = time.monotonic() + _GRACE_S
        process_tree.send(signal.SIGTERM, rest := process_tree.living(self._told_to_end))
        while rest and time.monotonic() < deadline:
            self._tell_watcher(*rest)
            time.sleep(_POLL_S)
            rest = process_tree.living(rest)

    def _wait(self, reader: threading.Thread, on_exit: Callable[[int], None]) -> None:
        status = self._process.exit_status()
        if self._told_to_end:
            self._end_the_rest()
        else:
            self._tell_watcher(process_tree.DONE)
        self._watcher.communicate()
        self._process.withdraw()
        reader.join(_LINGER_S)
        on_exit(status)


def read_lines(stream: IO[bytes], on_line: Callable[[bytes], None]) -> threading.Thread:
    """Calls `on_line` for each line, and with b"" at the end. It reads in a thread, so that no full pipe blocks."""

    def read() -> None:
        for line in stream:
            on_line(line if line.endswith(b"\n") else line + b"\n")
        on_line(b"")

    thread = threading.Thread(target=read, daemon=True)
    thread.start()
    return thread
