"""Starting a process inside a run. The program, a wrapped command and an MCP server all start here."""

import os
import select
import subprocess
from typing import Any

from agentrewind_cli.program.discovery import announce, starting_child


class Process(subprocess.Popen[bytes]):
    """It and its descendants can find the gateway at `url`, even without their variables, until `withdraw()`."""

    def __init__(self, command: list[str], url: str, **options: Any) -> None:
        with starting_child(url):
            super().__init__(command, **options)
            self.withdraw = announce(url, self.pid)

    def exit_status(self) -> int:
        """Waits for the end, and gives the status as a shell does."""
        status = self.wait()
        return status if status >= 0 else 128 - status


def write_all(descriptor: int, data: bytes | memoryview) -> None:
    view = memoryview(data)
    while view:
        try:
            view = view[os.write(descriptor, view) :]
        except BlockingIOError:  # Node makes the terminals and pipes that it shares with us non-blocking.
            select.select([], [descriptor], [])
