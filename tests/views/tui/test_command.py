"""The real command, with and without a terminal."""

import base64
import gc
import os
import re
import select
import sys
from functools import partialmethod

import pytest

from agentrewind_cli.store.selectors import finder
from agentrewind_cli.views.tui.app import Browser
from agentrewind_cli.views.tui.catalog import Catalog

pty = pytest.importorskip("pty")


class Terminal:
    def __init__(self, cli, *args):
        self.screen, side = pty.openpty()
        size = {"TERM": "xterm-256color", "COLUMNS": 100, "LINES": 30, "PATH": ""}  # No clipboard program is in reach.
        self.process = cli.start(*args, env=size, stdin=side, stdout=side, stderr=side)
        os.close(side)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.process.kill()
        self.process.wait()
        os.close(self.screen)

    def expect(self, pattern, keys=""):
        os.write(self.screen, keys.encode())
        drawn = b""
        while not (found := re.search(pattern.encode(), drawn)):
            assert select.select([self.screen], [], [], 90)[0], drawn[-3000:]
            drawn += os.read(self.screen, 1 << 16)
        return found


def test_without_a_terminal_it_says_so(cli, log):
    for words in (["tui"], [log, "--tui"]):
        result = cli(*words, status=2)
        assert (result.stdout, "needs a terminal" in result.stderr) == ("", True)


def test_with_nothing_to_show_it_says_so(cli):
    with Terminal(cli, "tui") as terminal:
        terminal.expect("There is no recording .* `agentrewind demo`")
        assert terminal.process.wait() == 2


def test_the_shorthand_opens_a_file_with_its_filters_and_copies_through_the_terminal(cli, log):
    with Terminal(cli, log, "--tui", "--filter", "bash", "--destructive") as terminal:
        terminal.expect("(?s)filter: bash destructive.*Rollback")
        copied = terminal.expect("\x1b]52;c;(.*?)\x07", "\r")[1]
        assert base64.b64decode(copied).startswith(b"Removed /app/build.")
        terminal.expect(re.escape("\x1b[?1049l"), "q")
        assert terminal.process.wait() == 0


def test_a_failure_is_raised_without_a_traceback_of_local_variables(log, capfd, monkeypatch):
    """This rests on two private names of Textual, so it fails when they change."""

    class Broken(Browser):
        def on_mount(self):
            raise ValueError("broken")

    monkeypatch.setattr(Broken, "run", partialmethod(Browser.run, headless=True))
    monkeypatch.setattr(sys, "setswitchinterval", lambda interval: None)
    monkeypatch.setattr(gc, "set_threshold", lambda *thresholds: None)
    sessions = finder(None, print)
    with pytest.raises(ValueError, match="broken"):
        Broken(Catalog(sessions, sessions.all(str(log))[0]), lambda texts, session: texts).browse()
    assert "Traceback" not in capfd.readouterr().err
