"""The command's entry point, called in the test's own process."""

import contextlib
import os
import subprocess
import sys
from unittest import mock

import pytest

from agentrewind_cli.main import main
from support.cli import Cli


class InProcess(Cli):
    """As `Cli`, without the cost of starting Python. `start` still gives a real process."""

    def __init__(self, folder, capfd):
        super().__init__(folder)
        self._capfd = capfd

    def __call__(self, *args, status=0, env=None, cwd=None):
        self._capfd.readouterr()
        with (
            mock.patch.dict(os.environ, self._environment(env), clear=True),
            mock.patch.object(sys, "argv", ["agentrewind", *self.words(args)]),
            mock.patch("agentrewind_cli.main._die_of"),
            contextlib.chdir(cwd or self.folder),
            pytest.raises(SystemExit) as ended,
        ):
            main()
        result = subprocess.CompletedProcess(args, ended.value.code, *self._capfd.readouterr())
        assert "agentrewind: internal error" not in result.stderr, result.stderr
        assert status in (None, result.returncode), f"exit {result.returncode}\n{result.stdout}\n{result.stderr}"
        return result
