"""The real server's process, which is started only when a request has to go live."""

import contextlib
import os
import subprocess
import sys
import threading
from collections.abc import Callable
from typing import IO

from agentrewind_cli.program.client.connection import environment_inside
from agentrewind_cli.program.process import Process

_LINGER_S = 1
"""How long output is awaited after the server's end, as a process that it left behind may hold the pipe."""
_WATCH = "import os, sys; os.read(0, 1) or os.kill(int(sys.argv[1]), 9)"
"""Kills a process if its own input ends without a word, as it does when the wrapper is killed."""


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
        # The client believes that the wrapper is the server, and no process can pass on a SIGKILL.
        self._watcher = subprocess.Popen(
            [sys.executable, "-I", "-S", "-c", _WATCH, str(self._process.pid)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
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
        with contextlib.suppress(OSError):
            self._input.close()

    def signal(self, number: int) -> None:
        self._process.send_signal(number)

    def _wait(self, reader: threading.Thread, on_exit: Callable[[int], None]) -> None:
        status = self._process.exit_status()
        self._watcher.communicate(b".")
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
