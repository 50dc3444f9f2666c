"""A user at a terminal: starts the command on a pty, reads its screen and presses keys."""

import contextlib
import fcntl
import os
import re
import select
import signal
import termios
import time

from agentrewind_cli.program.screen import Screen

SIZE = (40, 120)
_REPLIES = {b"\x1b[6n": b"\x1b[1;1R", b"\x1b[c": b"\x1b[?62c"}


class Terminal:
    def __init__(self, cli, *words):
        self.screen, self.output = Screen(SIZE), b""
        self._ours, self._its = os.openpty()
        termios.tcsetwinsize(self._ours, SIZE)
        self._modes = termios.tcgetattr(self._its)
        self.process = cli.start(
            *words,
            env={"TERM": "xterm-256color"},
            **dict.fromkeys(("stdin", "stdout", "stderr"), self._its),
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )

    def __enter__(self):
        return self

    def __exit__(self, *error):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        os.close(self._ours)
        os.close(self._its)

    def press(self, keys):
        os.write(self._ours, keys.encode())

    def until(self, is_done, *, pressing="", every_s=1):
        """A program may ignore a key that comes too early, so `pressing` is pressed again and again."""
        deadline, pressed_at = time.monotonic() + 90, time.monotonic() - 0.6
        while True:
            has_ended = self.process.poll() is not None
            while self._read(0 if has_ended else 0.03) and has_ended:
                pass
            if is_done():
                return
            assert not has_ended and time.monotonic() < deadline, self.screen.text
            if pressing and time.monotonic() - pressed_at > every_s:
                self.press(pressing)
                pressed_at = time.monotonic()

    def see(self, pattern, **options):
        self.until(lambda: re.search(pattern, self.screen.text), **options)

    def send(self, text, answer):
        """Sends a message to a full-screen agent, and waits until the screen shows `answer`."""
        self.press(pasted := f"\x1b[200~{text}\x1b[201~")
        self.see(re.escape(text.split()[-1]), pressing=pasted, every_s=10)
        self.see(answer, pressing="\r")

    def ends(self, status=0, **options):
        """Returns all that was written. The terminal must be as it was."""
        self.until(lambda: self.process.poll() is not None, **options)
        while self._read(0):
            pass
        assert self.process.returncode == status, self.screen.text
        assert termios.tcgetattr(self._its) == self._modes
        return self.output.decode(errors="replace")

    def _read(self, seconds):
        if not select.select([self._ours], [], [], seconds)[0]:
            return False
        data = os.read(self._ours, 1 << 16)
        self.output += data
        self.screen.feed(data)
        for question in re.findall(b"|".join(map(re.escape, _REPLIES)), data):
            os.write(self._ours, _REPLIES[question])
        return True
