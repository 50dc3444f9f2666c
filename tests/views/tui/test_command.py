"""The real command, with and without a terminal."""

import base64
import os
import re
import select

import pytest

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
