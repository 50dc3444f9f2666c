"""Times `tui` in a real pseudo-terminal on sessions of 50,000 steps. Run it with agentrewind's own Python."""

import contextlib
import json
import os
import pty
import re
import select
import subprocess
import sys
import tempfile
import termios
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from agentrewind_cli.session.body import Body
from agentrewind_cli.session.events import Event, ModelCall, Request, Response, ToolCall
from agentrewind_cli.session.meta import Meta
from agentrewind_cli.store.writer import SessionWriter
from measure import clean_environment, print_row, reap
from synthetic import claude_log

STEPS = 50_000
LOG_MEGABYTES = 181
"""A little over 50,000 steps."""
RUNS = 3
_ESCAPE = re.compile(rb"\x1b\[[0-9;?]*[a-zA-Z]")


class Terminal:
    def __init__(self, session: Path, home: Path) -> None:
        self._screen, side = pty.openpty()
        termios.tcsetwinsize(side, (40, 120))
        command = [sys.executable, "-m", "agentrewind_cli", "tui", str(session)]
        environment = clean_environment(home, TERM="xterm-256color")
        self.process = subprocess.Popen(command, cwd=home, env=environment, stdin=side, stdout=side, stderr=side)
        os.close(side)
        self.drawn = b""

    def wait_for(self, pattern: str, keys: str = "") -> float:
        """Seconds from typing the keys until the pattern is drawn."""
        started, self.drawn = time.perf_counter(), b""
        os.write(self._screen, keys.encode())
        while not (found := re.search(pattern, _ESCAPE.sub(b"", self.drawn).decode(errors="replace"))):
            if not select.select([self._screen], [], [], 120)[0]:
                self.process.kill()
                sys.exit(f"{pattern} was never drawn.")
            self.drawn = self.drawn[-100_000:] + os.read(self._screen, 1 << 16)
        self.found = found
        return time.perf_counter() - started

    def quit(self) -> float:
        """Gives its peak memory. It can end only while its output is read."""
        os.write(self._screen, b"q")
        with contextlib.suppress(OSError):
            while os.read(self._screen, 1 << 16):
                pass
        os.close(self._screen)
        return reap(self.process)

    def key_time(self, first_row: int) -> float:
        """The median of 50 moves down, each until the new row number is drawn."""
        return median(self.wait_for(f"row {row + 1}/", "j") for row in range(first_row, first_row + 50))


def browse(session: Path, home: Path) -> list[float]:
    started, terminal = time.perf_counter(), Terminal(session, home)
    first_screen = terminal.wait_for(r"row 1/(\d{3}|\d+,)")
    key_while_reading = terminal.key_time(1)
    terminal.wait_for(r"─ turn \d+ · row 51/([\d,]+)")
    all_read, rows = time.perf_counter() - started, int(terminal.found[1].replace(",", ""))
    key_after = terminal.key_time(51)
    search = terminal.wait_for("No match", "/nowhere\r")
    return [rows, first_screen, all_read, key_while_reading, key_after, search, terminal.quit()]


def recording(folder: Path) -> Path:
    writer = SessionWriter(folder / "long", Meta())
    for step, event in enumerate(_events()):
        event.step, event.began, event.ended = step, 2 * step, 2 * step + 1
        writer.append(event)
    writer.finish()
    return writer.path


def _events() -> Iterator[Event]:
    """Conversations of ten model calls, each followed by a tool call. The last of the ten asks for none."""
    headers, messages = {"content-type": "application/json"}, []
    for number in range(STEPS // 2):
        if number % 10 == 0:
            messages = [{"role": "user", "content": f"Check batch {number}."}]
        args, result = {"order": number}, f"Order {number} was delivered. " * 10
        call = {"id": f"c{number}", "type": "function", "function": {"name": "look_up", "arguments": json.dumps(args)}}
        answer = {"role": "assistant", "content": f"Looking at order {number}.", "tool_calls": [call]}
        if number % 10 == 9:
            del answer["tool_calls"]
        asked = Body.of_json({"model": "gpt-4o", "messages": messages})
        said = Body.of_json({"choices": [{"message": answer}], "usage": {"prompt_tokens": 90, "completion_tokens": 9}})
        yield ModelCall(
            request=Request(method="POST", path="/chat/completions", route="openai", headers=headers, body=asked),
            response=Response(status=200, headers=headers, body=said),
        )
        yield ToolCall(name="look_up", args=args, result=result)
        messages = [*messages, answer, {"role": "tool", "tool_call_id": call["id"], "content": result}]


def _print(title: str, session: Path, home: Path) -> None:
    runs = [browse(session, home) for _ in range(RUNS)]
    rows, first, whole, *keys, memory = map(median, zip(*runs, strict=True))
    during, after, search = (f"{seconds * 1000:.0f} ms" for seconds in keys)
    reading = f"first screen {first:.2f} s, all read {whole:.1f} s"
    result = f"{reading}, key {during} while reading and {after} after, search {search}"
    print_row(f"`tui`, {title}, {rows:,} rows", result, memory=memory)


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        home = Path(name)
        _print("recording", recording(home), home)
        _print(f"Claude Code log of {LOG_MEGABYTES} MB", claude_log(home, LOG_MEGABYTES), home)


if __name__ == "__main__":
    main()
