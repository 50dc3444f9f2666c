"""Notices that a recorded program reads from the user's terminal. It never sees what is read. This needs Linux."""

import os
import sys

from agentrewind_cli.program.process import is_in_foreground


class TerminalReads:
    def __init__(self, stdin: int | None) -> None:
        self._reports = None
        # In the background, it is the user's shell that reads.
        if sys.platform == "linux" and stdin is not None and os.isatty(stdin) and is_in_foreground():
            from agentrewind_cli.program.write_reports import Reads

            self._reports = Reads(stdin)

    def take(self) -> bool:
        """Returns whether something has read from the terminal since the last call."""
        return self._reports is not None and self._reports.take() and is_in_foreground()

    def close(self) -> None:
        if self._reports:
            self._reports.close()
        self._reports = None
